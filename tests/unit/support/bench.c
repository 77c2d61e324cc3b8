#include "support/bench.h"

#include <ctype.h>
#include <stdlib.h>

#include "config/fault_config.h"
#include "config/message_config.h"
#include "result/result.h"
#include "sim/virtual.h"
#include "support/server.h"
#include "testbed/dependency_faults.h"

static struct testbed *testbed;
static struct list callers;

struct testbed *bench_testbed(void)
{
    if (!testbed) {
        testbed = testbed_new(virtual_driver_new(), &(struct testbed_options){.seed = 1});
        list_init(&callers);
    }
    return testbed;
}

struct runtime *bench_runtime(void)
{
    return &bench_testbed()->driver->runtime;
}

void bench_reset(void)
{
    struct driver *driver = bench_testbed()->driver;
    LIST_EACH (node, &callers) {
        struct caller *caller = CONTAINER_OF(node, struct caller, node);
        exchange_deinit(&caller->exchange);
        free(caller);
    }
    server_stop();
    testbed_free(testbed);
    driver->free(driver);
    testbed = NULL;
}

int bench_teardown(void **state)
{
    (void)state;
    bench_reset();
    return 0;
}

static void expect_no_error(const struct error *error, const char *settings)
{
    if (error_is_set(error))
        fail_msg("in \"%s\": %s: %s", settings, error->field, error->message);
}

struct dependency *declare(const char *name, const char *options)
{
    struct error error = {0};
    json_t *json = notation_parse(options);
    /* A virtual driver would put a mock in the URL's place. */
    bench_testbed()->driver->is_virtual = json_object_get(json, "mock") != NULL;
    struct dependency *dependency = testbed_declare(testbed, name, json, &error);
    testbed->driver->is_virtual = true;
    json_decref(json);
    expect_no_error(&error, options);
    return dependency;
}

struct dependency *declare_engine(const char *resilience)
{
    return declare("api", text("resilience: {%s}", resilience));
}

struct dependency *declare_above(const char *resilience)
{
    return declare("upper", text("upstream: {dependency: api}, resilience: {%s}", resilience));
}

void assert_refused(const char *options, const char *field, const char *message)
{
    struct error error = {0};
    json_t *json = notation_parse(options);
    assert_holds(!testbed_declare(bench_testbed(), "api", json, &error));
    json_decref(json);
    assert_json(json_pack("{ss}", "message", error.message), text("message: '*%s*'", message));
    assert_slice(slice_of(error.field), field);
    assert_holds(error.kind == ERROR_INPUT);
}

struct rule *inject(struct dependency *dependency, const char *spec)
{
    struct error error = {0};
    json_t *json = fault_spec_parse(slice_of(spec), &error);
    struct rule *rule = json ? dependency_inject(dependency, json, now_ns(), &error) : NULL;
    json_decref(json);
    expect_no_error(&error, spec);
    return rule;
}

void heal(struct dependency *dependency)
{
    fault_set_heal(&dependency->faults, now_ns());
}

struct load *start_load(struct dependency *dependency, const char *options)
{
    struct error error = {0};
    json_t *json = notation_parse(options);
    struct load *load = testbed_start_load(testbed, dependency, json, now_ns(), &error);
    json_decref(json);
    expect_no_error(&error, options);
    return load;
}

int64_t now_ns(void)
{
    return bench_runtime()->now_ns;
}

static void do_nothing(struct task *task)
{
    (void)task;
}

void pass_time(int64_t duration_ns)
{
    struct runtime *runtime = bench_runtime();
    struct task task;
    struct timer timer = {0};
    runtime_drain(runtime);
    task_init(&task, runtime, do_nothing);
    timer_start(&timer, &task, now_ns() + duration_ns);
    while (timer_is_running(&timer))
        runtime_step(runtime, NEVER);
}

struct window *pass_phase(int64_t duration_ns)
{
    struct run_stats *run_stats = &bench_testbed()->run_stats;
    struct window *phase =
        run_stats_open_phase(run_stats, "phase", run_stats_on_reaching(run_stats, now_ns()));
    pass_time(duration_ns);
    phase->end = run_stats_on_reaching(run_stats, now_ns());
    return phase;
}

