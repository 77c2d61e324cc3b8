/* Whether a dependency is broken, whether a fault is the cause, and what the event log is told. */
#include "support/server.h"
#include "testbed/health/health_monitor.h"
#include "json/fields.h"

#define health_test(name) cmocka_unit_test_teardown(name, teardown)

static struct health_monitor monitor;
static struct buffer lines;

static void on_entry(void *context, const json_t *entry)
{
    (void)context;
    if (json_object_get(entry, "cause"))
        buffer_format(&lines, "%s%s %s %s", lines.length ? ", " : "", text_at(entry, "event"),
                      text_at(entry, "cause"), text_at(entry, "state"));
}

static struct dependency *watch(struct dependency *dependency)
{
    bench_testbed()->event_log.listener.on_entry = on_entry;
    health_monitor_start(&monitor, bench_testbed());
    return dependency;
}

static int teardown(void **state)
{
    if (monitor.testbed)
        health_monitor_deinit(&monitor);
    monitor = (struct health_monitor){0};
    bench_teardown(state);
    buffer_deinit(&lines);
    return 0;
}

static const struct health *health_of(const struct dependency *dependency)
{
    return health_of_dependency(&monitor, dependency->meter.config.index);
}

/* Its state, and the cause of each trouble. */
static const char *summary_of(const struct dependency *dependency)
{
    const struct health *health = health_of(dependency);
    return text("%s%s%s", health_state_names[health->state],
                health->troubles[CAUSE_REAL].state ? " real" : "",
                health->troubles[CAUSE_INJECTED].state ? " injected" : "");
}

#define assert_health(dependency, expected) assert_slice(slice_of(summary_of(dependency)), expected)
#define assert_told(expected) assert_slice(slice_of(lines.length ? lines.data : ""), expected)
#define assert_reason(dependency, cause, expected)                                                 \
    assert_slice(slice_of(health_of(dependency)->troubles[cause].reason), expected)

/* Fails unless it is so after every reading of that time. */
static void assert_stays(const struct dependency *dependency, const char *expected, int64_t span_ns)
{
    for (int64_t ns = 0; ns < span_ns; ns += HEALTH_READING_NS) {
        pass_time(HEALTH_READING_NS);
        assert_health(dependency, expected);
    }
}

static void serve(const char *responses)
{
    server_stop();
    server_start(responses);
}

TEST(a_dependency_is_idle_until_called_and_again_long_after)
{
    struct dependency *api = watch(declare("api", "mock: {}"));
    assert_stays(api, "idle", 2 * SECOND);
    request(api, "");
    assert_stays(api, "healthy", 10 * SECOND);
    pass_time(10 * SECOND);
    assert_health(api, "idle");
    assert_told("");
}

TEST(each_real_outage_and_each_recovery_is_told_once)
{
    struct dependency *api = watch(declare_on_server("{}", ""));
    start_load(api, "rate: 20");
    for (int outage = 0; outage < 2; outage++) {
        pass_time(10 * SECOND);
        assert_health(api, "healthy");
        serve("{status: 503}");
        pass_time(1200 * MILLISECOND);
        assert_stays(api, "failing real", 20 * SECOND);
        assert_reason(api, CAUSE_REAL, "it answered 503");
        assert_near(health_of(api)->error_rate, 1, 0);
        assert_near(health_of(api)->rate, 20, 1);
        serve("{}");
    }
    pass_time(7 * SECOND);
    assert_told("outage real failing, recovery real healthy, "
                "outage real failing, recovery real healthy");
}

TEST(every_way_of_really_failing_is_failing_at_any_rate)
{
    static const struct {
        const char *responses, *options, *load;
    } cases[] = {
        {"{status: 500}", "", "rate: 0.4"},
        {"{status: 500}", "", "rate: 0.05"},
        {"{status: 429}", "", "rate: 5"},
        {NULL, "", "rate: 0.4"},
        {"{end: reset}", "", "rate: 5"},
        {"{after: 1h}", "", "rate: 0.4, timeout: 1h"},
        {"{after: 1h}", "", "rate: 20, timeout: 200ms"},
        {"{pieces: 2, piece: 10, gap: 1h, sized: true}", "", "rate: 1, timeout: 1h"},
        {"{after: 1h}", "resilience: {timeout: {attempt: 300ms}}", "rate: 5"},
        {"{status: 503}", "resilience: {breaker: {min_calls: 5, open_for: 10s}}", "rate: 5"},
        {"{status: 503}", "resilience: {fallback: {default: {}}}", "rate: 5"},
    };
    EACH_CASE (row, cases) {
        struct dependency *api =
            watch(declare_on_server(row->responses ? row->responses : "{}", row->options));
        if (!row->responses)
            server_stop();
        start_load(api, row->load);
        pass_time(25 * SECOND);
        assert_stays(api, "failing real", MINUTE);
        assert_told("outage real failing");
        teardown(NULL);
    }
}

