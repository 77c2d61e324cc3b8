/* Every stage, interrupted after every step of a call: by its caller leaving, by healing, and by
 * the end of the testbed. The sanitizers see to it that nothing leaks or is used once freed. */
#include "support/server.h"

#define BREAKER "window: 1s, min_calls: 2, probes: 1, open_for: 1s"
#define ENGINE "resilience: {retry: {}, idempotency: {lease: 1s}, breaker: {" BREAKER "}}"
#define ENGINE_BY_ATTEMPT "resilience: {retry: {}, breaker: {" BREAKER ", counts: attempts}}"
#define WRITE "method: POST, idempotency_key: k, body: pay"
#define BULKHEAD "resilience: {bulkhead: {limit: 1, queue: 1}}"
#define STALE "resilience: {fallback: {stale: {max_age: 1s, fresh: 0s}}}"
#define ALTERNATE "resilience: {fallback: {alternate: {dependency: spare}, default: {}}}"
#define QUEUE "resilience: {idempotency: {lease: 1s}, fallback: {queue: memory}}"

static const struct setup {
    const char *options;
    const char *fault; /* Optional, as are the rest. */
    const char *request;
    const char *responses; /* Of a server in the mock's place. The last must be a success. */
    const char *above;     /* The options of a layer through which the call is made. */
    const char *before;    /* The options of an earlier request. */
    const char *spare;     /* The options of a dependency by that name. */
    bool is_probe;
    bool overlaps; /* The earlier request is still under way. */
} setups[] = {
    {.options = ""},
    {.options = "mock: {capacity: 1, queue: 0}"},
    {.options = "", .responses = "{pieces: 3, piece: 70KB, gap: 1ms}"},
    {.options = "", .responses = "{end: stale}, {}", .request = "method: PUT, body: again"},
    {.options = "", .fault = "connect_timeout,duration=1s"},
    {.options = "", .fault = "refuse"},
    {.options = "", .fault = "dns=slow"},
    {.options = "", .fault = "hang,duration=1s"},
    {.options = ENGINE},
    {.options = ENGINE, .request = WRITE},
    {.options = ENGINE, .request = WRITE, .fault = "reset=response,first=1"},
    {.options = ENGINE, .request = WRITE, .responses = "{pieces: 1, piece: 1025KiB}"},
    {.options = ENGINE, .request = WRITE, .above = ENGINE, .fault = "status=503,first=1"},
    {.options = ENGINE, .above = ENGINE_BY_ATTEMPT, .fault = "hang,first=1"},
    {.options = ENGINE, .above = "", .fault = "reset"},
    {.options = ENGINE, .is_probe = true},
    {.options = ENGINE, .is_probe = true, .request = WRITE},
    {.options = ENGINE, .is_probe = true, .fault = "hang"},
    {.options = ENGINE_BY_ATTEMPT, .is_probe = true},
    {.options = ENGINE_BY_ATTEMPT, .fault = "status=503"},
    {.options = ENGINE,
     .responses = "{headers: {Content-Type: text/event-stream}, pieces: 2, gap: 1s}"},
    {.options = ENGINE, .fault = "rate_limit=1"},
    {.options = ENGINE, .fault = "latency=100ms"},
    {.options = ENGINE, .fault = "latency=100ms,direction=both"},
    {.options = ENGINE, .fault = "reset=body,first=1"},
    {.options = ENGINE, .fault = "truncate=3,first=1"},
    {.options = ENGINE, .fault = "corrupt"},
    {.options = ENGINE, .fault = "bandwidth=200,shared"},
    {.options = ENGINE, .fault = "dns=servfail,delay=10ms,first=1"},
    {.options = ENGINE, .fault = "dns=timeout,first=1"},
    {.options = ENGINE, .fault = "refuse,first=1"},
    {.options = ENGINE, .fault = "connect_timeout,first=1"},
    {.options = BULKHEAD, .before = "", .overlaps = true},
    {.options = STALE},
    {.options = STALE, .before = ""},
    {.options = STALE,
     .before = "",
     .request = "headers: {Cache-Control: no-cache}",
     .fault = "reset,every=2"},
    {.options = ALTERNATE, .spare = "", .fault = "refuse", .request = WRITE},
    {.options = ALTERNATE, .spare = "mock: {status: 500}", .fault = "status=503"},
    {.options = QUEUE, .request = WRITE, .fault = "reset=response,first=2"},
    {.options = QUEUE, .request = WRITE, .fault = "refuse,first=1", .before = WRITE},
};

struct scene {
    struct dependency *faulted;
    struct dependency *top;
    struct caller *caller;
    int requests; /* Made to `top`. */
};

