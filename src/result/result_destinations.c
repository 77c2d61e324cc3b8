#include "result/result_destinations.h"

#include <inttypes.h>
#include <stdlib.h>

#include "testbed/intercept/destinations.h"
#include "testbed/intercept/proxy_variables.h"
#include "json/json_value.h"

/* The destinations that one sentence names. */
#define NAMED_LIMIT 3

static const char *const mishap_names[] = {"unreachable", "injected", "forbidden", "ca_rejected",
                                           "bypassed"};

PRINTF_LIKE(2, 3)
static void say(json_t *list, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = xvformat(format, arguments);
    va_end(arguments);
    json_array_append_new(list, result_text(slice_of(text)));
    free(text);
}

static const struct tally *tally_of(const struct carrier *carrier)
{
    const struct meter *meter = &carrier->dependency->meter;
    return window_read(&meter->run_stats->whole, meter->config.index);
}

static json_t *row_json(enum carriage carriage, const struct carrier *carrier,
                        const struct route_count *route)
{
    return json_pack("{so ss so? sI sI sI}", "dependency",
                     result_text(slice_of(carrier->dependency->name)), "protocol",
                     carriage_names[carriage], "route",
                     route->name ? result_text(slice_of(route->name)) : NULL, "calls",
                     (json_int_t)route->requests, "failed", (json_int_t)route->failed, "injected",
                     (json_int_t)route->injected);
}

/* Raw connections have no routes, so they are one row with none. */
static json_t *routes_json(const struct endpoint *endpoint)
{
    json_t *rows = json_array();
    for (enum carriage carriage = 0; carriage < CARRIAGE_COUNT; carriage++) {
        const struct carrier *carrier = endpoint->carriers[carriage];
        if (!carrier)
            continue;
        for (size_t i = 0; i < carrier->routes.count; i++)
            json_array_append_new(rows, row_json(carriage, carrier, carrier->routes.routes[i]));
        const struct tally *tally = tally_of(carrier);
        struct route_count all = {.requests = tally->started,
                                  .failed = tally->outcomes[OUTCOME_FAILED],
                                  .injected = tally->events[EVENT_INJECTED]};
        if (carriage >= CARRY_TCP)
            json_array_append_new(rows, row_json(carriage, carrier, &all));
    }
    return rows;
}

static json_t *endpoint_json(const struct endpoint *endpoint)
{
    json_t *stopped = json_array();
    for (enum mishap_kind kind = 0; kind < MISHAP_KINDS; kind++) {
        const struct mishap *mishap = endpoint_mishap(endpoint, kind);
        if (mishap->count)
            json_array_append_new(stopped, json_pack("{ss sI so}", "kind", mishap_names[kind],
                                                     "count", (json_int_t)mishap->count, "reason",
                                                     result_text(slice_of(mishap->reason))));
    }
    return json_pack("{so sb sI so so}", "name", result_text(slice_of(endpoint->name)), "passed",
                     endpoint->is_passed, "connections", (json_int_t)endpoint->connections,
                     "routes", routes_json(endpoint), "not_carried", stopped);
}

json_t *result_destinations(const struct testbed *testbed)
{
    json_t *list = json_array();
    const struct endpoint *endpoint;
    for (size_t at = 0; (endpoint = destinations_at(testbed->destinations, at)); at++)
        json_array_append_new(list, endpoint_json(endpoint));
    return list;
}

static bool has_failed_tls(const struct endpoint *endpoint)
{
    for (enum carriage carriage = 0; carriage < CARRIAGE_COUNT; carriage++)
        if (endpoint->carriers[carriage] &&
            tally_of(endpoint->carriers[carriage])->events[EVENT_FAILURE + FAILURE_TLS])
            return true;
    return false;
}

const char *proxy_variable_of(const struct endpoint *endpoint)
{
    for (const char *const *name = NAMES("https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY",
                                         "all_proxy", "ALL_PROXY");
         *name; name++) {
        const char *value = getenv(*name);
        if (!value)
            continue;
        const char *start = strrchr(value, '@')    ? strrchr(value, '@') + 1
                            : strstr(value, "://") ? strstr(value, "://") + strlen("://")
                                                   : value;
        struct host_pattern proxy;
        if (host_pattern_parse((struct slice){start, strcspn(start, "/")}, &proxy) &&
            host_pattern_matches_server(&proxy, endpoint->host, &endpoint->address))
            return *name;
    }
    return NULL;
}

/* Calls that go through a proxy are hidden in its connections. That matters once there is a fault.
 */