bool take_step(void)
{
    struct runtime *runtime = bench_runtime();
    if (list_is_empty(&runtime->queue) && runtime->next_timer) {
        struct timer *timer = runtime->next_timer;
        runtime_set_time(runtime, timer->deadline_ns);
        timer_stop(timer);
        task_schedule(timer->task);
    }
    struct list *node = list_shift(&runtime->queue);
    if (!node)
        return false;
    struct task *task = CONTAINER_OF(node, struct task, node);
    task->run(task);
    return true;
}

static void on_done(struct exchange *exchange)
{
    CONTAINER_OF(exchange, struct caller, exchange)->ended_ns = now_ns();
}

/* Takes over `options`. */
static struct caller *call(struct dependency *dependency, struct stage *stage, json_t *options)
{
    struct error error = {0};
    struct request_config config = read_request(setting_root(options, &error), "proxy.test");
    json_decref(options);
    expect_no_error(&error, "a request");

    struct caller *caller = NEW(struct caller);
    caller->exchange = (struct exchange){.on_done = on_done, .keeps_body = true};
    caller->ended_ns = NEVER;
    list_append(&callers, &caller->node);
    exchange_start(&caller->exchange, bench_runtime(), stage, &config,
                   dependency_next_key(dependency), 0, now_ns());
    full_message_release(&config.request);
    return caller;
}

struct caller *start_request(struct dependency *dependency, const char *options)
{
    return call(dependency, &dependency->meter.entry, notation_parse(options));
}

struct outside {
    struct stage stage;
    struct stage *from_listener;
};

static void drop_record(struct stage *stage, struct channel *channel)
{
    call_context_release(channel->call->context);
    channel->call->context = NULL;
    stage_accept(CONTAINER_OF(stage, struct outside, stage)->from_listener, channel);
}

struct caller *start_outside_request(struct dependency *dependency, const char *options)
{
    struct outside outside = {{.accept = drop_record}, &dependency->meter.from_listener};
    return call(dependency, &outside.stage, notation_parse(options));
}

struct caller *await(struct caller *caller)
{
    runtime_drain(bench_runtime());
    while (caller->ended_ns == NEVER)
        assert_true(runtime_step(bench_runtime(), NEVER));
    return caller;
}

struct caller *request(struct dependency *dependency, const char *options)
{
    return await(start_request(dependency, options));
}

struct caller *upload(struct dependency *dependency, const char *key, size_t size)
{
    char *body = memset(xmalloc(size), 'x', size);
    json_t *options =
        json_pack("{ss ss ss%}", "method", "POST", "idempotency_key", key, "body", body, size);
    free(body);
    return await(call(dependency, &dependency->meter.entry, options));
}

void leave(struct caller *caller)
{
    channel_close(&caller->exchange.channel);
    timer_stop(&caller->exchange.timer);
    task_cancel(&caller->exchange.task);
}

json_t *fields_json(const struct head *head)
{
    json_t *fields = json_object();
    for (size_t i = 0; head && i < head->field_count; i++) {
        char *name = slice_copy(head->fields[i].name);
        for (char *letter = name; *letter; letter++)
            *letter = (char)tolower((unsigned char)*letter);
        json_object_set_new(fields, name, setting_from_text(head->fields[i].value));
        free(name);
    }
    return fields;
}

json_t *reply_json(const struct caller *caller)
{
    const struct exchange *exchange = &caller->exchange;
    const struct failure *failure = &exchange->failure;
    bool is_done = caller->ended_ns != NEVER;
    return json_pack(
        "{ss? so so? so so sI ss? ss? so}", "grpc", grpc_code_name(exchange_result(exchange).grpc),
        "trailers", fields_json(exchange->trailers), "status",
        exchange->response ? json_integer(exchange->response->status) : NULL, "headers",
        fields_json(exchange->response), "body",
        result_text(slice_first(buffer_slice(&exchange->body), 200)), "size",
        (json_int_t)exchange->body.length, "error",
        failure->reason ? failure_names[failure->kind] : NULL, "reason", failure->reason, "latency",
        result_time(is_done ? caller->ended_ns - exchange->context->due_ns : NEVER));
}

json_t *statistics_json(const struct dependency *dependency, struct statistics statistics)
{
    json_t *json = result_statistics(dependency, &statistics, NULL);
    statistics_deinit(&statistics);
    return json;
}

json_t *measurements_json(void)
{
    json_t *result = json_object();
    result_add_measurements(result, bench_testbed());
    return result;
}