static struct scene set_up(const struct setup *setup)
{
    struct scene scene = {.requests = 1};
    if (setup->spare)
        declare("spare", setup->spare);
    scene.top = scene.faulted = setup->responses
                                    ? declare_on_server(setup->responses, setup->options)
                                    : declare("api", setup->options);
    if (setup->above)
        scene.top = declare("upper", text("upstream: {dependency: api},%s", setup->above));
    if (setup->is_probe) {
        inject(scene.top, "status=500,first=2");
        request(scene.top, "");
        request(scene.top, "");
        scene.requests += 2;
        pass_time(SECOND);
        assert_state(scene.top, "half_open");
    }
    if (setup->fault)
        inject(scene.faulted, setup->fault);
    if (setup->before) {
        struct caller *earlier = start_request(scene.top, setup->before);
        scene.requests++;
        if (!setup->overlaps)
            await(earlier);
    }
    scene.caller = start_request(scene.top, setup->request ? setup->request : "");
    return scene;
}

static void at_every_step(void (*interrupt)(struct scene *scene))
{
    EACH_CASE (setup, setups) {
        bool has_more = true;
        for (int steps = 0; has_more; steps++) {
            struct scene scene = set_up(setup);
            for (int i = 0; i < steps && has_more; i++)
                has_more = take_step();
            interrupt(&scene);
            bench_reset();
        }
    }
}

/* Once all is quiet, each request has been counted once, and no place or connection is stuck. */
static void assert_recovers(struct scene *scene)
{
    heal(scene->faulted);
    pass_time(5 * SECOND);
    assert_null(bench_runtime()->next_timer);
    assert_stats(scene->top, text("requests: %d, unfinished: 0, in_flight: 0", scene->requests));
    assert_stats(scene->faulted, "unfinished: 0, in_flight: 0");

    assert_reply(request(scene->top, ""), "status: 200, error: null");
    assert_reply(request(scene->top, WRITE), "status: 200, error: null");
    assert_state(scene->top, "closed");
    assert_state(scene->faulted, "closed");
}

static void leave_and_recover(struct scene *scene)
{
    leave(scene->caller);
    pass_time(SECOND);
    assert_stats(scene->top, "in_flight: 0");
    assert_recovers(scene);
}

static void heal_and_recover(struct scene *scene)
{
    assert_recovers(scene);
    assert_holds(scene->caller->ended_ns != NEVER);
}

static void reset_connections_and_recover(struct scene *scene)
{
    inject(scene->faulted, "refuse");
    heal_and_recover(scene);
}

/* Freeing the driver checks that no timer, task or listener is left. */
static void tear_down(struct scene *scene)
{
    (void)scene;
    bench_reset();
}

TEST(a_caller_may_leave_after_any_step)
{
    at_every_step(leave_and_recover);
}

TEST(faults_may_be_healed_after_any_step)
{
    at_every_step(heal_and_recover);
}

TEST(connections_may_be_reset_after_any_step)
{
    at_every_step(reset_connections_and_recover);
}

TEST(the_testbed_may_be_torn_down_after_any_step)
{
    at_every_step(tear_down);
}

TEST(a_keyed_write_lands_once_whenever_its_caller_leaves)
{
    bool has_more = true;
    for (int steps = 0; has_more; steps++) {
        struct dependency *api = declare_on_server("{after: 5ms}", ENGINE);
        struct caller *caller = start_request(api, WRITE);
        for (int i = 0; i < steps && has_more; i++)
            has_more = take_step();
        leave(caller);
        pass_time(SECOND);
        assert_reply(request(api, WRITE), "status: 200");
        assert_server_saw("requests: [{body: pay, cancelled_at: null}]");
        bench_reset();
    }
}

TEST(a_queued_write_lands_once_whenever_its_caller_leaves)
{
    bool has_more = true;
    for (int steps = 0; has_more; steps++) {
        struct dependency *api = declare_on_server("{after: 5ms}", QUEUE);
        inject(api, "refuse,duration=500ms");
        struct caller *caller = start_request(api, WRITE);
        for (int i = 0; i < steps && has_more; i++)
            has_more = take_step();
        leave(caller);
        pass_time(5 * SECOND);
        assert_reply(request(api, WRITE), "status: 200");
        assert_server_saw("requests: [{body: pay, cancelled_at: null}]");
        bench_reset();
    }
}

TEST(the_testbed_may_be_torn_down_under_load_with_calls_queued)
{
    struct dependency *api = declare("api", "mock: {latency: 1s, capacity: 2}, " ENGINE);
    inject(api, "latency.min=0ms,latency.max=2s");
    start_load(api, "rate: 50, method: POST, idempotency_key: true");
    pass_time(2 * SECOND);
    assert_stats(api, "requests: 100, in_flight: 96..100");
    bench_reset();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bench_test(a_caller_may_leave_after_any_step),
        bench_test(faults_may_be_healed_after_any_step),
        bench_test(connections_may_be_reset_after_any_step),
        bench_test(the_testbed_may_be_torn_down_after_any_step),
        bench_test(a_keyed_write_lands_once_whenever_its_caller_leaves),
        bench_test(a_queued_write_lands_once_whenever_its_caller_leaves),
        bench_test(the_testbed_may_be_torn_down_under_load_with_calls_queued),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
