/* The settings in an exported scenario: of its dependencies, faults and loads. */
#include <math.h>
#include <stdlib.h>

#include "config/fault_config.h"
#include "tools/export/export.h"
#include "tools/export/lua_text.h"
#include "json/fields.h"

/* From the stretches before the first fault. Failing that, from those that no fault touched; a
 * delayed call may end in one of them, so their tail is not taken on trust. NULL if there is none.
 */
static json_t *healthy_latency(const struct timeline *timeline)
{
    struct histogram healthy = {0};
    bool is_after_fault = false, is_done = false;
    for (size_t i = 0; i < timeline->count && !is_done; i++) {
        struct tally bucket = {0};
        timeline_sum(timeline, i, i + 1, &bucket);
        is_done = bucket.events[EVENT_INJECTED] && healthy.samples && !is_after_fault;
        is_after_fault |= bucket.events[EVENT_INJECTED] && !is_done;
        if (!bucket.events[EVENT_INJECTED] && !bucket.events[EVENT_RETRY])
            histogram_merge(&healthy, &bucket.latency[OUTCOME_OK]);
        tally_deinit(&bucket);
    }
    json_t *latency = NULL;
    if (healthy.samples) {
        int64_t p50_ns = GREATER(histogram_percentile(&healthy, 50), 100 * MICROSECOND);
        int64_t p99_ns = histogram_percentile(&healthy, 99);
        if (is_after_fault)
            p99_ns = LESSER(p99_ns, 10 * p50_ns);
        latency = json_pack("{ss ss}", "p50", duration_text(p50_ns).text, "p99",
                            duration_text(GREATER(p99_ns, p50_ns + p50_ns / 10)).text);
    }
    histogram_deinit(&healthy);
    return latency;
}

static json_t *mock_for(const struct dependency *dependency)
{
    json_t *given = json_object_get(dependency->config.json, "mock");
    json_t *mock = json_is_object(given) ? json_copy(given) : json_object();
    /* The export may be saved in another folder. */
    char *from = dependency->config.mock.from ? realpath(dependency->config.mock.from, NULL) : NULL;
    if (from)
        json_object_set_new(mock, "from", json_string_nocheck(from));
    free(from);
    if (!dependency->uses_mock)
        json_object_set_new(mock, "latency", healthy_latency(&dependency->meter.timeline));
    return mock;
}

/* With any import written out, and every store in memory. */
static json_t *resilience_for(const struct dependency_config *config)
{
    json_t *resilience =
        json_deep_copy(config->imported.resilience ? config->imported.resilience
                                                   : json_object_get(config->json, "resilience"));
    json_t *fallback = json_object_get(resilience, "fallback");
    json_object_del(json_object_get(resilience, "idempotency"), "store");
    json_object_del(json_object_get(fallback, "queue"), "store");
    json_object_del(json_object_get(json_object_get(resilience, "breaker"), "signal"), "store");
    if (json_is_string(json_object_get(fallback, "queue")))
        json_object_set_new(fallback, "queue", json_string("memory"));
    return resilience;
}

bool export_has_tls_fault(const struct dependency *dependency)
{
    for (size_t i = 0; i < dependency->faults.rule_count; i++)
        if (dependency->faults.rules[i]->point == FAULT_AT_HANDSHAKE)
            return true;
    return false;
}

void export_dependency(const struct dependency *dependency, struct buffer *out)
{
    json_t *given = dependency->config.json;
    json_t *options = json_pack("{sO* so* so* sO*}", "upstream",
                                dependency->below ? json_object_get(given, "upstream") : NULL,
                                "mock", dependency->below ? NULL : mock_for(dependency),
                                "resilience", resilience_for(&dependency->config), "replicas",
                                json_object_get(given, "replicas"));
    if (dependency_endpoint_count(dependency))
        json_object_set_new(options, "endpoints",
                            json_integer(dependency_endpoint_count(dependency)));
    if (export_has_tls_fault(dependency))
        json_object_set_new(options, "tls", json_true());
    if (!dependency->below && !dependency->uses_mock)
        buffer_append(
            out,
            SLICE("-- The mock has about the latency of the real service when it was healthy.\n"));
    lua_append_member(out, "deps", dependency->name);
    buffer_append(out, SLICE(" = dependency("));
    lua_append_string(out, slice_of(dependency->name));
    buffer_append(out, SLICE(", "));
    lua_append_value(out, options, 0);
    buffer_append(out, SLICE(")\n"));
    json_decref(options);
}

static void append_constructor(const struct rule *rule, json_t *settings, struct buffer *out)
{
    json_t *given = json_object_get(settings, "options"), *arguments = fault_arguments();
    json_t *options = json_is_object(given) ? json_copy(given) : json_object();
    const char *first = text_at(arguments, rule->config.kind_name);
    buffer_format(out, "fault.%s(", rule->config.kind_name);
    if (*first) {
        lua_append_value(out, json_object_get(options, first), 2);
        json_object_del(options, first);
    }
    if (json_object_size(options)) {
        buffer_append(out, *first ? SLICE(", ") : SLICE(""));
        lua_append_value(out, options, 2);
    }
    buffer_append(out, SLICE(")"));
    json_decref(options);
    json_decref(arguments);
}

