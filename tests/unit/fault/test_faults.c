/* What each fault does to a call, and what healing does to the calls that it holds. */
#include "support/server.h"

#define DIGITS "mock: {body: '0123456789'}"

TEST(each_fault_does_what_its_name_says)
{
    static const struct {
        const char *fault, *reply;
        int forwarded;
    } cases[] = {
        {"status=503", "status: 503, latency: 0, headers: {squall-fault: status}", 0},
        {"status=429,retry_after=1.2s,body=slow,headers.Tier=free,name=quota",
         "status: 429, body: slow, headers: {retry-after: 2, tier: free, squall-fault: quota}", 0},
        {"latency=200ms", "status: 200, latency: 205, headers: {squall-fault: null}", 1},
        {"latency=200ms,direction=response", "status: 200, latency: 205", 1},
        {"latency=200ms,direction=both", "status: 200, latency: 405", 1},
        {"reset", "status: null, error: reset, latency: 0", 0},
        {"reset=response", "status: null, error: reset, latency: 5", 1},
        {"reset=body,bytes=4", "status: 200, body: '0123', error: reset", 1},
        {"reset=body,bytes=0", "status: 200, size: 0, error: reset", 1},
        {"reset=body,bytes=1MB", "status: 200, size: 9, error: reset", 1},
        {"truncate=4", "status: 200, body: '0123', error: truncated", 1},
        {"corrupt", "status: null, error: protocol", 0},
        {"bandwidth=10", "body: '0123456789', latency: 1005", 1},
        {"hang", "status: null, error: timeout, latency: 30000", 0},
        {"hang=response", "status: null, error: timeout, latency: 30000", 1},
        {"hang=body", "status: 200, body: '01234', error: timeout, latency: 30000", 1},
        {"dns=nxdomain", "error: dns, reason: *NXDOMAIN*, latency: 0", 0},
        {"dns=servfail,delay=70ms", "error: dns, reason: *SERVFAIL*, latency: 70", 0},
        {"dns=refused", "error: dns, reason: *REFUSED*", 0},
        {"dns=empty", "error: dns, reason: *no address*", 0},
        {"dns=timeout", "error: dns, latency: 5000", 0},
        {"dns=slow,delay=300ms", "status: 200, latency: 305", 1},
    };
    EACH_CASE (row, cases) {
        struct dependency *api = declare("api", DIGITS);
        struct rule *rule = inject(api, row->fault);
        assert_reply(request(api, ""), row->reply);
        assert_stats(api, text("injected: 1, real_errors: 0, forwarded: %d", row->forwarded));
        assert_holds(rule->hits == 1);
        bench_reset();
    }
}

TEST(a_fault_applies_on_a_connection_already_open_and_is_gone_once_it_ends)
{
    static const struct {
        const char *fault, *reply;
    } cases[] = {
        {"latency=200ms", "latency: 205"},
        {"reset", "error: reset, latency: 0"},
        {"dns=nxdomain", "error: dns"},
        {"refuse", "error: refused, latency: 0"},
        {"connect_timeout", "error: timeout, latency: 300"},
    };
    EACH_CASE (row, cases) {
        struct dependency *api = declare("api", "");
        request(api, "");
        inject(api, text("%s,duration=1s", row->fault));
        assert_reply(request(api, "method: POST, timeout: 300ms"), row->reply);
        assert_reply(request(api, "method: POST, timeout: 300ms"), row->reply);
        pass_time(SECOND);
        assert_reply(request(api, ""), "status: 200, latency: 5");
        bench_reset();
    }
}

TEST(a_fault_that_does_no_harm_has_not_fired)
{
    static const char *const faults[] = {"truncate=10", "rate_limit=5",
                                         "dns=nxdomain,keep_connections"};
    EACH_CASE (fault, faults) {
        struct dependency *api = declare("api", DIGITS);
        request(api, "");
        struct rule *rule = inject(api, *fault);
        assert_reply(request(api, ""), "status: 200, size: 10, error: null");
        assert_stats(api, "injected: 0");
        assert_holds(rule->hits == 0);
        bench_reset();
    }
}

TEST(a_reset_in_the_body_is_felt_even_if_there_is_none)
{
    struct dependency *api = declare_on_server("{status: 204}, {}, {pieces: 2}", "");
    inject(api, "reset=body,bytes=1KB");
    for (int i = 0; i < 3; i++)
        assert_reply(request(api, ""), "error: reset");
}

