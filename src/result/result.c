#include "result/result.h"

#include <stdio.h>
#include <stdlib.h>

#include "result/blind_spots.h"
#include "result/result_destinations.h"
#include "result/result_phases.h"
#include "result/result_timeline.h"
#include "testbed/dependency_faults.h"
#include "testbed/event_json.h"
#include "json/fields.h"

static json_t *name_of(const struct dependency *dependency)
{
    return result_text(slice_of(dependency->name));
}

/* Takes over `value`. */
static void set_by_name(json_t *object, const struct dependency *dependency, json_t *value)
{
    json_t *name = name_of(dependency);
    json_object_set_new(object, json_string_value(name), value);
    json_decref(name);
}

static void set_count(json_t *object, const char *key, uint64_t count)
{
    json_object_set_new(object, key, json_integer((json_int_t)count));
}

static void set_share(json_t *object, const char *key, uint64_t count, uint64_t total)
{
    json_object_set_new(object, key,
                        total ? json_real((double)count / (double)total) : json_null());
}

static json_t *percentile_of(const struct tally *tally, double percentile)
{
    int64_t value_ns = NEVER;
    tally_percentile(tally->latency, ANY_OUTCOME, percentile, &value_ns);
    return result_time(value_ns);
}

static json_t *grpc_codes_json(const uint64_t *counts)
{
    json_t *codes = json_object();
    for (enum grpc_code code = GRPC_OK; code < GRPC_CODE_LIMIT; code++)
        if (counts[code])
            set_count(codes, grpc_code_name(code), counts[code]);
    return codes;
}

static void add_counts(json_t *object, const struct tally *tally, bool has_engine)
{
    uint64_t requests = tally_requests(tally);
    set_count(object, "requests", requests);
    for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        set_count(object, outcome == OUTCOME_FALLBACK ? "fallbacks" : outcome_names[outcome],
                  tally->outcomes[outcome]);
    set_share(object, "success_rate", tally->outcomes[OUTCOME_OK], requests);
    set_share(object, "fallback_rate", tally->outcomes[OUTCOME_FALLBACK], requests);
    set_share(object, "error_rate", tally_errors(tally), requests);
    for (enum event event = 0; event < EVENT_FAILURE; event++)
        set_count(object, event_names[event], tally->events[event]);
    /* With no engine, each retry is a request of its own. */
    uint64_t calls = requests - (has_engine ? 0 : LESSER(tally->events[EVENT_RETRY], requests));
    set_share(object, "amplification", tally->events[EVENT_ATTEMPT], calls);

    json_t *statuses = json_object(), *errors = json_object();
    for (size_t i = 0; i < tally->status_count; i++) {
        char status[12];
        snprintf(status, sizeof(status), "%d", tally->statuses[i].status);
        set_count(statuses, status, tally->statuses[i].count);
    }
    for (size_t kind = 0; kind < NETWORK_FAILURE_KINDS; kind++)
        if (tally->events[EVENT_FAILURE + kind])
            set_count(errors, failure_names[kind], tally->events[EVENT_FAILURE + kind]);
    json_object_set_new(object, "statuses", statuses);
    json_object_set_new(object, "errors", errors);
    if (tally->grpc_codes)
        json_object_set_new(object, "grpc", grpc_codes_json(tally->grpc_codes));
}

static void add_breaker(json_t *object, const struct breaker_figures *figures)
{
    json_t *entered = json_array();
    for (size_t i = 0; i < figures->entered_count; i++)
        json_array_append_new(entered, json_string(breaker_state_names[figures->entered[i]]));
    json_object_set_new(object, "transitions", entered);
    set_count(object, "opens", figures->opens);
    set_count(object, "replicas_opened", figures->replicas_opened);
    json_object_set_new(object, "open_time", result_time(figures->open_ns));
    json_object_set_new(object, "time_to_first_open", result_time(figures->to_first_open_ns));
    json_object_set_new(object, "time_to_open", result_time(figures->to_open_ns));
    json_object_set_new(object, "time_to_close", result_time(figures->to_close_ns));
}

json_t *result_statistics(const struct dependency *dependency, const struct statistics *statistics,
                          const struct window *phase)
{
    static const struct {
        const char *name;
        double percentile;
    } percentiles[] = {{"p50", 50}, {"p90", 90},    {"p95", 95},
                       {"p99", 99}, {"p999", 99.9}, {"max", 100}};

    json_t *object = json_object();
    add_counts(object, &statistics->tally, dependency->config.has_engine);
    for (size_t i = 0; i < COUNT_OF(percentiles); i++)
        json_object_set_new(object, percentiles[i].name,
                            percentile_of(&statistics->tally, percentiles[i].percentile));
    set_count(object, "queue_depth", statistics->queue_depth);
    set_count(object, "in_flight", statistics->in_flight);
    if (dependency->config.protocol == PROTOCOL_TCP) {
        set_count(object, "connections_open", statistics->in_flight);
        set_count(object, "bytes_in", statistics->tally.bytes[BYTES_IN]);
        set_count(object, "bytes_out", statistics->tally.bytes[BYTES_OUT]);
    }
    json_object_set_new(
        object, "oldest_in_flight",
        result_time(statistics->in_flight ? statistics->oldest_in_flight_ns : NEVER));
    add_breaker(object, &statistics->breaker);
    if (statistics->margins.latency_rounding > 0)
        json_object_set_new(object, "latency_rounding",
                            json_real(statistics->margins.latency_rounding));
    if (statistics->margins.early_ns && dependency->meter.run_stats->is_server)
        json_object_set_new(object, "starts_early_by", result_time(statistics->margins.early_ns));
    blind_spots_mark(object, dependency, statistics, phase);
    return object;
}