static void add_proxies(const struct testbed *testbed, bool has_faults, json_t *list)
{
    const struct endpoint *endpoint;
    if (has_faults != (destinations_all(testbed->destinations)->faults.injected > 0))
        return;
    for (size_t at = 0; (endpoint = destinations_at(testbed->destinations, at)); at++) {
        bool is_raw = endpoint->carriers[CARRY_TCP] || endpoint->carriers[CARRY_TLS];
        if (is_raw && !endpoint->is_passed && proxy_variable_of(endpoint))
            say(list,
                "the program sent calls through the proxy in %s, where Squall cannot see their "
                "hosts. Unset that variable, list the hosts in no_proxy, or give --pass %s",
                proxy_variable_of(endpoint), endpoint->name);
    }
}

/* The real server might have taken them, and they met no fault. */
static void add_bad_requests(const struct endpoint *endpoint, json_t *doubts)
{
    for (enum carriage carriage = 0; carriage < CARRIAGE_COUNT; carriage++) {
        const struct carrier *carrier = endpoint->carriers[carriage];
        const struct listener *listener = carrier ? carrier->dependency->listener : NULL;
        if (listener && listener->bad_requests.count)
            say(doubts,
                "Squall could not read a request to %s (%s), and refused it in the server's "
                "place. To let such requests through, give --pass %s",
                endpoint->name, listener->bad_requests.problem, endpoint->name);
    }
}

void destinations_add_doubts(const struct testbed *testbed, json_t *doubts)
{
    const struct endpoint *endpoint;
    for (size_t at = 0; (endpoint = destinations_at(testbed->destinations, at)); at++) {
        const struct mishap *rejected = endpoint_mishap(endpoint, MISHAP_CA_REJECTED);
        const struct mishap *bypassed = &endpoint->mishaps[MISHAP_BYPASSED];
        if (rejected->count)
            say(doubts,
                "the program rejected Squall's certificate for %s (%s). If it pins a certificate "
                "or names its own CA file, have it trust the file in $SSL_CERT_FILE, or leave the "
                "host's TLS closed with --pass %s",
                endpoint->name, rejected->reason, endpoint->name);
        if (has_failed_tls(endpoint))
            say(doubts,
                "Squall's own TLS handshake with %s failed, so the program's calls were reset. If "
                "the server has a private CA, give --ca FILE; if it wants a client certificate, "
                "give --pass %s",
                endpoint->name, endpoint->name);
        add_bad_requests(endpoint, doubts);
        if (bypassed->count)
            say(doubts, "a connection to %s went around Squall and met no fault: %s",
                endpoint->name, bypassed->reason);
    }
    add_proxies(testbed, true, doubts);
    const struct mishap *bypassed = destinations_bypasses(testbed->destinations);
    if (bypassed->count)
        say(doubts, "a connection went around Squall and met no fault: %s", bypassed->reason);
}

static bool is_chosen(const struct rule *rule, const struct endpoint *endpoint)
{
    const struct host_pattern *destinations = rule->config.when.destinations;
    return !destinations ||
           host_pattern_matches_server(destinations, endpoint->host, &endpoint->address);
}

/* A rule that needs a request, or an opened handshake, never meets raw bytes. */
static bool is_out_of_reach(const struct rule *rule, const struct endpoint *endpoint)
{
    bool needs_http = rule->point >= FAULT_AT_LOGIN && !rule->toxic.kind;
    return is_chosen(rule, endpoint) &&
           (needs_http ? endpoint->carriers[CARRY_TCP] || endpoint->carriers[CARRY_TLS]
                       : rule->point == FAULT_AT_HANDSHAKE && endpoint->is_passed);
}

/* Returns how many there are. */
static size_t name_those_out_of_reach(const struct testbed *testbed, const struct rule *rule,
                                      struct buffer *names)
{
    size_t count = 0;
    const struct endpoint *endpoint;
    for (size_t at = 0; (endpoint = destinations_at(testbed->destinations, at)); at++)
        if (is_out_of_reach(rule, endpoint) && count++ < NAMED_LIMIT)
            buffer_format(names, "%s%s", names->length ? ", " : "", endpoint->name);
    if (count > NAMED_LIMIT)
        buffer_format(names, " and %zu more", count - NAMED_LIMIT);
    return count;
}

static bool follows_a_hit(const struct rule *rule)
{
    for (size_t i = 0; rule->set->rules[i] != rule; i++) {
        const struct rule *earlier = rule->set->rules[i];
        if (earlier->hits && earlier->point == rule->point && earlier->ends_ns > rule->starts_ns)
            return true;
    }
    return false;
}