TEST(every_fault_that_fails_calls_is_failing_and_injected)
{
    static const struct {
        const char *fault, *options, *load;
    } cases[] = {
        {"status=503", "", "rate: 0.4"},
        {"status=404", "", "rate: 5"},
        {"reset", "", "rate: 5"},
        {"reset=response", "", "rate: 5"},
        {"truncate=2", "", "rate: 5"},
        {"hang", "", "rate: 0.4, timeout: 1h"},
        {"hang", "", "rate: 5, timeout: 1s"},
        {"latency=10s", "", "rate: 5, timeout: 1s"},
        {"latency=10s,direction=response", "", "rate: 5, timeout: 1s"},
        {"refuse", "", "rate: 5"},
        {"connect_timeout", "", "rate: 5, timeout: 1s"},
        {"dns=servfail", "resilience: {}", "rate: 5"},
        {"refuse", "resilience: {retry: {attempts: 3}}", "rate: 5"},
        {"hang", "resilience: {timeout: {attempt: 300ms}, retry: {attempts: 3}}", "rate: 5"},
        {"status=503", "resilience: {breaker: {min_calls: 5, open_for: 10s}}", "rate: 5"},
    };
    EACH_CASE (row, cases) {
        struct dependency *api = watch(declare_on_server("{body: hello}", row->options));
        inject(api, row->fault);
        start_load(api, row->load);
        pass_time(8 * SECOND);
        assert_stays(api, "failing injected", 30 * SECOND);
        heal(api);
        pass_time(30 * SECOND);
        assert_health(api, "healthy");
        assert_told("outage injected failing, recovery injected healthy");
        teardown(NULL);
    }
}

TEST(a_port_that_a_fault_has_shut_is_failing_though_no_caller_is_seen)
{
    struct dependency *api = watch(declare("api", "mock: {}"));
    inject(api, "refuse");
    assert_stays(api, "failing injected", 10 * SECOND);
    heal(api);
    pass_time(2 * SECOND);
    assert_health(api, "idle");
}

TEST(a_call_with_no_answer_is_never_idle_or_healthy_for_long)
{
    struct dependency *api = watch(declare_on_server("{after: 1h}", ""));
    start_request(api, "timeout: 1h");
    assert_stays(api, "waiting", HANG_NS - SECOND);
    pass_time(10 * SECOND);
    assert_health(api, "failing real");
    assert_reason(api, CAUSE_REAL, "1 call has had no answer, for 11s");
}

TEST(a_fault_that_fails_some_calls_or_none_degrades_and_is_no_outage)
{
    static const char *const cases[] = {"latency=200ms", "status=503,every=10"};
    EACH_CASE (row, cases) {
        struct dependency *api = watch(declare_on_server("{}", ""));
        inject(api, *row);
        start_load(api, "rate: 50");
        pass_time(SECOND);
        assert_stays(api, "degraded injected", 20 * SECOND);
        assert_told("");
        teardown(NULL);
    }
}

TEST(a_harmless_fault_does_not_take_the_blame_for_a_real_outage)
{
    static const struct {
        const char *responses, *options, *load;
    } cases[] = {
        {"{status: 503}", "", "rate: 5"},
        {"{after: 1h}", "", "rate: 5, timeout: 1h"},
        {"{after: 1h}", "", "rate: 5, timeout: 1s"},
        {"{after: 1h}", "resilience: {timeout: {attempt: 1s}, retry: {attempts: 3}}", "rate: 5"},
    };
    EACH_CASE (row, cases) {
        struct dependency *api = watch(declare_on_server(row->responses, row->options));
        inject(api, "latency=20ms");
        start_load(api, row->load);
        pass_time(10 * SECOND);
        assert_holds(health_of(api)->troubles[CAUSE_REAL].state == HEALTH_FAILING);
        assert_told("outage real failing");
        teardown(NULL);
    }
}

TEST(a_fault_that_hides_a_real_outage_is_no_recovery)
{
    struct dependency *api = watch(declare_on_server("{status: 500}", ""));
    start_load(api, "rate: 20");
    pass_time(2 * SECOND);
    inject(api, "status=503");
    pass_time(SECOND);
    assert_stays(api, "failing real injected", 20 * SECOND);
    heal(api);
    pass_time(7 * SECOND);
    assert_told("outage real failing, outage injected failing, recovery injected failing");
}

TEST(a_breaker_that_a_fault_opened_is_that_faults_doing_after_it_ends)
{
    struct dependency *api = watch(declare_engine("breaker: {min_calls: 5, open_for: 1m}"));
    start_load(api, "rate: 20");
    inject(api, "status=503,duration=2s");
    pass_time(2 * SECOND);
    assert_stays(api, "failing injected", 50 * SECOND);
    assert_reason(api, CAUSE_INJECTED, "its breaker is open");
}

