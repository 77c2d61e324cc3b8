/* A server's history has a fixed size. Its totals forget nothing, and other figures say what they
 * lack. */
#include <malloc.h>

#include "base/math/random.h"
#include "config/fault_config.h"
#include "result/blind_spots.h"
#include "stats/retention.h"
#include "support/bench.h"
#include "support/test.h"
#include "testbed/dependency_faults.h"

#ifdef __SANITIZE_ADDRESS__
/* GCC has the function, but not its header. */
size_t __sanitizer_get_current_allocated_bytes(void); // NOLINT: the name is the sanitizer's.
#define HEAP_BYTES() __sanitizer_get_current_allocated_bytes()
#else
#define HEAP_BYTES() (mallinfo2().uordblks + mallinfo2().hblkhd)
#endif

static struct dependency *serve(const char *options)
{
    bench_testbed()->run_stats.is_server = bench_testbed()->event_log.forgets_marks = true;
    return declare("api", options);
}

/* NULL if it is refused. */
static struct rule *inject_by_hand(struct dependency *api, const char *spec)
{
    struct error error = {0};
    json_t *json = fault_spec_parse(slice_of(spec), &error);
    struct rule *rule = dependency_inject_by_hand(api, json, &error);
    json_decref(json);
    return rule;
}

TEST(a_server_takes_faults_for_ever_and_counts_all_their_hits)
{
    struct dependency *api = serve("");
    struct rule *standing = inject(api, "latency=1ms");
    const char *kind = NULL;
    for (uint64_t number = 2; number <= RULE_LIMIT + 2; number++) {
        struct rule *rule = inject_by_hand(api, "status=503");
        assert_int_equal(rule->number, number);
        kind = rule->config.kind_name;
        request(api, "");
        rule_stop_by_hand(rule);
    }
    assert_in_range(api->faults.rule_count, 200, 202);
    assert_ptr_equal(fault_set_find(&api->faults, 1), standing);
    assert_null(fault_set_find(&api->faults, 2));
    assert_int_equal(fault_set_hits(&api->faults, kind), RULE_LIMIT + 1);
    assert_json(
        measurements_json(),
        "notes: ['api was given 10002 faults; 202 are listed, without the oldest that ended']");
}

TEST(an_ended_fault_is_kept_while_a_call_is_in_it)
{
    struct dependency *api = serve("mock: {latency: 1h}");
    struct rule *holder = inject_by_hand(api, "bandwidth=1KB");
    struct caller *caller = start_request(api, "timeout: 2h");
    pass_time(SECOND);
    rule_stop_by_hand(holder);
    fault_set_forget(&api->faults, 0);
    assert_ptr_equal(fault_set_find(&api->faults, 1), holder);
    assert_reply(await(caller), "status: 200");
    pass_time(SECOND);
    fault_set_forget(&api->faults, 0);
    assert_null(fault_set_find(&api->faults, 1));
}

TEST(only_faults_that_have_not_ended_fill_a_server)
{
    struct dependency *api = serve("");
    struct rule *first = inject_by_hand(api, "status=503,after=1h");
    for (int i = 1; i < RULE_LIMIT; i++)
        assert_non_null(inject_by_hand(api, "status=503,after=1h"));
    assert_null(inject_by_hand(api, "status=503"));
    rule_stop_by_hand(first);
    assert_non_null(inject_by_hand(api, "status=503"));
}

TEST(a_servers_breaker_figures_count_the_transitions_that_it_forgot)
{
    struct dependency *api = serve("resilience: {}");
    const int64_t opens = TRANSITION_LIMIT / 2 + 1;
    for (int64_t i = 0; i < 2 * opens; i++) {
        pass_time(SECOND);
        meter_note_transition(&api->meter, 0,
                              &(struct transition){.from = i % 2 ? BREAKER_OPEN : BREAKER_CLOSED,
                                                   .to = i % 2 ? BREAKER_CLOSED : BREAKER_OPEN,
                                                   .at_ns = now_ns()});
    }
    assert_false(error_is_set(&bench_testbed()->driver->fatal_error));
    assert_in_range(bench_testbed()->run_stats.transition_count, 1, 2 * SERVER_TRANSITIONS);
    assert_in_range(api->meter.breaker_history.count, 1, 2 * SERVER_TRANSITIONS);
    const char *whole =
        "opens: 100001, open_time: 100001000, time_to_open: 1000, time_to_close: 2000";
    assert_stats(api, whole);
    assert_json(statistics_json(api, meter_read_last(&api->meter, 100 * HOUR)), whole);
    assert_json(statistics_json(api, meter_read_last(&api->meter, 3500 * MILLISECOND)),
                "opens: 2, open_time: 2000, transitions: [open, closed, open, closed]");
    assert_json(statistics_json(api, meter_read_last(&api->meter, 10 * HOUR)),
                "opens: null, open_time: null, unknown: {opens: '*forgotten'}");
}

