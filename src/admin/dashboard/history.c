#include "admin/dashboard/history.h"

#include <stdlib.h>

#include "result/result_timeline.h"

/* What a raw dependency shows in place of latencies and retries. */
enum { LINK_CONNECTIONS, LINK_BYTES_IN, LINK_BYTES_OUT, LINK_FIGURES };
static const char *const link_names[] = {"connections", "bytes_in", "bytes_out"};

struct link_ring {
    uint64_t total_bytes[2];
    uint64_t samples[HISTORY_SECONDS][LINK_FIGURES];
};

struct sample_ring {
    struct link_ring *link; /* NULL unless the dependency is raw. */
    uint64_t first;         /* The number of its first sample. */
    struct sample totals;
    struct sample samples[HISTORY_SECONDS];
};

static void sample_link(struct link_ring *ring, uint64_t number, const struct meter *meter)
{
    const struct tally *tally = window_read(&meter->run_stats->whole, meter->config.index);
    uint64_t *sample = ring->samples[number % HISTORY_SECONDS];
    sample[LINK_CONNECTIONS] = meter->in_flight_count;
    for (enum traffic traffic = BYTES_IN; traffic <= BYTES_OUT; traffic++) {
        sample[LINK_BYTES_IN + traffic] = tally->bytes[traffic] - ring->total_bytes[traffic];
        ring->total_bytes[traffic] = tally->bytes[traffic];
    }
}

static void take_sample(struct history *history, size_t index)
{
    struct meter *meter = &history->testbed->dependencies[index]->meter;
    if (index == history->ring_count) {
        history->rings = array_reserve(history->rings, index + 1, &history->ring_capacity,
                                       sizeof(struct sample_ring *));
        history->rings[history->ring_count++] = NEW(struct sample_ring);
        history->rings[index]->first = history->count;
        if (meter->config.protocol == PROTOCOL_TCP)
            history->rings[index]->link = NEW(struct link_ring);
    }
    struct sample_ring *ring = history->rings[index];
    struct sample totals = {0}, *sample = &ring->samples[history->count % HISTORY_SECONDS];
    sample_set_counts(&totals, window_tally(&history->testbed->run_stats.whole, index));
    for (size_t i = 0; i < SAMPLE_COUNTS; i++)
        sample->figures[i] = totals.figures[i] - ring->totals.figures[i];
    ring->totals = totals;

    /* Calls that hang are in it at their age, so the latency shows them before they end. */
    struct tally latest = {0};
    if (ring->link)
        sample_link(ring->link, history->count, meter);
    else
        meter_sum_since(meter, history->sampled_ns, &latest);
    sample_set_percentiles(sample, &latest);
    tally_deinit(&latest);
}

static void on_second(struct task *task)
{
    struct history *history = CONTAINER_OF(task, struct history, task);
    for (size_t i = 0; i < history->testbed->dependency_count; i++)
        take_sample(history, i);
    history->sampled_ns = task_now(task);
    history->count++;
    signal_notify(&history->grew);
    timer_start(&history->timer, task, (int64_t)(history->count + 1) * SECOND);
}

void history_start(struct history *history, struct testbed *testbed)
{
    *history = (struct history){.testbed = testbed};
    signal_init(&history->grew);
    task_init(&history->task, &testbed->driver->runtime, on_second);
    timer_start(&history->timer, &history->task, SECOND);
}

void history_deinit(struct history *history)
{
    timer_stop(&history->timer);
    task_cancel(&history->task);
    for (size_t i = 0; i < history->ring_count; i++) {
        free(history->rings[i]->link);
        free(history->rings[i]);
    }
    free(history->rings);
}

json_t *history_since(const struct history *history, size_t dependency, uint64_t first)
{
    const struct sample_ring *ring =
        dependency < history->ring_count ? history->rings[dependency] : NULL;
    first = GREATER(first, ring ? ring->first : history->count);
    first = GREATER(first, history->count - LESSER(history->count, HISTORY_SECONDS));
    json_t *series = json_pack("{si sI}", "bucket_ms", 1000, "first", (json_int_t)first);
    for (uint64_t i = first; ring && i < history->count; i++)
        series_extend(series, &ring->samples[i % HISTORY_SECONDS]);
    for (size_t figure = 0; ring && ring->link && figure < LINK_FIGURES; figure++) {
        json_t *column = json_array();
        for (uint64_t i = first; i < history->count; i++)
            json_array_append_new(
                column, json_integer((json_int_t)ring->link->samples[i % HISTORY_SECONDS][figure]));
        json_object_set_new(series, link_names[figure], column);
    }
    return series;
}
