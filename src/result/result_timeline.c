#include "result/result_timeline.h"

#include "json/json_value.h"

#define OPEN_PERIOD_LIMIT 1000

const char *const sample_names[SAMPLE_WIDTH] = {
    "started", "ok",       "failed",   "rejected", "fallbacks", "attempts",
    "retries", "timeouts", "injected", "p50",      "p95",       "p99",
};

void sample_set_counts(struct sample *sample, const struct tally *tally)
{
    const uint64_t counts[SAMPLE_COUNTS] = {
        tally->started,
        tally->outcomes[OUTCOME_OK],
        tally->outcomes[OUTCOME_FAILED],
        tally->outcomes[OUTCOME_REJECTED],
        tally->outcomes[OUTCOME_FALLBACK],
        tally->events[EVENT_ATTEMPT],
        tally->events[EVENT_RETRY],
        tally->events[EVENT_TIMEOUT],
        tally->events[EVENT_INJECTED],
    };
    for (size_t i = 0; i < SAMPLE_COUNTS; i++)
        sample->figures[i] = (int64_t)counts[i];
}

void sample_set_percentiles(struct sample *sample, const struct tally *tally)
{
    static const double percentiles[] = {50, 95, 99};
    for (size_t i = 0; i < COUNT_OF(percentiles); i++) {
        sample->figures[SAMPLE_COUNTS + i] = NEVER;
        tally_percentile(tally->latency, ANY_OUTCOME, percentiles[i],
                         &sample->figures[SAMPLE_COUNTS + i]);
    }
}

void series_extend(json_t *series, const struct sample *sample)
{
    for (size_t i = 0; i < SAMPLE_WIDTH; i++) {
        if (!json_object_get(series, sample_names[i]))
            json_object_set_new(series, sample_names[i], json_array());
        json_array_append_new(json_object_get(series, sample_names[i]),
                              i < SAMPLE_COUNTS ? json_integer(sample->figures[i])
                                                : result_time(sample->figures[i]));
    }
}

json_t *result_timeline(const struct timeline *timeline)
{
    json_t *series = json_pack("{so}", "bucket_ms", result_time(timeline_width(timeline)));
    double worst_rounding = 0;
    for (size_t i = 0; i < timeline->count; i++) {
        struct sample sample;
        struct tally bucket = {0};
        double rounding = timeline_sum(timeline, i, i + 1, &bucket);
        worst_rounding = GREATER(worst_rounding, rounding);
        sample_set_counts(&sample, &bucket);
        sample_set_percentiles(&sample, &bucket);
        series_extend(series, &sample);
        tally_deinit(&bucket);
    }
    if (worst_rounding > 0)
        json_object_set_new(series, "latency_rounding", json_real(worst_rounding));
    return series;
}

struct open_periods open_periods_new(int64_t span_ns)
{
    return (struct open_periods){.list = json_array(), .grain_ns = span_ns / OPEN_PERIOD_LIMIT};
}

void open_periods_enter(struct open_periods *open_periods, enum breaker_state state, int64_t at_ns)
{
    json_t *last = json_array_get(open_periods->list, json_array_size(open_periods->list) - 1);
    if (json_is_null(json_object_get(last, "end_ms")))
        json_object_set_new(last, "end_ms", result_time(at_ns));
    if (state == BREAKER_CLOSED)
        return;
    if (last && at_ns - open_periods->latest_start_ns < open_periods->grain_ns) {
        json_object_set_new(last, "end_ms", json_null());
        json_object_set_new(last, "state", json_string(breaker_state_names[state]));
        return;
    }
    open_periods->latest_start_ns = at_ns;
    json_array_append_new(open_periods->list,
                          json_pack("{ss so sn}", "state", breaker_state_names[state], "start_ms",
                                    result_time(at_ns), "end_ms"));
}

json_t *result_open_periods(const struct run_stats *run_stats, size_t meter,
                            enum breaker_state state, int64_t since_ns)
{
    if (run_stats->transitions_forgotten)
        since_ns = GREATER(since_ns, run_stats->transitions[0].transition.at_ns);
    struct open_periods open_periods =
        open_periods_new(run_stats->driver->runtime.now_ns - since_ns);
    size_t first =
        run_stats_on_reaching(run_stats, since_ns).transitions - run_stats->transitions_forgotten;
    for (size_t i = run_stats->transition_count; i-- > first;)
        if (run_stats->transitions[i].meter == meter)
            state = run_stats->transitions[i].whole_from;
    open_periods_enter(&open_periods, state, since_ns);
    for (size_t i = first; i < run_stats->transition_count; i++) {
        const struct logged_transition *entry = &run_stats->transitions[i];
        if (entry->meter == meter && entry->whole_to != entry->whole_from)
            open_periods_enter(&open_periods, entry->whole_to, entry->transition.at_ns);
    }
    return open_periods.list;
}