TEST(a_busy_connection_finishes_under_a_dns_fault_and_is_reset_by_refuse)
{
    struct dependency *api = declare("api", "mock: {latency: 1s}");
    struct caller *busy = start_request(api, "");
    pass_time(MILLISECOND);
    inject(api, "dns=servfail");
    assert_reply(await(busy), "status: 200");
    assert_reply(request(api, ""), "error: dns");
    heal(api);

    busy = start_request(api, "");
    pass_time(MILLISECOND);
    inject(api, "refuse");
    assert_reply(await(busy), "error: reset, latency: 1");
}

TEST(dial_faults_are_counted_only_with_an_engine_in_front)
{
    struct dependency *bare = declare("bare", ""), *api = declare_engine("retry: {}");
    assert_false(inject(bare, "refuse")->counts_hits);
    struct rule *rule = inject(api, "refuse,first=2");
    assert_reply(request(api, ""), "status: 200");
    assert_int_equal(rule->hits, 2);
    assert_stats(api, "attempts: 3, injected: 2, errors: {refused: 2}");
}

TEST(a_delayed_response_is_held_once_however_many_pieces_it_has)
{
    struct dependency *api = declare_on_server("{pieces: 100, piece: 50KB}", "");
    inject(api, "latency=200ms,direction=response");
    assert_reply(request(api, ""), "size: 5000000, latency: 200");
    assert_server_saw("at: [0]");
}

TEST(a_delay_follows_its_distribution)
{
    static const struct {
        const char *fault, *stats;
    } cases[] = {
        {"latency.min=100ms,latency.max=300ms", "p50: 192..208, p90: 274..286, max: 297..300"},
        {"latency.p50=20ms,latency.p99=200ms", "p50: 18..22, p99: 160..250"},
    };
    EACH_CASE (row, cases) {
        struct dependency *api = declare("api", "mock: {latency: 0ms}");
        inject(api, row->fault);
        start_load(api, "rate: 3000, duration: 1s");
        pass_time(MINUTE);
        assert_stats(api, row->stats);
        bench_reset();
    }
}

TEST(bandwidth_is_for_each_call_unless_shared)
{
    static const struct {
        const char *fault, *stats;
    } cases[] = {
        {"bandwidth=100KB", "ok: 6, p50: 1000, max: 1000"},
        {"bandwidth=100KB,shared", "ok: 6, p50: 5800..6000, max: 6000"},
    };
    EACH_CASE (row, cases) {
        struct dependency *api = declare_on_server("{pieces: 4, piece: 25KB}", "");
        inject(api, row->fault);
        for (int i = 0; i < 6; i++)
            start_request(api, "");
        pass_time(MINUTE);
        assert_stats(api, row->stats);
        bench_reset();
    }
}

TEST(a_quota_admits_the_caller_that_waits_as_told)
{
    struct dependency *api = declare("api", "mock: {latency: 0ms}");
    inject(api, "rate_limit=2,per=5s");
    assert_reply(request(api, ""), "status: 200");
    assert_reply(request(api, ""), "status: 200");
    assert_reply(request(api, ""), "status: 429, headers: {retry-after: 5}");
    pass_time(2 * SECOND);
    assert_reply(request(api, ""), "status: 429, headers: {retry-after: 3}");
    pass_time(3 * SECOND);
    assert_reply(request(api, ""), "status: 200");
}

TEST(faults_apply_in_order_so_delays_add_up_and_the_first_response_ends_the_call)
{
    struct dependency *api = declare("api", "");
    inject(api, "latency=100ms");
    inject(api, "latency=30ms");
    inject(api, "status=502");
    struct rule *unreached = inject(api, "status=503");
    assert_reply(request(api, ""), "status: 502, latency: 130");
    assert_int_equal(unreached->hits, 0);
    assert_stats(api, "injected: 1");
}

TEST(an_attempt_already_past_the_faults_is_untouched)
{
    struct dependency *api = declare("api", "");
    struct caller *caller = start_request(api, "");
    pass_time(MILLISECOND);
    inject(api, "reset=response");
    assert_reply(await(caller), "status: 200, latency: 5");
}