void destinations_explain_idleness(const struct testbed *testbed, const struct rule *rule,
                                   struct buffer *why)
{
    struct buffer raw = {0};
    bool has_called = false, has_connected = false;
    const struct endpoint *endpoint;
    for (size_t at = 0; (endpoint = destinations_at(testbed->destinations, at)); at++) {
        has_called |= is_chosen(rule, endpoint);
        has_connected |= is_chosen(rule, endpoint) && endpoint->connections;
    }
    if (rule->starts_ns > LESSER(rule->ends_ns, testbed->driver->runtime.now_ns))
        buffer_format(why, "it was not yet due");
    else if (rule->matches)
        buffer_format(why, "its timing picked none of the %" PRIu64 " that matched", rule->matches);
    else if (rule->http1_calls)
        buffer_format(why, "it needs HTTP/2, and the program spoke HTTP/1.1");
    else if (!has_called)
        buffer_format(why, "the program called no %shost",
                      rule->config.when.destinations ? "such " : "");
    else if (name_those_out_of_reach(testbed, rule, &raw))
        buffer_format(why, "%s carried raw bytes, which it cannot reach%s", raw.data,
                      rule->point != FAULT_AT_HANDSHAKE && rule_fits(rule, PROTOCOL_POSTGRES)
                          ? " (a PostgreSQL session under TLS is raw; set sslmode=disable)"
                          : "");
    else if (rule->point == FAULT_AT_LOOKUP)
        buffer_format(why, "the program asked DNS for no %sname while it was on",
                      rule->config.when.destinations ? "such " : "");
    else if (rule->point == FAULT_AT_REQUEST && !has_connected)
        buffer_format(why, "each connection failed before it carried a request");
    else
        buffer_format(why, "no %s matched it while it was on%s",
                      rule->point == FAULT_AT_HANDSHAKE ? "TLS handshake"
                      : rule->point == FAULT_AT_LOGIN   ? "login"
                      : rule->point == FAULT_AT_DIAL    ? "new connection"
                                                        : "request",
                      follows_a_hit(rule) ? ", or an earlier fault took those that did" : "");
    buffer_deinit(&raw);
}

void destinations_add_idle_faults(const struct testbed *testbed, json_t *failures)
{
    const struct fault_set *set = &destinations_all(testbed->destinations)->faults;
    for (size_t i = 0; i < set->rule_count; i++) {
        const struct rule *rule = set->rules[i];
        struct buffer why = {0};
        if (rule->unknown_bodies) {
            say(failures,
                "the fault %s let %" PRIu64 " request(s) pass untested: match.body cannot read a "
                "body that is over 1 MiB, is compressed, or pauses for 1s",
                rule->config.summary, rule->unknown_bodies);
        } else if (rule->untracked_reason) {
            say(failures,
                "the fault %s could not reach a session that Squall had lost track of, because %s",
                rule->config.summary, rule->untracked_reason);
        } else if (!rule_has_fired(rule) && !rule->config.when.is_optional) {
            destinations_explain_idleness(testbed, rule, &why);
            say(failures, "the fault %s never fired: %s. If that is fine, add \"optional\" to it",
                rule->config.summary, why.data);
        }
        buffer_deinit(&why);
    }
    if (set->forgotten_unfired)
        say(failures, "%" PRIu64 " earlier fault(s) never fired, and are no longer listed",
            set->forgotten_unfired);
}

void destinations_add_warnings(const struct testbed *testbed, json_t *warnings)
{
    if (destinations_fallback_cause(testbed->destinations))
        say(warnings,
            "Squall used proxy variables, so it saw no call of " PROXY_VARIABLES_MISS ". Why: %s",
            destinations_fallback_cause(testbed->destinations));
    const struct endpoint *endpoint;
    for (size_t at = 0; (endpoint = destinations_at(testbed->destinations, at)); at++)
        if (endpoint->mishaps[MISHAP_FORBIDDEN].count)
            say(warnings, "Squall refused the connections to %s: %s", endpoint->name,
                endpoint->mishaps[MISHAP_FORBIDDEN].reason);
    add_proxies(testbed, false, warnings);
    if (destinations_unlisted(testbed->destinations))
        say(warnings,
            "after %d destinations, %" PRIu64 " connection(s) to new loopback ports went straight "
            "there, and are not listed",
            DESTINATION_SOFT_LIMIT, destinations_unlisted(testbed->destinations));
    const struct fault_set *set = &destinations_all(testbed->destinations)->faults;
    for (size_t i = 0; i < set->rule_count; i++) {
        const struct rule *rule = set->rules[i];
        struct buffer raw = {0};
        /* A test suite's many faults would each say the same of its database. */
        if (rule_has_fired(rule) && (!rule->config.is_by_hand || rule->config.when.destinations) &&
            name_those_out_of_reach(testbed, rule, &raw))
            say(warnings, "the fault %s could not reach %s, which carried raw bytes",
                rule->config.summary, raw.data);
        buffer_deinit(&raw);
    }
}
