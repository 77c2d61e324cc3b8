#include "testbed/health/health_monitor.h"

#include <stdio.h>
#include <stdlib.h>

#include "testbed/dependency_faults.h"
#include "testbed/intercept/destinations.h"
#include "json/json_value.h"

/* Trouble that is only just beginning would otherwise be told twice, as degraded and as failing. */
#define TELL_DEGRADED_AFTER_NS (4 * HEALTH_READING_NS)

static struct monitored *monitored_at(struct monitored_list *list, size_t index)
{
    while (list->count <= index) {
        RESERVE(list->items, list->count, list->capacity);
        list->items[list->count++] = (struct monitored){0};
    }
    return &list->items[index];
}

/* How far a total has grown. One over the faults that are on can also fall. */
static uint32_t growth(uint64_t *known, uint64_t total)
{
    uint64_t grown = total - LESSER(*known, total);
    *known = total;
    return (uint32_t)grown;
}

/* A gate is what comes before a request: a lookup, a dial, a handshake or a login. */
struct faults_on {
    bool any, at_gate;
    uint64_t gate_hits; /* Those that no call and no destination's mishap accounts for. */
};

static void add_rule(struct faults_on *on, const struct dependency *dependency,
                     const struct rule *rule)
{
    if (rule->starts_ns > task_now(&rule->task) || !dependency_has_rule(dependency, rule))
        return;
    on->any = true;
    on->at_gate |= rule->point != FAULT_AT_REQUEST;
    bool is_login = rule->point == FAULT_AT_LOGIN && rule_fits(rule, dependency->config.protocol);
    bool is_unseen = rule->wiring->is_bound_for
                         ? rule->point == FAULT_AT_LOOKUP || is_login
                         : rule->point != FAULT_AT_REQUEST && !dependency->replicas;
    /* A slow lookup fails nothing. */
    if (is_unseen &&
        !(rule->point == FAULT_AT_LOOKUP && rule->config.fault.dns_result == DNS_ADDRESS))
        on->gate_hits += rule->hits;
}

static struct faults_on faults_on(const struct dependency *dependency, int64_t now_ns)
{
    struct faults_on on = {0};
    const struct fault_set *set = dependency_fault_set(dependency);
    if (!dependency_takes_faults(dependency) || set->wiring.is_dry)
        return on;
    LIST_EACH (node, &set->live)
        add_rule(&on, dependency, CONTAINER_OF(node, struct rule, node));
    /* It may have come and gone between two readings. */
    const struct rule *newest = set->rule_count ? set->rules[set->rule_count - 1] : NULL;
    if (newest && newest->has_ended && now_ns - newest->ends_ns <= HEALTH_READING_NS)
        add_rule(&on, dependency, newest);
    return on;
}

/* Whether a fault is behind it: in a layer below, or for an app in any dependency. */
static bool has_fault_behind(struct health_monitor *monitor, const struct dependency *dependency)
{
    const struct testbed *testbed = monitor->testbed;
    bool is_app = !dependency_takes_faults(dependency);
    for (size_t i = 0; (is_app || dependency->reach) && i < testbed->dependency_count; i++) {
        const struct dependency *other = testbed->dependencies[i];
        const struct monitored *monitored = &monitor->dependencies.items[i];
        if (other != dependency && (is_app || dependency_leads_to(dependency, other)) &&
            (monitored->had_fault || monitored->health.troubles[CAUSE_INJECTED].state ||
             faults_on(other, task_now(&monitor->task)).any))
            return true;
    }
    return false;
}

static void read_calls(struct health_monitor *monitor, struct dependency *dependency,
                       struct monitored *monitored, struct health_reading *reading)
{
    struct meter *meter = &dependency->meter;
    uint32_t *ended = reading->ended.of;
    for (enum vital vital = 0; vital < VITAL_COUNT; vital++)
        ended[vital] = growth(&monitored->counts[vital], meter->vitals.counts[vital]);
    /* A pooled connection may never end, but its replies show that the server is well. */
    const struct tally *tally = window_read(&meter->run_stats->whole, meter->config.index);
    ended[VITAL_SOUND] += growth(&monitored->bytes_out, tally->bytes[BYTES_OUT]) > 0;
    reading->pending = vitals_read_pending(&meter->in_flight);
    if (protocol_has_statements(dependency->config.protocol))
        reading->pending.hung_unexplained +=
            session_stage_count_ignored(&dependency->sessions, &reading->pending.longest_wait_ns);

