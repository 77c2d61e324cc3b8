#include "admin/dashboard/frame.h"

#include <inttypes.h>
#include <math.h>

#include "admin/access.h"
#include "admin/api/views.h"
#include "result/result.h"
#include "result/result_destinations.h"
#include "result/result_timeline.h"
#include "testbed/intercept/destinations.h"

/* Of the faults that have ended, on each dependency; and of phases. */
#define BAND_LIMIT 100

static void explain_idleness(const struct dependency *dependency, const struct rule *rule,
                             struct buffer *why)
{
    if (rule->starts_ns > task_now(&rule->task))
        buffer_format(why, "it is not yet due");
    else if (!rule->counts_hits)
        buffer_format(why,
                      "Squall has seen nobody try to connect, though it cannot see every caller");
    else if (rule->untracked_reason)
        buffer_format(why, "Squall lost track of a session, because %s", rule->untracked_reason);
    else if (rule->matches)
        buffer_format(why, "its timing has picked none of the %" PRIu64 " that matched",
                      rule->matches);
    else if (rule->http1_calls)
        buffer_format(why, "it needs HTTP/2, and the callers speak HTTP/1.1");
    else if (rule->offers && rule->config.fault.kind->needs_grpc && !rule->config.when.match.head)
        buffer_format(why, "it needs gRPC, and no call has been gRPC");
    else if (rule->offers)
        buffer_format(why, "none of the %" PRIu64 " calls has matched it", rule->offers);
    else if (rule->point == FAULT_AT_LOOKUP && !dependency->config.has_engine)
        buffer_format(why, "only callers that ask Squall's DNS server for %s meet it",
                      dependency->host);
    else if (rule->point != FAULT_AT_REQUEST)
        buffer_format(why, "nobody has opened a new connection");
    else if (census_state(&dependency->meter.census) == BREAKER_OPEN)
        buffer_format(why, "the breaker is open, so no call reaches it");
    else if (dependency->faults.live.next != &rule->node &&
             dependency->meter.latest_start_ns > rule->starts_ns)
        buffer_format(why, "an earlier fault takes the calls");
    else
        buffer_format(why, "no call has reached it; check that the callers use Squall's address");
}

static json_t *fault_view(const struct testbed *testbed, const struct dependency *dependency,
                          const struct rule *rule)
{
    json_t *view = view_of_fault(dependency, rule);
    if (rule->has_ended || rule_has_fired(rule))
        return view;
    struct buffer why = {0};
    if (dependency_is_shared(dependency))
        destinations_explain_idleness(testbed, rule, &why);
    else
        explain_idleness(dependency, rule, &why);
    json_object_set_new(view, "why_no_hits", result_text(buffer_slice(&why)));
    buffer_deinit(&why);
    return view;
}

/* Gives the dependency's own faults in `*faults`, and returns the numbers of those that its calls
 * meet, which for a destination are among the faults of "*". */
static json_t *faults_since(const struct testbed *testbed, const struct dependency *dependency,
                            int64_t since_ns, json_t **faults)
{
    const struct fault_set *set = dependency_fault_set(dependency);
    json_t *numbers = json_array();
    *faults = json_array();
    for (size_t i = set->rule_count, ended = 0; i-- > 0;) {
        const struct rule *rule = set->rules[i];
        if (rule->has_ended && (rule->ends_ns < since_ns || ended++ >= BAND_LIMIT))
            continue;
        if (!dependency->origin)
            json_array_insert_new(*faults, 0, fault_view(testbed, dependency, rule));
        else if (dependency_has_rule(dependency, rule))
            json_array_append_new(numbers, json_integer((json_int_t)rule->number));
    }
    return numbers;
}

static json_t *phases_since(const struct run_stats *run_stats, int64_t since_ns)
{
    json_t *phases = json_array();
    for (size_t i = run_stats->phase_count - LESSER(run_stats->phase_count, BAND_LIMIT);
         i < run_stats->phase_count; i++) {
        const struct window *phase = run_stats->phases[i];
        if (phase->end.ns >= since_ns)
            json_array_append_new(
                phases, json_pack("{so so so}", "name",
                                  result_text(slice_first(slice_of(phase->name), MARK_TEXT_LIMIT)),
                                  "start_ms", result_time(phase->start.ns), "end_ms",
                                  result_time(phase->end.ns)));
    }
    return phases;
}

static json_t *trouble_view(const struct trouble *trouble)
{
    return trouble->state ? json_pack("{ss so so}", "state", health_state_names[trouble->state],
                                      "since_ms", result_time(trouble->since_ns), "reason",
                                      result_text(slice_of(trouble->reason)))
                          : NULL;
}

