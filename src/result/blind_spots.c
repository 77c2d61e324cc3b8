#include "result/blind_spots.h"

static const char *const UNGROUPED =
    "Squall does not group a database client's statements into calls";

static const char *const UNWATCHED =
    "Squall follows an outside caller's attempts only in a scenario, or after a reset";

const char barred_reason[] =
    "a connect, DNS or TLS fault was on, and the attempts that it stops are not seen";

bool dependency_was_barred(const struct dependency *dependency, int64_t start_ns, int64_t end_ns)
{
    const struct fault_set *faults = dependency_fault_set(dependency);
    for (size_t i = 0; i < faults->rule_count; i++) {
        const struct rule *rule = faults->rules[i];
        if (dependency_has_rule(dependency, rule) && rule_has_barred(rule) &&
            rule->starts_ns < end_ns && rule->ends_ns > start_ns)
            return true;
    }
    return faults->forgotten_barred_until_ns > GREATER(start_ns, 0);
}

bool dependency_misses_callers(const struct dependency *dependency,
                               const struct statistics *statistics)
{
    return dependency->meter.outside_requests && !dependency->config.has_engine &&
           dependency_was_barred(dependency, statistics->start_ns, statistics->end_ns);
}

/* NULL if nothing was seen. */
static const struct client_stats *client_stats_in(const struct dependency *dependency,
                                                  const struct window *phase)
{
    const struct meter *meter = &dependency->meter;
    return window_read(phase ? phase : &meter->run_stats->whole, meter->config.index)->client_stats;
}

static const char *why_no_timeouts(const struct dependency *dependency,
                                   const struct statistics *statistics)
{
    if (dependency->config.has_engine || !dependency->meter.outside_requests)
        return NULL;
    if (protocol_has_statements(dependency->config.protocol))
        return UNGROUPED;
    if (dependency_misses_callers(dependency, statistics))
        return barred_reason;
    const struct run_stats *run_stats = dependency->meter.run_stats;
    bool was_observed = run_stats->is_observing && statistics->start_ns >= run_stats->unobserved_ns;
    return dependency->config.protocol == PROTOCOL_TCP || was_observed ? NULL : UNWATCHED;
}

static const char *why_no_retries(const struct dependency *dependency,
                                  const struct statistics *statistics, const struct window *phase)
{
    const struct client_stats *client_stats = client_stats_in(dependency, phase);
    const char *why = why_no_timeouts(dependency, statistics);
    if (dependency->config.protocol == PROTOCOL_TCP)
        return "the bytes of a tcp:// connection do not show what is a retry";
    if (why || dependency->config.has_engine || !dependency->meter.outside_requests ||
        !client_stats)
        return why;
    return doubt_reasons[client_stats_doubt(client_stats)];
}

/* A write is told from its repeat where it enters, which may be a layer above. */
static const char *why_no_duplicates(const struct dependency *dependency,
                                     const struct window *phase)
{
    const struct testbed *testbed =
        CONTAINER_OF(dependency->meter.run_stats, struct testbed, run_stats);
    if (dependency->config.protocol == PROTOCOL_TCP)
        return "the bytes of a tcp:// connection do not show what is a repeat";
    if (protocol_has_statements(dependency->config.protocol))
        return UNGROUPED;
    if (dependency->meter.forwarded_keys.has_forgotten ||
        dependency->meter.forwarded_writes.has_forgotten)
        return "more writes passed than Squall remembers, so it may have missed a late repeat";
    for (size_t i = dependency->meter.config.index; i < testbed->dependency_count; i++) {
        const struct dependency *entry = testbed->dependencies[i];
        const struct client_stats *client_stats = client_stats_in(entry, phase);
        if (entry->meter.outside_requests && dependency_leads_to(entry, dependency) &&
            client_stats && client_stats->doubtful_writes && client_stats_doubt(client_stats))
            return doubt_reasons[client_stats_doubt(client_stats)];
    }
    return NULL;
}

static void mark(json_t *json, const char *name, const char *why)
{
    if (!why)
        return;
    if (!json_object_get(json, "unknown"))
        json_object_set_new(json, "unknown", json_object());
    json_object_set_new(json_object_get(json, "unknown"), name, json_string(why));
    json_object_set_new(json, name, json_null());
}

void blind_spots_mark(json_t *json, const struct dependency *dependency,
                      const struct statistics *statistics, const struct window *phase)
{
    const char *why = why_no_retries(dependency, statistics, phase);
    mark(json, "retries", why);
    mark(json, "amplification", why);
    mark(json, "timeouts", why_no_timeouts(dependency, statistics));
    if (statistics->tally.events[EVENT_FORWARDED])
        mark(json, "duplicates", why_no_duplicates(dependency, phase));
    static const char *const of_breaker[] = {"opens",        "replicas_opened",    "open_time",
                                             "time_to_open", "time_to_first_open", "time_to_close"};
    for (size_t i = 0; statistics->lacks_transitions && i < COUNT_OF(of_breaker); i++)
        mark(json, of_breaker[i], "the breaker's transitions of that time have been forgotten");
}