    struct faults_on on = faults_on(dependency, task_now(&monitor->task));
    bool is_explained =
        on.at_gate || monitored->had_gate_fault || has_fault_behind(monitor, dependency);
    enum cause cause = is_explained ? CAUSE_INJECTED : CAUSE_REAL;
    ended[is_explained ? VITAL_INJECTED : VITAL_REAL] += ended[VITAL_UNEXPLAINED];
    ended[VITAL_UNEXPLAINED] = 0;
    ended[VITAL_INJECTED] += growth(&monitored->gate_hits, on.gate_hits);
    reading->hung[cause] += reading->pending.hung_unexplained;
    /* A connection that a fault once hit can outlast it by hours. */
    reading->hung[on.any || monitored->had_fault ? CAUSE_INJECTED : cause] +=
        reading->pending.hung_injected;

    reading->has_fault = monitored->had_fault = on.any;
    monitored->had_gate_fault = on.at_gate;
    reading->is_port_shut = on.at_gate && fault_set_listener_rule(&dependency->faults);
    if (reading->is_port_shut)
        dependency_note_connects(dependency);
    reading->is_breaker_open = census_state(&meter->census) == BREAKER_OPEN;
    reading->is_breaker_tripped = census_state(&meter->census) != BREAKER_CLOSED;
    reading->client_error = meter->vitals.latest_client_error;
}

/* Adds the connections that failed before any dependency had them. */
static void read_mishaps(const struct endpoint *endpoint, struct monitored *monitored,
                         struct health_reading *reading)
{
    const struct mishap *unreachable = &endpoint->mishaps[MISHAP_UNREACHABLE];
    uint32_t failures = growth(&monitored->unreachable, unreachable->count);
    uint32_t made = growth(&monitored->connections, endpoint->connections);
    /* A client that tries ::1 and then 127.0.0.1 has not failed. */
    uint32_t excused = (uint32_t)LESSER(failures, made + monitored->spare_connections);
    monitored->spare_connections = made - LESSER(made, excused);
    reading->ended.of[VITAL_REAL] += failures - excused;
    if (failures > excused)
        reading->real_reason = unreachable->reason;
    reading->ended.of[VITAL_INJECTED] +=
        growth(&monitored->turned_away, endpoint->mishaps[MISHAP_INJECTED].count);
}

static void tell(struct health_monitor *monitor, const char *name, struct monitored *monitored,
                 enum cause cause)
{
    const struct trouble *trouble = &monitored->health.troubles[cause];
    enum health_state *told = &monitored->told[cause];
    int64_t now_ns = task_now(&monitor->task);
    bool is_real = cause == CAUSE_REAL;
    bool is_news = trouble->state > *told &&
                   (trouble->state == HEALTH_FAILING ||
                    (is_real && now_ns - trouble->since_ns >= TELL_DEGRADED_AFTER_NS));
    if (!is_news && (trouble->state || !*told))
        return;
    json_t *fields = json_pack(
        "{so ss ss}", "dependency", result_text(slice_of(name)), "cause", cause_names[cause],
        "state", health_state_names[is_news ? trouble->state : monitored->health.state]);
    if (!is_news)
        json_object_update_new(fields,
                               json_pack("{so so}", "start_ms", result_time(trouble->since_ns),
                                         "end_ms", result_time(trouble->seen_ns)));
    int64_t readings =
        (trouble->seen_ns - trouble->since_ns + HEALTH_READING_NS / 2) / HEALTH_READING_NS;
    name = strcmp(name, ALL_DESTINATIONS) == 0 ? "DNS" : name;
    struct event_log *event_log = &monitor->testbed->event_log;
    if (is_news)
        event_log_tell(event_log, now_ns, "outage", fields, "%s is %s%s: %s", name,
                       health_state_names[trouble->state],
                       is_real ? ", and no fault is the cause" : " because of an injected fault",
                       trouble->reason);
    else
        event_log_tell(event_log, now_ns, "recovery", fields,
                       "%s is over its %s trouble, which lasted %s", name, cause_names[cause],
                       duration_text(readings * HEALTH_READING_NS).text);
    *told = trouble->state;
}

static void judge(struct health_monitor *monitor, const char *name, struct monitored *monitored,
                  const struct health_reading *reading)
{
    health_judge(&monitored->health, reading, task_now(&monitor->task));
    for (enum cause cause = 0; cause < CAUSE_COUNT; cause++)
        tell(monitor, name, monitored, cause);
}