static json_t *window_statistics(struct dependency *dependency, struct window *window)
{
    struct statistics statistics = meter_read_window(&dependency->meter, window);
    json_t *object = result_statistics(dependency, &statistics, window->name ? window : NULL);
    statistics_deinit(&statistics);
    return object;
}

static json_t *endpoints_json(struct dependency *dependency, struct window *whole)
{
    json_t *list = dependency_endpoint_count(dependency) ? json_array() : NULL;
    for (uint32_t i = 1; i <= dependency_endpoint_count(dependency); i++) {
        struct statistics statistics =
            meter_read(&dependency->meter, &(struct meter_query){.window = whole, .endpoint = i});
        char *upstream = dependency_endpoint_text(dependency, i);
        json_array_append_new(list, json_pack("{si so so}", "endpoint", (int)i, "upstream",
                                              result_text(slice_of(upstream)), "stats",
                                              result_statistics(dependency, &statistics, NULL)));
        free(upstream);
        statistics_deinit(&statistics);
    }
    return list;
}

static json_t *dependency_json(struct dependency *dependency, struct window *whole)
{
    json_t *real_errors = json_array();
    const struct real_error *error = dependency->meter.real_errors;
    for (size_t i = 0; i < REAL_ERROR_KINDS && error[i].count; i++)
        json_array_append_new(real_errors,
                              json_pack("{so sI}", "reason",
                                        error[i].reason
                                            ? json_string(error[i].reason)
                                            : json_sprintf("it answered %d", error[i].status),
                                        "count", (json_int_t)error[i].count));
    char *upstream = dependency_upstream_text(dependency);
    json_t *object =
        json_pack("{so so si so so}", "name", name_of(dependency), "upstream",
                  result_text(slice_of(upstream)), "replicas", (int)dependency->config.replicas,
                  "stats", window_statistics(dependency, whole), "real_errors", real_errors);
    if (dependency->origin)
        json_object_set_new(object, "intercepted", json_true());
    json_object_set_new(object, "endpoints", endpoints_json(dependency, whole));
    free(upstream);
    return object;
}

/* `idle` holds the dependency's figures for any phase in which nothing happened to it. */
static json_t *packed_statistics(struct dependency *dependency, struct window *phase, json_t **idle)
{
    struct statistics statistics = meter_read_window(&dependency->meter, phase);
    bool is_idle =
        statistics_are_idle(&statistics) && !dependency_misses_callers(dependency, &statistics);
    statistics_deinit(&statistics);
    if (is_idle && *idle)
        return json_incref(*idle);
    json_t *packed = phase_statistics_pack(window_statistics(dependency, phase));
    *idle = is_idle ? packed : *idle;
    return packed;
}

static json_t *phase_json(struct testbed *testbed, struct window *phase, json_t **idle)
{
    json_t *statistics = json_object();
    for (size_t i = 0; i < testbed->dependency_count; i++)
        if (!dependency_is_shared(testbed->dependencies[i]))
            set_by_name(statistics, testbed->dependencies[i],
                        packed_statistics(testbed->dependencies[i], phase, &idle[i]));
    return json_pack("{so so so so}", "name", result_text(slice_of(phase->name)), "start_ms",
                     result_time(phase->start.ns), "end_ms",
                     result_time(LESSER(phase->end.ns, testbed->driver->runtime.now_ns)), "stats",
                     statistics);
}

static json_t *timeline_json(const struct dependency *dependency)
{
    const struct meter *meter = &dependency->meter;
    json_t *timeline = result_timeline(&meter->timeline);
    if (dependency->config.engine.breaker.enabled)
        json_object_set_new(timeline, "breaker",
                            result_open_periods(meter->run_stats, meter->config.index,
                                                census_state(&meter->census), 0));
    return timeline;
}

/* Takes over `text`. */
static void add_note(json_t *notes, char *text)
{
    json_array_append_new(notes, result_text(slice_of(text)));
    free(text);
}

static void add_import_notes(json_t *notes, json_t *assumptions, const json_t *remarks)
{
    for (size_t i = 0; i < json_array_size(remarks); i++) {
        const json_t *remark = json_array_get(remarks, i);
        add_note(text_at_is(remark, "id", "assumption") ? assumptions : notes,
                 xformat("%s:%.0f: %s: %s", text_at(remark, "file"), number_at(remark, "line"),
                         text_at(remark, "field"), text_at(remark, "message")));
    }
}