TEST(an_injected_outage_is_over_once_probes_close_the_breaker)
{
    struct dependency *api = watch(declare_engine("breaker: {min_calls: 20, open_for: 2s}"));
    inject(api, "status=503,duration=1s");
    start_load(api, "rate: 100, duration: 2240ms");
    pass_time(2100 * MILLISECOND);
    assert_health(api, "failing injected");
    assert_stays(api, "healthy", 5 * SECOND);
    assert_told("outage injected failing, recovery injected healthy");
}

TEST(a_breaker_that_closes_does_not_end_real_errors_or_a_fault_that_is_on)
{
    const char *options = "resilience: {breaker: {min_calls: 20, open_for: 2s}}";
    struct dependency *api = watch(declare_on_server("{status: 503}", options));
    start_load(api, "rate: 100");
    pass_time(SECOND);
    serve("{}");
    pass_time(2 * SECOND);
    assert_health(api, "degraded real");
    teardown(NULL);

    api = watch(declare_on_server("{}", options));
    inject(api, "status=503,first=20");
    start_load(api, "rate: 100");
    pass_time(3 * SECOND);
    assert_health(api, "degraded injected");
    assert_reason(api, CAUSE_INJECTED, "its breaker was open, and has closed");
}

TEST(a_layer_above_a_fault_has_injected_trouble_and_above_an_outage_real)
{
    struct dependency *api = watch(declare_on_server("{}", "")), *upper = declare_above("");
    start_load(upper, "rate: 20");
    inject(api, "status=503,duration=5s");
    pass_time(SECOND);
    assert_stays(upper, "failing injected", 3 * SECOND);
    pass_time(10 * SECOND);
    assert_health(upper, "healthy");
    serve("{status: 503}");
    pass_time(2 * SECOND);
    assert_health(upper, "failing real");
}

TEST(real_errors_that_retries_hide_degrade_it)
{
    struct dependency *api =
        watch(declare_on_server("{status: 503}, {}", "resilience: {retry: {attempts: 2}}"));
    assert_reply(request(api, ""), "status: 200");
    pass_time(3 * SECOND);
    assert_health(api, "degraded real");
    assert_told("outage real degraded");
}

TEST(one_error_in_thousands_is_no_trouble)
{
    struct dependency *api = watch(declare_on_server("{status: 503}, {}", ""));
    start_load(api, "rate: 400");
    assert_stays(api, "healthy", 3 * SECOND);
    assert_near(health_of(api)->error_rate, 1.0 / 1200, 0.0001);
}

TEST(client_errors_are_answers_unless_nearly_every_call_gets_one)
{
    struct dependency *api = watch(declare_on_server("{status: 404}, {status: 404}, {}", ""));
    start_load(api, "rate: 20");
    assert_stays(api, "healthy", 5 * SECOND);
    serve("{status: 401}");
    pass_time(6 * SECOND);
    assert_health(api, "degraded");
    assert_holds(health_of(api)->client_error == 401);
    assert_told("");
}

TEST(an_open_stream_and_a_slow_download_are_healthy)
{
    static const char *const cases[] = {
        "{headers: {Content-Type: text/event-stream}, pieces: 9, piece: 9, gap: 20s}",
        "{pieces: 100, piece: 10, gap: 1s, sized: true}",
    };
    EACH_CASE (row, cases) {
        struct dependency *api = watch(declare_on_server(*row, ""));
        start_request(api, "timeout: 1h");
        for (int second = 0; second < 60; second++) {
            pass_time(SECOND);
            assert_health(api, "healthy");
        }
        teardown(NULL);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        health_test(a_dependency_is_idle_until_called_and_again_long_after),
        health_test(each_real_outage_and_each_recovery_is_told_once),
        health_test(every_way_of_really_failing_is_failing_at_any_rate),
        health_test(every_fault_that_fails_calls_is_failing_and_injected),
        health_test(a_port_that_a_fault_has_shut_is_failing_though_no_caller_is_seen),
        health_test(a_call_with_no_answer_is_never_idle_or_healthy_for_long),
        health_test(a_fault_that_fails_some_calls_or_none_degrades_and_is_no_outage),
        health_test(a_harmless_fault_does_not_take_the_blame_for_a_real_outage),
        health_test(a_fault_that_hides_a_real_outage_is_no_recovery),
        health_test(a_breaker_that_a_fault_opened_is_that_faults_doing_after_it_ends),
        health_test(an_injected_outage_is_over_once_probes_close_the_breaker),
        health_test(a_breaker_that_closes_does_not_end_real_errors_or_a_fault_that_is_on),
        health_test(a_layer_above_a_fault_has_injected_trouble_and_above_an_outage_real),
        health_test(real_errors_that_retries_hide_degrade_it),
        health_test(one_error_in_thousands_is_no_trouble),
        health_test(client_errors_are_answers_unless_nearly_every_call_gets_one),
        health_test(an_open_stream_and_a_slow_download_are_healthy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
