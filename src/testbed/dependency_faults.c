#include "testbed/dependency_faults.h"

#include <stdlib.h>

#include "config/fault_config.h"
#include "stats/retention.h"
#include "testbed/dependency_tls.h"
#include "testbed/event_json.h"
#include "upstream/conn_pool.h"
#include "upstream/endpoint_switch.h"

static void limit_lifetime(struct rule_config *config)
{
    char *summary =
        xformat("%s,duration=%s", config->summary, duration_text(FAULT_LIFETIME_NS).text);
    free(config->summary);
    config->summary = summary;
    config->when.duration_ns = FAULT_LIFETIME_NS;
    config->has_imposed_end = true;
}

/* A scenario's report and a drill's export need every fault. A server's needs only the latest. */
static void make_room(struct dependency *dependency, struct error *error)
{
    struct fault_set *faults = &dependency->faults;
    bool is_server = dependency->meter.run_stats->is_server;
    if (is_server)
        fault_set_forget(faults, SERVER_ENDED_FAULTS);
    if (is_server && faults->rule_count == RULE_LIMIT)
        fault_set_forget(faults, 0);
    if (faults->rule_count == RULE_LIMIT)
        error_set(error, ERROR_INPUT,
                  is_server ? "a dependency may have at most %d faults at once; end some first"
                            : "a dependency may be given at most %d faults",
                  RULE_LIMIT);
}

/* The one that connect, DNS and TLS faults act on; or NULL. */
static struct listener *listener_at_faults(const struct dependency *dependency)
{
    return dependency->replicas ? dependency->fault_listener : dependency->listener;
}

static struct rule *start_rule(struct dependency *dependency, json_t *json, int64_t at_ns,
                               bool is_by_hand, struct error *error)
{
    struct rule_config config;
    if (!dependency_takes_faults(dependency))
        error_set(error, ERROR_INPUT, "%s is an app; faults belong to a dependency that it calls",
                  dependency->name);
    make_room(dependency, error);
    struct fault_target target = {
        dependency->config.has_engine,         dependency_faults_see_tls(&dependency->config),
        dependency->config.protocol,           dependency->is_simulated,
        dependency_endpoint_count(dependency), dependency_is_shared(dependency)};
    if (!rule_config_read(json, &target, &config, error))
        return NULL;
    if (config.fault.kind->point != FAULT_AT_REQUEST && !listener_at_faults(dependency) &&
        !target.is_shared) {
        error_set(error, ERROR_INPUT, "%s has no port of its own, so no caller could meet %s",
                  dependency->name, config.summary);
        rule_config_deinit(&config);
        return NULL;
    }
    config.is_by_hand = is_by_hand;
    if (!config.when.duration_ns && (is_by_hand || dependency->is_drilled))
        limit_lifetime(&config);
    if (dependency->is_drilled)
        json_array_append(dependency->rule_settings, json);
    struct rule *rule = fault_set_inject(&dependency->faults, &config, at_ns);
    if (event_log_is_heard(dependency->event_log))
        event_log_tell(dependency->event_log, at_ns, "fault", fault_json(dependency->name, rule),
                       "%s was given the fault %s%s", dependency->name, rule->config.summary,
                       is_by_hand ? ", by hand" : "");
    return rule;
}

static struct rule *inject(struct dependency *dependency, json_t *json, int64_t at_ns,
                           bool is_by_hand, struct error *error)
{
    const struct origin *origin = dependency->origin;
    if (!origin)
        return start_rule(dependency, json, at_ns, is_by_hand, error);
    json_t *narrowed = fault_narrow_to(json, origin->url.authority, error);
    struct rule *rule = start_rule(origin->fault_owner, narrowed, at_ns, is_by_hand, error);
    json_decref(narrowed);
    return rule;
}

struct rule *dependency_inject(struct dependency *dependency, json_t *rule, int64_t at_ns,
                               struct error *error)
{
    return inject(dependency, rule, at_ns, false, error);
}

struct rule *dependency_inject_by_hand(struct dependency *dependency, json_t *rule,
                                       struct error *error)
{
    return inject(dependency, rule, dependency->driver->runtime.now_ns, true, error);
}

size_t rule_stop_by_hand(struct rule *rule)
{
    if (rule->has_ended)
        return 0;
    rule->was_cut_short = true;
    rule_stop(rule, task_now(&rule->task));
    return 1;
}

size_t dependency_heal_by_hand(struct dependency *dependency)
{
    size_t count = 0;
    LIST_EACH (node, &dependency->faults.live)
        count += rule_stop_by_hand(CONTAINER_OF(node, struct rule, node));
    return count;
}

static void tell_end(struct dependency *dependency, const struct rule *rule)
{
    if (!event_log_is_heard(dependency->event_log))
        return;
    event_log_tell(dependency->event_log, rule->ends_ns, "fault_end",
                   fault_json(dependency->name, rule), "%s was rid of the fault %s%s",
                   dependency->name, rule->config.summary,
                   rule_has_expired(rule) ? ", which expired" : "");
}

