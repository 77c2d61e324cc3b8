/* Packing keeps every count, and says by how much it has rounded latencies. */
#include <math.h>

#include "base/math/random.h"
#include "stats/packed_tallies.h"
#include "support/test.h"

/* With latencies from 1 ns to 18 minutes. */
static struct tally some_tally(uint64_t key, uint64_t requests)
{
    struct tally tally = {.started = requests, .bytes = {key, 1ULL << 40}};
    tally.events[EVENT_COUNT - 1] = key;
    for (uint64_t i = 0; i < requests; i++)
        tally_add(&tally,
                  &(struct completion){
                      .outcome = i % OUTCOME_COUNT,
                      .status = (uint16_t)(200 + i % 3),
                      .grpc = (uint8_t)(i % 2 ? GRPC_UNAVAILABLE : 0),
                      .is_connection = i % 7 == 6,
                      .latency_ns = (int64_t)exp2(40 * random_uniform(random_derive(key, i))),
                      .lag_ns = 10,
                      .lost_ns = 5,
                  },
                  true);
    return tally;
}

static void assert_rounded(const struct histogram *actual, const struct histogram *exact,
                           double rounding)
{
    assert_int_equal(actual->samples, exact->samples);
    for (int percentile = 0; exact->samples && percentile <= 100; percentile += 5) {
        int64_t least = histogram_percentile(exact, percentile);
        assert_in_range(histogram_percentile(actual, percentile), least,
                        percentile == 100 ? least : least + (int64_t)((double)least * rounding));
    }
}

/* Returns the rounding. */
static double assert_sum(const struct packed_tallies *list, size_t first, size_t end,
                         const struct tally *exact)
{
    struct tally sum = {0};
    double rounding = packed_tallies_sum(list, first, end, &sum);
    assert_memory_equal(&sum, exact, offsetof(struct tally, statuses));
    assert_near(sum.total_latency_ns, exact->total_latency_ns, 1);
    assert_int_equal(sum.status_count, exact->status_count);
    for (size_t i = 0; i < sum.status_count; i++) {
        assert_int_equal(sum.statuses[i].status, exact->statuses[i].status);
        assert_int_equal(sum.statuses[i].count, exact->statuses[i].count);
    }
    if (exact->grpc_codes)
        assert_memory_equal(sum.grpc_codes, exact->grpc_codes, GRPC_CODE_LIMIT * sizeof(uint64_t));
    assert_rounded(&sum.lifetime, &exact->lifetime, rounding);
    for (size_t i = 0; i < OUTCOME_COUNT; i++) {
        assert_rounded(&sum.latency[i], &exact->latency[i], rounding);
        assert_rounded(&sum.unlagged[i], &exact->unlagged[i], rounding);
        assert_rounded(&sum.unhindered[i], &exact->unhindered[i], rounding);
    }
    tally_deinit(&sum);
    return rounding;
}

TEST(tallies_come_back_whole_or_within_the_rounding_that_is_stated)
{
    static const size_t size_limits[] = {0, 12000, 2000};
    static const size_t indexes[] = {0, 3, 3, 1, 5, 0, 2};
    EACH_CASE (size_limit, size_limits) {
        struct packed_tallies list = {.size_limit = *size_limit};
        struct tally exact[6] = {0};
        for (size_t i = 0; i < COUNT_OF(indexes); i++) {
            struct tally tally = some_tally(i + 1, 700);
            packed_tallies_add(&list, indexes[i], &tally);
            tally_merge(&exact[indexes[i]], &tally);
            tally_deinit(&tally);
        }
        for (size_t i = 0; i < COUNT_OF(exact); i++)
            assert_sum(&list, i, i + 1, &exact[i]);

        packed_tallies_join(&list, (bool[]){false, true, true, false, true, false});
        tally_merge(&exact[0], &exact[1]);
        tally_merge(&exact[0], &exact[2]);
        assert_int_equal(list.count, 3);
        assert_holds((assert_sum(&list, 0, 1, &exact[0]) > 0) == (*size_limit > 0));
        assert_sum(&list, 1, 2, &exact[3]);
        assert_sum(&list, 2, 99, &exact[5]);
        assert_holds(!*size_limit || list.bytes.length <= 3 * *size_limit);
        for (size_t i = 0; i < COUNT_OF(exact); i++)
            tally_deinit(&exact[i]);
        packed_tallies_deinit(&list);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tallies_come_back_whole_or_within_the_rounding_that_is_stated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
