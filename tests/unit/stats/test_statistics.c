/* The figures that a verdict rests on. */
#include "support/server.h"

#define assert_last(dependency, span_ns, expected)                                                 \
    assert_json(statistics_json(dependency, meter_read_last(&(dependency)->meter, span_ns)),       \
                expected)

TEST(with_no_requests_there_are_no_rates_and_no_percentiles)
{
    struct dependency *api = declare("api", "");
    assert_stats(api,
                 "requests: 0, success_rate: null, error_rate: null, amplification: null, "
                 "p50: null, p99: null, max: null, oldest_in_flight: null, time_to_open: null");
}

TEST(every_request_has_exactly_one_outcome)
{
    struct dependency *api = declare_on_server(
        "{after: 2s}, {}, {status: 302}, {headers: {Squall-Fallback: stale}}, {status: 404},"
        "{end: reset}, {status: 500}",
        "resilience: {breaker: {min_calls: 6}}");
    start_request(api, "");
    pass_time(SECOND);
    for (int i = 0; i < 7; i++)
        request(api, "");
    assert_stats(api, "requests: 8, ok: 2, fallbacks: 1, failed: 3, rejected: 1, unfinished: 1, "
                      "success_rate: 0.25, fallback_rate: 0.125, error_rate: 0.625, attempts: 7, "
                      "statuses: {200: 2, 302: 1, 404: 1, 500: 1, 502: 1, 503: 1}, "
                      "errors: {reset: 1}");
}

TEST(an_response_that_is_not_whole_is_not_ok)
{
    struct dependency *api = declare_on_server("{pieces: 1, end: reset}, {pieces: 5, gap: 1s}", "");
    assert_reply(request(api, ""), "status: 200, error: reset");
    assert_reply(request(api, "timeout: 2.5s"), "status: 200, error: timeout");
    assert_stats(api, "ok: 0, failed: 2, statuses: {200: null}, errors: {reset: 1, timeout: 1}");
}

TEST(an_event_stream_is_ok_if_its_caller_leaves_and_not_if_it_is_given_up_on)
{
    struct dependency *api =
        declare_on_server("{headers: {Content-Type: text/event-stream}, pieces: 9, gap: 1h}", "");
    struct caller *listener = start_request(api, "");
    pass_time(SECOND);
    leave(listener);
    pass_time(SECOND);
    assert_stats(api, "ok: 1, failed: 0");

    assert_reply(request(api, "timeout: 1s"), "error: timeout");
    assert_stats(api, "ok: 1, failed: 1, timeouts: 1");
}

TEST(an_event_stream_may_outlast_the_deadline_of_an_engine_above)
{
    struct dependency *lower =
        declare_on_server("{headers: {Content-Type: text/event-stream}, pieces: 99, gap: 1s}", "");
    struct dependency *upper = declare("upper", "upstream: {dependency: api}, resilience: {}");
    struct caller *listener = start_request(upper, "");
    pass_time(20 * SECOND);
    leave(listener);
    pass_time(SECOND);
    assert_stats(upper, "ok: 1, timeouts: 0, max: 20000");
    assert_stats(lower, "ok: 1, timeouts: 0, max: 20000");
}

TEST(unfinished_requests_are_errors_and_enter_the_percentiles_at_their_age)
{
    struct dependency *api = declare("api", "");
    inject(api, "hang,first=1");
    start_load(api, "rate: 10");
    struct window *phase = pass_phase(SECOND);
    pass_time(2 * SECOND);
    assert_true(testbed_is_busy_with(bench_testbed(), api, phase));
    assert_phase(api, phase,
                 "requests: 10, ok: 9, unfinished: 1, error_rate: 0.1, p90: 5, "
                 "p99: 3000, in_flight: 1, oldest_in_flight: 3000");
}

TEST(a_phase_includes_its_start_and_not_its_end)
{
    struct dependency *api = declare("api", "");
    start_load(api, "rate: 10");
    struct window *healthy = pass_phase(SECOND);
    inject(api, "status=503");
    struct window *broken = pass_phase(SECOND);
    heal(api);
    pass_time(SECOND);
    assert_phase(api, healthy, "requests: 10, ok: 10");
    assert_phase(api, broken, "requests: 10, failed: 10");
}

TEST(a_request_belongs_with_all_its_attempts_in_every_layer_to_the_phase_it_began_in)
{
    struct dependency *lower = declare_on_server("{status: 503}", "");
    struct dependency *upper = declare("upper", "upstream: {dependency: api}, resilience: "
                                                "{retry: {backoff: {base: 2s, jitter: none}}}");
    start_load(upper, "rate: 1, duration: 1s");
    struct window *first = pass_phase(100 * MILLISECOND), *second = pass_phase(1500 * MILLISECOND);
    assert_true(testbed_is_busy_with(bench_testbed(), lower, first));
    pass_phase(MINUTE);
    assert_false(testbed_is_busy_with(bench_testbed(), lower, first));
    assert_phase(upper, first, "failed: 1, attempts: 3, max: 4000");
    assert_phase(lower, first, "requests: 3");
    assert_phase(upper, second, "requests: 0, attempts: 0");
    assert_phase(lower, second, "requests: 0");
}