/* `endpoints` is as in a rule. */
static void retire_connections(struct dependency *dependency, const bool *endpoints)
{
    for (uint32_t i = 0; i < dependency_engine_count(dependency); i++)
        for (uint32_t j = 1; j <= dependency->config.engine.balancer.endpoints; j++)
            if (!endpoints || endpoints[j])
                conn_pool_retire_connections(endpoint_switch_at(dependency->replicas[i].client, j));
}

/* A fault of lookups or dials would never be met by a caller with a warm pool. */
static void drop_connections(struct dependency *dependency, struct listener *listener,
                             const struct rule *rule)
{
    if (!dependency->replicas)
        conn_pool_retire_connections(dependency->entry_pool);
    retire_connections(dependency, rule->config.when.endpoints);
    /* The endpoints share one listener. */
    if (rule->config.when.endpoints)
        return;
    enum disconnect how = rule->config.fault.disconnect;
    dependency->attempt_tracker.resets += how == DISCONNECT_RESET;
    listener->disconnect(listener, how);
}

void dependency_note_connects(struct dependency *dependency)
{
    struct listener *listener = dependency->listener;
    if (listener && listener->look)
        listener->look(listener);
    for (enum listener_mode mode = 0; listener && mode < LISTENER_MODE_COUNT; mode++) {
        if (!listener->was_met[mode])
            continue;
        struct rule *rule =
            fault_set_find(&dependency->faults, dependency->faults.mode_rules[mode]);
        if (rule)
            rule->was_met = true;
        listener->was_met[mode] = false;
    }
}

static bool has_tls_fault(const struct dependency *dependency)
{
    LIST_EACH (node, &dependency->faults.live) {
        const struct rule *rule = CONTAINER_OF(node, struct rule, node);
        if (rule->is_on && rule->point == FAULT_AT_HANDSHAKE)
            return true;
    }
    return false;
}

static void set_listener_mode(struct dependency *dependency, struct listener *listener)
{
    const struct rule *rule = fault_set_listener_rule(&dependency->faults);
    enum listener_mode mode = rule ? rule->config.fault.kind->listener_mode : LISTENER_ACCEPT;
    dependency_note_connects(dependency);
    dependency->faults.mode_rules[mode] = rule ? rule->number : 0;
    listener->has_tls_fault = has_tls_fault(dependency);
    listener->set_mode(listener, mode);
}

void dependency_limit_streams(struct dependency *dependency)
{
    struct listener *listener = dependency->listener;
    struct dependency *owner = dependency->origin ? dependency->origin->fault_owner : dependency;
    if (!listener || !listener->limit_streams || dependency->replicas || owner->is_dry)
        return;
    struct rule *lowest = NULL;
    LIST_EACH (node, &owner->faults.live) {
        struct rule *rule = CONTAINER_OF(node, struct rule, node);
        if (rule->config.fault.kind == &fault_max_streams && rule->is_on &&
            dependency_has_rule(dependency, rule) &&
            (!lowest || rule->config.fault.limit < lowest->config.fault.limit))
            lowest = rule;
    }
    /* A caller that is allowed no stream sends nothing that could count as a hit. */
    uint32_t limit = lowest ? (uint32_t)lowest->config.fault.limit : UINT32_MAX;
    listener->limit_streams(listener, limit, limit ? NULL : &lowest->was_met);
}

void dependency_on_rule_change(void *context, const struct rule *rule, bool was_on)
{
    struct dependency *dependency = context;
    struct listener *listener = listener_at_faults(dependency);
    if (listener && !dependency->is_dry) {
        set_listener_mode(dependency, listener);
        if (rule->config.fault.kind == &fault_max_streams)
            dependency_limit_streams(dependency);
        if (rule->is_on && !was_on && rule->config.fault.disconnect != DISCONNECT_NONE)
            drop_connections(dependency, listener, rule);
    }
    /* Last, so that whoever reads of it finds the port open. */
    if (rule->has_ended)
        tell_end(dependency, rule);
}

void dependency_on_goaway(void *context, const struct rule *rule)
{
    struct dependency *dependency = context;
    if (!dependency->replicas && dependency->entry_pool)
        conn_pool_retire_connections(dependency->entry_pool);
    retire_connections(dependency, rule->config.when.endpoints);
}

char *dependency_scheme_hint(const struct dependency *dependency)
{
    const char *authority = dependency->config.url.authority;
    return dependency->carried_http2
               ? xformat(
                     "a caller of %s speaks HTTP/2, and tcp:// cannot see its requests or their "
                     "errors; make the upstream h2c://%s, or for gRPC grpc://%s",
                     dependency->name, authority, authority)
               : NULL;
}

void dependency_on_http2_preface(void *context)
{
    struct dependency *dependency = context;
    if (dependency->carried_http2)
        return;
    dependency->carried_http2 = true;
    char *hint = dependency_scheme_hint(dependency);
    event_log_tell(dependency->event_log, dependency->driver->runtime.now_ns, "trouble", NULL, "%s",
                   hint);
    free(hint);
}

void dependency_on_unknown_body(void *context, const struct rule *rule)
{
    struct dependency *dependency = context;
    event_log_tell(dependency->event_log, task_now(&rule->task), "trouble", NULL,
                   "the fault %s on %s let a request pass untested: match.body cannot read a body "
                   "that is over 1 MiB, is compressed, or pauses for 1s",
                   rule->config.summary, dependency->name);
}