static void add_notes_on_forgotten(json_t *notes, const struct testbed *testbed)
{
    for (size_t i = 0; i < testbed->dependency_count; i++) {
        const struct fault_set *faults = &testbed->dependencies[i]->faults;
        if (faults->injected > faults->rule_count)
            add_note(
                notes,
                xformat("%s was given %llu faults; %zu are listed, without the oldest that ended",
                        testbed->dependencies[i]->name, (unsigned long long)faults->injected,
                        faults->rule_count));
    }
    const struct run_stats *run_stats = &testbed->run_stats;
    if (run_stats->transitions_forgotten)
        add_note(notes,
                 xformat("the breakers made %zu transitions, of which the latest %zu are listed",
                         run_stats->transitions_forgotten + run_stats->transition_count,
                         run_stats->transition_count));
    if (testbed->event_log.marks_forgotten)
        add_note(notes, xformat("the first %llu notes and other marks are no longer listed",
                                (unsigned long long)testbed->event_log.marks_forgotten));
}

/* What the figures alone would not explain. What an import assumed goes in `assumptions`. */
static json_t *notes_json(struct testbed *testbed, json_t *assumptions)
{
    json_t *notes = json_array();
    for (size_t i = 0; i < testbed->dependency_count; i++) {
        const struct dependency *dependency = testbed->dependencies[i];
        char *stale = stale_notes_explain(&dependency->stale_notes, dependency->name);
        unsigned long long depth = dependency->meter.observer.queue_depth;
        add_import_notes(notes, assumptions, dependency->config.imported.remarks);
        if (stale)
            add_note(notes, stale);
        if (depth)
            add_note(
                notes,
                xformat("the queue of %s still held %llu write%s at the end%s", dependency->name,
                        depth, depth == 1 ? "" : "s",
                        dependency->config.engine.fallback.queue.path ? "" : ", in memory only"));
    }
    add_notes_on_forgotten(notes, testbed);
    if (testbed->destinations) {
        destinations_add_doubts(testbed, notes);
        destinations_add_warnings(testbed, notes);
    }
    for (enum store_error_kind kind = 0; testbed->stores && kind < STORE_ERROR_KINDS; kind++)
        if (testbed->stores->errors[kind].count)
            add_note(notes, xformat("%s; %s", testbed->stores->errors[kind].latest.message,
                                    store_error_consequence(kind)));
    size_t pending_updates =
        testbed->stores ? testbed->stores->count_pending_updates(testbed->stores) : 0;
    if (pending_updates)
        add_note(notes, xformat("Redis had not taken %zu change%s of keys by the end, so a write "
                                "may be made again once its lease is over",
                                pending_updates, pending_updates == 1 ? "" : "s"));
    return notes;
}

void result_add_measurements(json_t *result, struct testbed *testbed)
{
    struct run_stats *run_stats = &testbed->run_stats;
    json_t *dependencies = json_array(), *phases = json_array(), *transitions = json_array();
    json_t *faults = json_array(), *timeline = json_object();
    for (size_t i = 0; i < testbed->dependency_count; i++) {
        struct dependency *dependency = testbed->dependencies[i];
        dependency_note_connects(dependency);
        for (size_t j = 0; j < dependency->faults.rule_count; j++)
            json_array_append_new(faults,
                                  fault_json(dependency->name, dependency->faults.rules[j]));
        if (dependency_is_shared(dependency))
            continue;
        json_array_append_new(dependencies, dependency_json(dependency, &run_stats->whole));
        set_by_name(timeline, dependency, timeline_json(dependency));
    }
    json_t **idle = xcalloc(testbed->dependency_count, sizeof(json_t *));
    for (size_t i = 0; i < run_stats->phase_count; i++)
        json_array_append_new(phases, phase_json(testbed, run_stats->phases[i], idle));
    free(idle);
    for (size_t i = 0; i < run_stats->transition_count; i++)
        json_array_append_new(
            transitions,
            transition_json(testbed->dependencies[run_stats->transitions[i].meter]->name,
                            &run_stats->transitions[i]));
    const struct runtime *runtime = &testbed->driver->runtime;
    json_t *assumptions = json_array();
    json_object_set_new(result, "notes", notes_json(testbed, assumptions));
    if (json_array_size(assumptions))
        json_object_set(result, "assumptions", assumptions);
    json_decref(assumptions);
    if (testbed->destinations)
        json_object_set_new(result, "destinations", result_destinations(testbed));
    json_object_set_new(result, "marks", json_copy(testbed->event_log.marks));
    json_object_set_new(result, "duration_ms", result_time(runtime->now_ns));
    if (!testbed->driver->is_virtual)
        json_object_set_new(result, "lag",
                            json_pack("{so so}", "total_ms", result_time(runtime->lag.total_ns),
                                      "longest_ms", result_time(runtime->lag.longest_ns)));
    json_object_update_new(result, json_pack("{so so so so so}", "transitions", transitions,
                                             "phases", phases, "faults", faults, "dependencies",
                                             dependencies, "timeline", timeline));
}