TEST(a_write_that_outlives_its_caller_still_counts_in_its_phase)
{
    struct dependency *api = declare_on_server(
        "{end: reset}, {}",
        "resilience: {idempotency: {}, retry: {backoff: {base: 2s, jitter: none}}}");
    struct run_stats *run_stats = &bench_testbed()->run_stats;
    struct window *phase = run_stats_open_phase(run_stats, "write", run_stats_now(run_stats, 0));
    struct caller *caller = start_request(api, "method: POST, idempotency_key: k");
    pass_time(100 * MILLISECOND);
    leave(caller);
    phase->end = run_stats_now(run_stats, now_ns());
    pass_time(1500 * MILLISECOND);
    assert_true(testbed_is_busy_with(bench_testbed(), api, phase));
    pass_phase(MINUTE);
    assert_false(testbed_is_busy_with(bench_testbed(), api, phase));
    assert_phase(api, phase, "requests: 1, attempts: 2, duplicates: 1");
}

TEST(a_window_so_far_follows_its_requests_to_their_end_and_takes_no_more)
{
    struct dependency *api = declare("api", "mock: {latency: 250ms}");
    struct run_stats *run_stats = &bench_testbed()->run_stats;
    start_load(api, "rate: 10");
    pass_time(SECOND);
    struct window *so_far = run_stats_open_so_far(run_stats, 0, run_stats_now(run_stats, now_ns()));
    assert_phase(api, so_far, "requests: 10, ok: 8, unfinished: 2");
    pass_time(SECOND);
    assert_phase(api, so_far, "requests: 10, ok: 10, attempts: 10");
    window_free(so_far);
}

TEST(last_covers_what_ended_in_that_time_and_what_was_in_flight_for_all_of_it)
{
    struct dependency *api = declare("api", "");
    start_load(api, "rate: 10");
    inject(api, "hang,first=1");
    inject(api, "status=503,after=3s,duration=500ms");
    inject(api, "hang,after=3.5s");
    pass_time(4 * SECOND);
    assert_last(api, 2 * SECOND, "ok: 10, failed: 5, unfinished: 1, injected: 6, in_flight: 6");
    assert_last(api, 250 * MILLISECOND, "requests: 4, unfinished: 4, error_rate: 1");
}

TEST(last_is_right_to_two_percent_long_after_the_start)
{
    struct dependency *api = declare("api", "");
    start_load(api, "rate: 200");
    pass_time(400 * SECOND);
    assert_last(api, SECOND, "requests: 200");
    assert_last(api, 100 * SECOND, "requests: 20000..20400, attempts: 20000..20400");
    assert_last(api, 300 * SECOND, "requests: 60000..61200");
    assert_last(api, HOUR, "requests: 79999, in_flight: 1");
}

TEST(last_counts_the_work_that_is_no_request)
{
    struct dependency *api = declare("api", "resilience: {fallback: {queue: memory}}");
    inject(api, "status=503,first=1");
    request(api, "method: POST, idempotency_key: k");
    pass_time(SECOND);
    assert_last(api, 2 * SECOND, "requests: 1, queued: 1, delivered: 1, attempts: 2");
    pass_time(5 * SECOND);
    assert_last(api, 2 * SECOND, "delivered: 0, attempts: 0");
}

TEST(a_percentile_can_be_of_one_outcome_and_tells_how_many_samples_it_had)
{
    struct dependency *api = declare("api", "mock: {latency: 100ms}");
    inject(api, "status=503,first=199");
    start_load(api, "rate: 200, duration: 1s");
    pass_time(2 * SECOND);
    const struct histogram *latency = window_tally(&bench_testbed()->run_stats.whole, 0)->latency;
    int64_t value_ns;
    assert_int_equal(tally_percentile(latency, ANY_OUTCOME, 99.5, &value_ns), 200);
    assert_int_equal(value_ns, 0);
    assert_int_equal(tally_percentile(latency, ANY_OUTCOME, 99.99, &value_ns), 200);
    assert_int_equal(value_ns, 100 * MILLISECOND);
    assert_int_equal(tally_percentile(latency, OUTCOME_OK, 50, &value_ns), 1);
    assert_int_equal(value_ns, 100 * MILLISECOND);
    assert_int_equal(tally_percentile(latency, OUTCOME_REJECTED, 50, &value_ns), 0);
}

