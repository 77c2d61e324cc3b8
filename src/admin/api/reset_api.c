#include "admin/api/reset_api.h"

#include <stdlib.h>

#include "testbed/dependency_faults.h"
#include "testbed/intercept/destinations.h"
#include "json/json_value.h"

#define CHECK_EVERY_NS (10 * MILLISECOND)
#define CHECKS_BETWEEN_DELIVERIES 100
#define SETTLE_WITHIN_NS (5 * SECOND)

/* The kernel tells of a connect that it turned away up to this much later. */
#define REPORT_WITHIN_NS (200 * MILLISECOND)

static const char REASON[] = "the server was reset";

/* Calls are cancelled before their faults stop, or a delayed write would be let through. */
struct reset {
    struct relay relay;
    struct admin *admin;
    int64_t start_ns;
    int64_t next_check_ns;
    struct window *before; /* The requests until the faults stopped; NULL until they have. */
    uint64_t checks;
    size_t cancelled, stopped;
};

static void cancel_calls(struct reset *reset)
{
    const struct testbed *testbed = reset->admin->testbed;
    for (size_t i = 0; i < testbed->dependency_count; i++) {
        struct dependency *dependency = testbed->dependencies[i];
        size_t count = meter_cancel_waiting(&dependency->meter);
        dependency->attempt_tracker.resets += count > 0;
        reset->cancelled += count;
    }
}

static void reset_engines(struct dependency *dependency)
{
    for (uint32_t i = 0; i < dependency_engine_count(dependency); i++)
        engine_reset(dependency->replicas[i].engine, REASON);
}

static void stop_faults(struct reset *reset)
{
    struct testbed *testbed = reset->admin->testbed;
    reset->stopped = proxies_reset(&reset->admin->proxies, &(struct error){0});
    for (size_t i = 0; i < testbed->dependency_count; i++) {
        LIST_EACH (node, &testbed->dependencies[i]->faults.live) {
            struct rule *rule = CONTAINER_OF(node, struct rule, node);
            reset->stopped += rule->config.is_by_hand ? rule_stop_by_hand(rule) : 0;
        }
    }
    reset->before =
        run_stats_open_so_far(&testbed->run_stats, SIZE_MAX,
                              run_stats_now(&testbed->run_stats, relay_now(&reset->relay)));
}

/* The number of the dependency's last rule before the previous reset. */
static uint64_t rules_checked(const struct admin *admin, size_t index)
{
    return index < admin->checked_count ? admin->rules_checked[index] : 0;
}

static bool never_fired(const struct rule *rule, uint64_t checked)
{
    return rule->number > checked && rule->config.is_by_hand && !rule->config.when.is_optional &&
           !rule_has_fired(rule);
}

static bool awaits_kernel(const struct reset *reset)
{
    const struct testbed *testbed = reset->admin->testbed;
    bool awaits = false;
    for (size_t i = 0; i < testbed->dependency_count; i++) {
        const struct fault_set *faults = &testbed->dependencies[i]->faults;
        dependency_note_connects(testbed->dependencies[i]);
        for (size_t j = 0; j < faults->rule_count; j++)
            awaits |= !faults->rules[j]->counts_hits &&
                      never_fired(faults->rules[j], rules_checked(reset->admin, i));
    }
    return awaits && relay_now(&reset->relay) < reset->start_ns + REPORT_WITHIN_NS;
}

/* A keyed write runs on after its caller has left, and a queued one has been acknowledged. Neither
 * may be lost, or land in the next test. Returns a dependency that has one, or NULL. */
static const struct dependency *finish_writes(struct reset *reset)
{
    const struct testbed *testbed = reset->admin->testbed;
    const struct dependency *busy = NULL;
    /* A delivery that a fault was holding has failed by the second check. */
    bool should_deliver = reset->checks++ % CHECKS_BETWEEN_DELIVERIES == 1;
    for (size_t i = 0; i < testbed->dependency_count; i++) {
        struct dependency *dependency = testbed->dependencies[i];
        bool has_queued = dependency->queue && dependency->queue->backlog.queued_count;
        if (has_queued && should_deliver) {
            reset_engines(dependency);
            queue_worker_hurry(&dependency->queue->queue_worker);
        }
        if (has_queued || (dependency->replicas && window_read(reset->before, i)->held > 0))
            busy = dependency;
    }
    return busy;
}

