/* A server's history has a fixed size. Its totals forget nothing, and other figures say what they
 * lack. */
#include "base/math/random.h"
#include "config/fault_config.h"
#include "result/blind_spots.h"
#include "stats/retention.h"
#include "support/bench.h"
#include "support/test.h"
#include "testbed/dependency_faults.h"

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
    assert_json(measurements_json(),
                "notes: ['api was given 10002 faults, of which the latest 202 are listed']");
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        bench_test(a_server_takes_faults_for_ever_and_counts_all_their_hits),
        bench_test(an_ended_fault_is_kept_while_a_call_is_in_it),
        bench_test(only_faults_that_have_not_ended_fill_a_server),
        bench_test(a_servers_breaker_figures_count_the_transitions_that_it_forgot),
        bench_test(a_forgotten_fault_that_barred_callers_still_counts_for_its_time),
        bench_test(duplicates_are_unknown_once_a_key_has_been_forgotten),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