void export_fault(const struct dependency *dependency, const struct rule *rule, struct buffer *out)
{
    json_t *settings = json_array_get(dependency->rule_settings, rule->number - 1);
    json_t *given = json_object_get(settings, "when");
    json_t *when = json_is_object(given) ? json_copy(given) : json_object();
    for (const char *const *key = NAMES("after", "duration", "match"); *key; key++)
        json_object_del(when, *key);
    /* A load sends one request over and over, so the share that matched becomes a chance.
     * `nth` already says how many calls are struck. */
    double share = rule->offers ? (double)rule->matches / (double)rule->offers : 1;
    if (share < 1 && !rule->config.when.nth)
        json_object_set_new(when, "chance",
                            json_real(round(1e4 * share * rule->config.when.chance) / 1e4));
    /* The replay might miss a fault that only a few calls met. */
    if (rule->counts_hits && rule->hits < 5)
        json_object_set_new(when, "optional", json_true());
    append_constructor(rule, settings, out);
    if (json_object_size(when)) {
        buffer_append(out, SLICE(", "));
        lua_append_value(out, when, 2);
    }
    json_decref(when);
}

void export_load(const struct testbed *testbed, const struct dependency *dependency, double rate,
                 struct buffer *out)
{
    buffer_format(out, "{ rate = %g", rate);
    for (size_t i = 0; i < testbed->load_count; i++) {
        const struct request_config *config = load_request(testbed->loads[i]);
        struct slice target = config->request.head->target;
        if (load_target(testbed->loads[i]) != &dependency->meter.entry)
            continue;
        if (!config->request.head->is_grpc) {
            buffer_append(out, SLICE(", method = "));
            lua_append_string(out, config->request.head->method);
        }
        buffer_append(out, config->request.head->is_grpc ? SLICE(", grpc = ") : SLICE(", path = "));
        lua_append_string(out, slice_split(&target, '?'));
        buffer_append(out, config->makes_key ? SLICE(", idempotency_key = true }") : SLICE(" }"));
        return;
    }
    /* Outside callers' requests become plain GETs, but no gRPC fault would strike those. */
    const struct attempt_tracker *tracker = &dependency->attempt_tracker;
    const struct logged_attempt *latest = attempt_tracker_entry(tracker, tracker->attempts - 1);
    if (latest && latest->is_grpc) {
        buffer_append(out, SLICE(", grpc = "));
        lua_append_string(out, slice_of(latest->path));
    }
    buffer_append(out, SLICE(" }"));
}

static uint64_t count_started(const struct timeline *timeline, size_t first, size_t end)
{
    struct tally sum = {0};
    timeline_sum(timeline, first, end, &sum);
    uint64_t started = sum.started;
    tally_deinit(&sum);
    return started;
}

double export_rate(const struct dependency *dependency, int64_t from_ns, int64_t to_ns)
{
    const struct meter *meter = &dependency->meter;
    int64_t width_ns = timeline_width(&meter->timeline);
    /* The buckets that lie inside, or else the one that it starts in. */
    size_t first = (size_t)((from_ns + width_ns - 1) / width_ns), end = (size_t)(to_ns / width_ns);
    if (first >= end)
        end = (first = (size_t)(from_ns / width_ns)) + 1;
    uint64_t started = count_started(&meter->timeline, first, end);
    uint64_t all = count_started(&meter->timeline, 0, meter->timeline.count);
    if (!started || all == meter->from_above)
        return 0;
    double own_share = (double)(all - meter->from_above) / (double)all;
    double rate =
        own_share * (double)started * SECOND / (double)((int64_t)(end - first) * width_ns);
    double unit = pow(10, floor(log10(rate)) - 2);
    return fmin(round(rate / unit) * unit, LOAD_RATE_LIMIT);
}

int64_t export_traffic_start(const struct dependency *dependency, int64_t from_ns)
{
    const struct timeline *timeline = &dependency->meter.timeline;
    int64_t width_ns = timeline_width(timeline);
    for (size_t i = (size_t)(from_ns / width_ns); i < timeline->count; i++)
        if (count_started(timeline, i, i + 1))
            return GREATER((int64_t)i * width_ns, from_ns);
    return NEVER;
}

void export_sum(const struct dependency *dependency, int64_t from_ns, int64_t to_ns,
                struct tally *sum)
{
    const struct timeline *timeline = &dependency->meter.timeline;
    int64_t width_ns = timeline_width(timeline);
    timeline_sum(timeline, (size_t)(from_ns / width_ns), (size_t)(to_ns / width_ns) + 1, sum);
}