TEST(breaker_figures_go_by_the_time_of_each_transition)
{
    struct dependency *api = declare_engine("breaker: {min_calls: 5, open_for: 1s, probes: 1}");
    start_load(api, "rate: 10");
    inject(api, "status=503");
    /* It opens at 0.4 s and 1.4 s, and closes when the probe of 2.4 s is answered. */
    struct window *outage = pass_phase(2 * SECOND);
    heal(api);
    struct window *recovery = pass_phase(SECOND), *calm = pass_phase(SECOND);
    assert_phase(api, outage,
                 "transitions: [open, half_open, open], opens: 2, open_time: 1600, "
                 "time_to_open: 400, time_to_close: null");
    assert_phase(api, recovery,
                 "transitions: [half_open, closed], opens: 0, open_time: 405, "
                 "time_to_open: null, time_to_close: 405");
    assert_phase(api, calm, "transitions: [], open_time: 0, time_to_close: null");
    assert_last(api, 2 * SECOND, "transitions: [half_open, closed], open_time: 405");
}

TEST(a_fleet_is_open_with_its_first_replica_and_has_opened_with_its_last)
{
    static const struct {
        int at_s;
        uint32_t replica;
        enum breaker_state from, to;
    } transitions[] = {
        {1, 0, BREAKER_CLOSED, BREAKER_OPEN},    {2, 0, BREAKER_OPEN, BREAKER_HALF_OPEN},
        {3, 0, BREAKER_HALF_OPEN, BREAKER_OPEN}, {4, 1, BREAKER_CLOSED, BREAKER_OPEN},
        {5, 0, BREAKER_OPEN, BREAKER_HALF_OPEN}, {6, 0, BREAKER_HALF_OPEN, BREAKER_CLOSED},
        {7, 1, BREAKER_OPEN, BREAKER_HALF_OPEN}, {8, 1, BREAKER_HALF_OPEN, BREAKER_CLOSED},
    };
    struct dependency *api = declare("api", "replicas: 2, resilience: {breaker: {}}");
    EACH_CASE (row, transitions) {
        pass_time(row->at_s * SECOND - now_ns());
        meter_note_transition(
            &api->meter, row->replica,
            &(struct transition){.at_ns = now_ns(), .from = row->from, .to = row->to});
        if (row->at_s == 3)
            assert_stats(api, "replicas_opened: 1, time_to_first_open: 1000, time_to_open: null");
    }
    assert_stats(api, "opens: 3, replicas_opened: 2, time_to_open: 4000, time_to_close: 8000, "
                      "open_time: 4500, transitions: [open, half_open, open, half_open, closed]");
}

TEST(the_timeline_stays_bounded_and_loses_no_request)
{
    struct dependency *api = declare("api", "");
    start_load(api, "rate: 0.01");
    pass_time(DAY);
    const struct timeline *timeline = &api->meter.timeline;
    struct tally sum = {0};
    timeline_sum(timeline, 0, timeline->count, &sum);
    assert_in_range(timeline->count, TIMELINE_BUCKET_LIMIT / 2, TIMELINE_BUCKET_LIMIT);
    assert_int_equal(tally_requests(&sum), 864);
    tally_deinit(&sum);
}

TEST(the_key_set_knows_every_key_that_it_was_given)
{
    struct key_set keys = {.memory = KEY_SET_MEMORY};
    for (int is_repeat = 0; is_repeat < 2; is_repeat++)
        for (int i = 0; i < 5000; i++)
            assert_int_equal(key_set_add(&keys, random_derive(1, (uint64_t)i)), is_repeat);
    key_set_deinit(&keys);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bench_test(with_no_requests_there_are_no_rates_and_no_percentiles),
        bench_test(every_request_has_exactly_one_outcome),
        bench_test(an_response_that_is_not_whole_is_not_ok),
        bench_test(an_event_stream_is_ok_if_its_caller_leaves_and_not_if_it_is_given_up_on),
        bench_test(an_event_stream_may_outlast_the_deadline_of_an_engine_above),
        bench_test(unfinished_requests_are_errors_and_enter_the_percentiles_at_their_age),
        bench_test(a_phase_includes_its_start_and_not_its_end),
        bench_test(a_request_belongs_with_all_its_attempts_in_every_layer_to_the_phase_it_began_in),
        bench_test(a_write_that_outlives_its_caller_still_counts_in_its_phase),
        bench_test(a_window_so_far_follows_its_requests_to_their_end_and_takes_no_more),
        bench_test(last_covers_what_ended_in_that_time_and_what_was_in_flight_for_all_of_it),
        bench_test(last_is_right_to_two_percent_long_after_the_start),
        bench_test(last_counts_the_work_that_is_no_request),
        bench_test(a_percentile_can_be_of_one_outcome_and_tells_how_many_samples_it_had),
        bench_test(breaker_figures_go_by_the_time_of_each_transition),
        bench_test(a_fleet_is_open_with_its_first_replica_and_has_opened_with_its_last),
        bench_test(the_timeline_stays_bounded_and_loses_no_request),
        bench_test(the_key_set_knows_every_key_that_it_was_given),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