static json_t *health_view(const struct health *health)
{
    return json_pack("{ss so* so* si so sf so? sI}", "state", health_state_names[health->state],
                     "real", trouble_view(&health->troubles[CAUSE_REAL]), "injected",
                     trouble_view(&health->troubles[CAUSE_INJECTED]), "client_error",
                     health->client_error, "active_ms",
                     result_time(health->active_ns ? health->active_ns : NEVER), "rate",
                     health->rate, "error_rate",
                     isnan(health->error_rate) ? NULL : json_real(health->error_rate), "hung",
                     (json_int_t)health->hung);
}

/* Decides which faults the page offers for it, and which charts it draws. */
static const char *kind_of(const struct dependency *dependency)
{
    const struct meter *meter = &dependency->meter;
    if (dependency_is_shared(dependency))
        return "shared";
    if (!dependency_takes_faults(dependency))
        return "app";
    bool is_grpc = dependency->config.url.scheme == SCHEME_GRPC ||
                   window_read(&meter->run_stats->whole, meter->config.index)->grpc_codes;
    return is_grpc ? "grpc" : protocol_name(dependency->config.protocol);
}

static json_t *dependency_view(struct admin *admin, size_t index, int64_t since_ns,
                               uint64_t first_sample)
{
    const struct testbed *testbed = admin->testbed;
    struct dependency *dependency = testbed->dependencies[index];
    json_t *open_periods =
        dependency->config.engine.breaker.enabled
            ? result_open_periods(&testbed->run_stats, index,
                                  census_state(&dependency->meter.census), since_ns)
            : NULL;
    json_t *faults, *shared = faults_since(testbed, dependency, since_ns, &faults);
    json_t *view = view_of_dependency(dependency);
    json_object_update_new(
        view, json_pack("{ss so so so so* so so}", "kind", kind_of(dependency), "health",
                        health_view(health_of_dependency(&admin->health, index)), "faults", faults,
                        "shared_faults", shared, "spells", open_periods, "routes",
                        dashboard_routes_of(&admin->routes, dependency), "samples",
                        history_since(&admin->history, index, first_sample)));
    return view;
}

/* The destinations that are no dependency, since every connection to them has failed. */
static json_t *unreached_views(const struct admin *admin)
{
    struct destinations *destinations = admin->testbed->destinations;
    const struct endpoint *endpoint;
    json_t *list = json_array();
    for (size_t i = 0; destinations && (endpoint = destinations_at(destinations, i)); i++) {
        const struct health *health = health_of_destination(&admin->health, i);
        if (!health || !health->active_ns)
            continue;
        json_t *shared = json_array();
        LIST_EACH (node, &destinations_all(destinations)->faults.live) {
            const struct rule *rule = CONTAINER_OF(node, struct rule, node);
            const struct host_pattern *hosts = rule->config.when.destinations;
            if (!hosts || host_pattern_matches_server(hosts, endpoint->host, &endpoint->address))
                json_array_append_new(shared, json_integer((json_int_t)rule->number));
        }
        json_array_append_new(list, json_pack("{so ss so s[] so}", "name",
                                              result_text(slice_of(endpoint->name)), "kind",
                                              "unreached", "health", health_view(health), "faults",
                                              "shared_faults", shared));
    }
    return list;
}

static size_t count_toxics(const struct proxies *proxies)
{
    size_t count = 0;
    LIST_EACH (node, &proxies->all) {
        const struct proxy *proxy = CONTAINER_OF(node, struct proxy, node);
        count += proxy->toxic_count + !proxy->listener;
    }
    return count;
}

json_t *frame_json(struct admin *admin, uint64_t first_sample, uint64_t first_entry)
{
    const struct testbed *testbed = admin->testbed;
    const struct runtime *runtime = &testbed->driver->runtime;
    int64_t since_ns = GREATER(runtime->now_ns - HISTORY_SECONDS * SECOND, 0);
    json_t *dependencies = json_array();
    for (size_t i = 0; i < testbed->dependency_count; i++)
        json_array_append_new(dependencies, dependency_view(admin, i, since_ns, first_sample));
    return json_pack(
        "{ss so sI so so* so so sI so so}", "version", SQUALL_VERSION, "now_ms",
        result_time(runtime->now_ns), "epoch_ms", (json_int_t)(runtime->epoch_ns / MILLISECOND),
        "drill", view_of_drill(admin), "report",
        admin->result ? json_sprintf("/dashboard/report?%s", report_key(admin).text) : NULL,
        "dependencies", dependencies, "unreached", unreached_views(admin), "toxics",
        (json_int_t)count_toxics(&admin->proxies), "phases",
        phases_since(&testbed->run_stats, since_ns), "events",
        event_log_since(&testbed->event_log, first_entry));
}