static void add_never_fired(json_t *list, const struct dependency *dependency, uint64_t checked)
{
    const struct fault_set *faults = &dependency->faults;
    for (size_t i = 0; i < faults->rule_count; i++) {
        const struct rule *rule = faults->rules[i];
        if (!never_fired(rule, checked))
            continue;
        bool is_shared = strcmp(dependency->name, ALL_DESTINATIONS) == 0;
        char *text = xformat(rule->counts_hits ? "the fault %s never fired%s%s"
                                               : "Squall saw nobody meet the fault %s%s%s",
                             rule->config.summary, is_shared ? "" : " on ",
                             is_shared ? "" : dependency->name);
        json_array_append_new(list, result_text(slice_of(text)));
        free(text);
    }
    if (faults->latest_forgotten_unfired <= checked)
        return;
    char *text = xformat("a fault on %s never fired, and is no longer listed; reset more often to "
                         "see which",
                         dependency->name);
    json_array_append_new(list, result_text(slice_of(text)));
    free(text);
}

static json_t *check_faults(struct admin *admin)
{
    const struct testbed *testbed = admin->testbed;
    json_t *list = json_array();
    uint64_t *checked = xcalloc(testbed->dependency_count + 1, sizeof(*checked));
    for (size_t i = 0; i < testbed->dependency_count; i++) {
        add_never_fired(list, testbed->dependencies[i], rules_checked(admin, i));
        checked[i] = testbed->dependencies[i]->faults.injected;
    }
    free(admin->rules_checked);
    admin->rules_checked = checked;
    admin->checked_count = testbed->dependency_count;
    return list;
}

static void start_afresh(struct admin *admin)
{
    struct testbed *testbed = admin->testbed;
    struct run_stats *run_stats = &testbed->run_stats;
    for (size_t i = 0; i < testbed->dependency_count; i++) {
        struct dependency *dependency = testbed->dependencies[i];
        reset_engines(dependency);
        for (uint32_t j = 0; j < dependency_engine_count(dependency); j++)
            engine_forget_keys(dependency->replicas[j].engine);
        call_table_clear(&dependency->attempt_tracker.table);
        key_set_deinit(&dependency->meter.forwarded_keys);
        key_set_deinit(&dependency->meter.forwarded_writes);
    }
    if (!run_stats->is_observing && run_stats->requests)
        run_stats->unobserved_ns = testbed->driver->runtime.now_ns;
    run_stats->is_observing = true;
    if (admin->since_reset)
        window_free(admin->since_reset);
    admin->since_reset = run_stats_open_window(run_stats);
}

static struct full_message complain_of_writes(const struct dependency *dependency)
{
    char *text = xformat("the faults have stopped, but %s still has a write to deliver; reset "
                         "again once it has gone, or drop it from the queue",
                         dependency->name);
    struct full_message response = own_api.complain(409, text);
    free(text);
    return response;
}

/* Returns an absent response until there is one. */
static struct full_message advance(struct reset *reset)
{
    if (!reset->before)
        stop_faults(reset);
    const struct dependency *busy = finish_writes(reset);
    if (busy && relay_now(&reset->relay) >= reset->start_ns + SETTLE_WITHIN_NS)
        return complain_of_writes(busy);
    if (awaits_kernel(reset) || busy)
        return (struct full_message){0};
    json_t *unfired = check_faults(reset->admin);
    start_afresh(reset->admin);
    return own_response(200,
                        json_pack("{sI sI so}", "stopped", (json_int_t)reset->stopped, "cancelled",
                                  (json_int_t)reset->cancelled, "never_fired", unfired));
}

static void on_check(struct task *task)
{
    struct reset *reset = CONTAINER_OF(task, struct reset, relay.task);
    struct relay *relay = &reset->relay;
    if (!relay_is_over(relay) && relay_now(relay) >= reset->next_check_ns) {
        struct full_message response = advance(reset);
        reset->next_check_ns = relay_now(relay) + CHECK_EVERY_NS;
        if (response.head)
            channel_respond(&relay->caller,
                            admin_number_response(reset->admin, own_api.id_header, response));
    }
    if (!relay_is_over(relay)) {
        relay_wake_at(relay, reset->next_check_ns);
        return;
    }
    if (reset->before)
        window_free(reset->before);
    relay_deinit(relay);
    free(reset);
}

struct full_message reset_begin(const struct control *control)
{
    struct admin *admin = control->admin;
    if (admin->options.drill || admin->is_exiting)
        return own_api.complain(409, admin->options.drill
                                         ? "a drill cannot be reset; to end its faults, stop it"
                                         : "the server is exiting");
    struct reset *reset = NEW(struct reset);
    reset->admin = admin;
    relay_init(&reset->relay, &admin->testbed->driver->runtime, *control->channel, on_check);
    *control->channel = NULL;
    cancel_calls(reset);
    reset->start_ns = relay_now(&reset->relay);
    /* Behind an engine, a cancellation has a socket to cross. */
    reset->next_check_ns = reset->start_ns + (reset->cancelled ? CHECK_EVERY_NS : 0);
    return (struct full_message){0};
}