TEST(a_forgotten_fault_that_barred_callers_still_counts_for_its_time)
{
    struct dependency *api = serve("resilience: {}");
    struct rule *refusal = inject_by_hand(api, "refuse");
    request(api, "");
    pass_time(MINUTE);
    rule_stop_by_hand(refusal);
    fault_set_forget(&api->faults, 0);
    assert_null(fault_set_find(&api->faults, 1));
    assert_true(dependency_was_barred(api, 0, NEVER));
    assert_false(dependency_was_barred(api, now_ns(), NEVER));
}

TEST(duplicates_are_unknown_once_a_key_has_been_forgotten)
{
    struct dependency *api = serve("");
    upload(api, "first", 1);
    for (uint64_t key = 1; key < 2 * (uint64_t)SERVER_KEYS; key++)
        key_set_add(&api->meter.forwarded_keys, random_derive(1, key));
    upload(api, "first", 1);
    assert_stats(api, "duplicates: 1");
    upload(api, "one too many", 1);
    upload(api, "first", 1);
    assert_stats(api, "duplicates: null, unknown: {duplicates: '*late repeat'}");
}

/* The histograms of the totals grow with the range of their samples, and not with their number. */
static size_t size_of_totals(const struct dependency *api)
{
    const struct tally *totals = window_read(&api->meter.run_stats->whole, api->meter.config.index);
    const struct waits *waits = &totals->client_stats->waits;
    size_t slots = 0;
    for (const struct wait_row *row = waits->rows; row && row < waits->rows + waits->count; row++)
        slots += histogram_slots(&row->all.histogram) + histogram_slots(&row->chosen.histogram) +
                 histogram_slots(&row->certain.histogram);
    return tally_size(totals) + slots * sizeof(struct histogram_bucket);
}

/* Each minute has a fault and a note. Returns the most that the rest of the heap held. */
static size_t endure(struct dependency *api, int64_t duration_ns)
{
    static const char *const specs[] = {"status=503", "latency=300ms", "reset", "truncate=1B"};
    size_t most = 0;
    for (int64_t minute = 0; minute < duration_ns / MINUTE; minute++) {
        struct rule *rule = inject_by_hand(api, specs[(size_t)minute % COUNT_OF(specs)]);
        event_log_mark(api->event_log, now_ns(), "note", "another minute");
        pass_time(15 * SECOND);
        rule_stop_by_hand(rule);
        pass_time(45 * SECOND);
        most = GREATER(most, HEAP_BYTES() - size_of_totals(api));
    }
    return most;
}

TEST(the_heap_is_level_through_days_of_traffic_and_thousands_of_faults)
{
    struct dependency *api =
        serve("mock: {latency: {p50: 5ms, p99: 500ms}}, resilience: {retry: {attempts: 2}, "
              "breaker: {window: 2, min_calls: 1, open_for: 5s}}");
    bench_testbed()->run_stats.is_observing = true;
    start_load(api, "rate: 0.125");
    size_t early = endure(api, 2 * DAY), late = endure(api, 2 * DAY);
    /* A leak of one allocation for each request, fault or note would be more. */
    assert_in_range(late, 1, early + 32 * KIB);

    assert_stats(api, "requests: 43200");
    assert_json(statistics_json(api, meter_read_last(&api->meter, 4 * DAY)), "requests: 43200");
    struct statistics day = meter_read_last(&api->meter, DAY);
    assert_in_range(day.margins.early_ns, 1, DAY / 10);
    assert_near(tally_requests(&day.tally), (double)(DAY + day.margins.early_ns) / (8 * SECOND), 2);
    assert_true(day.margins.latency_rounding > 0);
    statistics_deinit(&day);
    assert_json(measurements_json(), "notes: ['api was given 5760 faults*', 'the breakers made*', "
                                     "'the first 4760 notes*']");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bench_test(a_server_takes_faults_for_ever_and_counts_all_their_hits),
        bench_test(an_ended_fault_is_kept_while_a_call_is_in_it),
        bench_test(only_faults_that_have_not_ended_fill_a_server),
        bench_test(a_servers_breaker_figures_count_the_transitions_that_it_forgot),
        bench_test(a_forgotten_fault_that_barred_callers_still_counts_for_its_time),
        bench_test(duplicates_are_unknown_once_a_key_has_been_forgotten),
        bench_test(the_heap_is_level_through_days_of_traffic_and_thousands_of_faults),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