/* `endpoint` is NULL unless the dependency answers for that one's connections. */
static void check_dependency(struct health_monitor *monitor, struct dependency *dependency,
                             const struct endpoint *endpoint)
{
    struct monitored *monitored = &monitor->dependencies.items[dependency->meter.config.index];
    const struct call_error *error = &dependency->meter.vitals.latest;
    char response[32];
    snprintf(response, sizeof(response), "it answered %d", error->status);
    struct health_reading reading = {.real_reason = error->reason ? error->reason : response};
    read_calls(monitor, dependency, monitored, &reading);
    if (endpoint)
        read_mishaps(endpoint, monitored, &reading);
    judge(monitor, dependency->name, monitored, &reading);
}

static struct dependency *first_dependency_of(const struct endpoint *endpoint)
{
    struct dependency *first = NULL;
    for (enum carriage carriage = 0; carriage < CARRIAGE_COUNT; carriage++) {
        const struct carrier *carrier = endpoint->carriers[carriage];
        if (carrier &&
            (!first || carrier->dependency->meter.config.index < first->meter.config.index))
            first = carrier->dependency;
    }
    return first;
}

static void check_destination(struct health_monitor *monitor, const struct endpoint *endpoint,
                              struct monitored *alone)
{
    struct dependency *first = first_dependency_of(endpoint);
    if (!first) {
        struct health_reading reading = {.real_reason = ""};
        read_mishaps(endpoint, alone, &reading);
        judge(monitor, endpoint->name, alone, &reading);
        return;
    }
    /* Its trouble so far passes to its dependency, which then sees the recovery. */
    if (alone->health.readings)
        monitor->dependencies.items[first->meter.config.index] = *alone;
    *alone = (struct monitored){0};
    for (enum carriage carriage = 0; carriage < CARRIAGE_COUNT; carriage++) {
        const struct carrier *carrier = endpoint->carriers[carriage];
        if (carrier)
            check_dependency(monitor, carrier->dependency,
                             carrier->dependency == first ? endpoint : NULL);
    }
}

static void check_all(struct health_monitor *monitor)
{
    const struct testbed *testbed = monitor->testbed;
    if (testbed->dependency_count)
        monitored_at(&monitor->dependencies, testbed->dependency_count - 1);
    for (size_t i = 0; i < testbed->dependency_count; i++)
        if (!testbed->dependencies[i]->origin)
            check_dependency(monitor, testbed->dependencies[i], NULL);
    const struct endpoint *endpoint;
    for (size_t i = 0;
         testbed->destinations && (endpoint = destinations_at(testbed->destinations, i)); i++)
        check_destination(monitor, endpoint, monitored_at(&monitor->destinations, i));
}

static void on_reading(struct task *task)
{
    struct health_monitor *monitor = CONTAINER_OF(task, struct health_monitor, task);
    int64_t now_ns = task_now(task);
    /* After a stall of Squall's own, the answers that came meanwhile have yet to be read. */
    bool has_stalled = now_ns - monitor->due_ns >= SECOND;
    if (!has_stalled)
        check_all(monitor);
    monitor->due_ns = (now_ns / HEALTH_READING_NS + 1 + has_stalled) * HEALTH_READING_NS;
    timer_start(&monitor->timer, task, monitor->due_ns);
}

void health_monitor_start(struct health_monitor *monitor, struct testbed *testbed)
{
    *monitor = (struct health_monitor){.testbed = testbed};
    task_init(&monitor->task, &testbed->driver->runtime, on_reading);
    monitor->due_ns = task_now(&monitor->task) + HEALTH_READING_NS;
    timer_start(&monitor->timer, &monitor->task, monitor->due_ns);
}

void health_monitor_deinit(struct health_monitor *monitor)
{
    timer_stop(&monitor->timer);
    task_cancel(&monitor->task);
    free(monitor->dependencies.items);
    free(monitor->destinations.items);
}

static const struct health *health_at(const struct monitored_list *list, size_t index)
{
    static const struct health unread = {0};
    return index < list->count ? &list->items[index].health : &unread;
}

const struct health *health_of_dependency(const struct health_monitor *monitor, size_t index)
{
    return health_at(&monitor->dependencies, index);
}

const struct health *health_of_destination(const struct health_monitor *monitor, size_t index)
{
    return first_dependency_of(destinations_at(monitor->testbed->destinations, index))
               ? NULL
               : health_at(&monitor->destinations, index);
}