TEST(healing_and_expiry_release_delayed_calls_and_reset_hung_ones)
{
    static const struct {
        const char *fault, *reply;
        int forwarded;
    } cases[] = {
        {"latency=1h", "status: 200, latency: 505", 1},
        {"latency=1h,direction=response", "status: 200, latency: 500", 1},
        {"latency=1h,direction=both", "status: 200, latency: 505", 1},
        {"bandwidth=4", "body: '0123456789', latency: 500", 1},
        {"dns=slow", "status: 200, latency: 505", 1},
        {"connect_timeout", "status: 200, latency: 1005", 1},
        {"hang", "error: reset, latency: 500", 0},
        {"hang=response", "status: null, error: reset, latency: 500", 1},
        {"hang=body", "body: '01234', error: reset, latency: 500", 1},
    };
    EACH_CASE (row, cases) {
        for (int expires = 0; expires < 2; expires++) {
            struct dependency *api = declare("api", DIGITS);
            inject(api, text("%s,duration=%s", row->fault, expires ? "500ms" : "1h"));
            struct caller *caller = start_request(api, "");
            pass_time(500 * MILLISECOND);
            if (!expires)
                heal(api);
            assert_reply(await(caller), row->reply);
            assert_stats(api, text("forwarded: %d", row->forwarded));
            bench_reset();
        }
    }
}

TEST(a_stalled_connect_waits_for_its_next_syn_unless_an_engine_made_it)
{
    static const struct {
        const char *options, *duration, *reply;
    } cases[] = {
        {"", "250ms", "status: 200, latency: 1005"},
        {"", "1s", "status: 200, latency: 1005"},
        {"", "1001ms", "status: 200, latency: 3005"},
        {"", "1m", "status: 200, latency: 63005"},
        {"", "1h", "error: timeout, latency: 127000"},
        {", resilience: {}", "250ms", "status: 200, latency: 255"},
    };
    EACH_CASE (row, cases) {
        struct dependency *api = declare("api", text(DIGITS "%s", row->options));
        inject(api, text("connect_timeout,duration=%s", row->duration));
        assert_reply(request(api, "timeout: 10m"), row->reply);
        bench_reset();
    }
}

TEST(a_delayed_request_whose_caller_has_left_never_lands)
{
    struct dependency *api = declare("api", "");
    inject(api, "latency=2s");
    request(api, "method: POST, timeout: 1s");
    heal(api);
    pass_time(MINUTE);
    assert_stats(api, "forwarded: 0, timeouts: 1");
}

TEST(faults_apply_before_a_closed_port_whose_own_502_counts_as_real)
{
    struct dependency *api = declare("api", "upstream: " SERVER_URL);
    inject(api, "hang,first=1");
    inject(api, "status=503,first=1");
    assert_reply(request(api, "timeout: 1s"), "error: timeout");
    assert_reply(request(api, ""), "status: 503");
    assert_stats(api, "injected: 2, real_errors: 0");

    assert_reply(request(api, ""), "status: 502, headers: {squall-fault: null}");
    assert_stats(api, "injected: 2, real_errors: 1, forwarded: 0, errors: {refused: 1}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bench_test(each_fault_does_what_its_name_says),
        bench_test(a_fault_applies_on_a_connection_already_open_and_is_gone_once_it_ends),
        bench_test(a_fault_that_does_no_harm_has_not_fired),
        bench_test(a_reset_in_the_body_is_felt_even_if_there_is_none),
        bench_test(a_busy_connection_finishes_under_a_dns_fault_and_is_reset_by_refuse),
        bench_test(dial_faults_are_counted_only_with_an_engine_in_front),
        bench_test(a_delayed_response_is_held_once_however_many_pieces_it_has),
        bench_test(a_delay_follows_its_distribution),
        bench_test(bandwidth_is_for_each_call_unless_shared),
        bench_test(a_quota_admits_the_caller_that_waits_as_told),
        bench_test(faults_apply_in_order_so_delays_add_up_and_the_first_response_ends_the_call),
        bench_test(an_attempt_already_past_the_faults_is_untouched),
        bench_test(healing_and_expiry_release_delayed_calls_and_reset_hung_ones),
        bench_test(a_stalled_connect_waits_for_its_next_syn_unless_an_engine_made_it),
        bench_test(a_delayed_request_whose_caller_has_left_never_lands),
        bench_test(faults_apply_before_a_closed_port_whose_own_502_counts_as_real),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
