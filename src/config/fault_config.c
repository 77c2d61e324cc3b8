#include "config/fault_config.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/text/suggest.h"
#include "config/grpc_config.h"
#include "config/message_config.h"
#include "config/redis_config.h"
#include "config/sql_config.h"

#define COUNT_LIMIT 1000000000
#define NTH_LIMIT 1000
#define HIGHEST_STREAM_LIMIT 1023 /* A listener's own is 1,024. */
#define SLOW_LOOKUP_NS (2 * SECOND)

static void read_status_fault(const struct setting *options, struct fault *fault)
{
    struct setting code = setting_at(options, "code");
    setting_require(code, "503");
    fault->response = read_response(options, read_status(code, 503), NO_SLICE,
                                    setting_duration(setting_at(options, "retry_after"), -1));
}

static void read_grpc(const struct setting *options, struct fault *fault)
{
    fault->response.head = read_grpc_error(options);
    fault->limit = setting_integer(setting_at(options, "after_messages"), -1, 0, COUNT_LIMIT);
}

static void read_rate_limit(const struct setting *options, struct fault *fault)
{
    setting_require(setting_at(options, "limit"), "100");
    fault->limit = setting_integer(setting_at(options, "limit"), 1, 1, COUNT_LIMIT);
    fault->per_ns = setting_span(setting_at(options, "per"), SECOND);
}

static void read_latency(const struct setting *options, struct fault *fault)
{
    setting_require(setting_at(options, "delay"), "\"200ms\"");
    fault->delay = setting_delay(setting_at(options, "delay"), 0);
    fault->direction = setting_choice(setting_at(options, "direction"),
                                      NAMES("request", "response", "both"), FAULT_ON_REQUEST);
}

static void read_reset(const struct setting *options, struct fault *fault)
{
    struct setting bytes = setting_at(options, "bytes");
    fault->bytes = setting_size(bytes, -1);
    fault->reset_at =
        setting_choice(setting_at(options, "at"), NAMES("request", "response", "body"),
                       bytes.json ? RESET_AT_BODY : RESET_AT_REQUEST);
    if (bytes.json && fault->reset_at != RESET_AT_BODY)
        setting_fail(bytes, "it applies only with at = \"body\"");
}

static void read_reset_stream(const struct setting *options, struct fault *fault)
{
    struct setting code = setting_at(options, "code");
    setting_require(code, "\"REFUSED_STREAM\"");
    fault->http2_error = setting_choice(code, http2_error_names, HTTP2_INTERNAL_ERROR);
    read_reset(options, fault);
    if (fault->http2_error == HTTP2_REFUSED_STREAM && fault->reset_at != RESET_AT_REQUEST)
        setting_fail(code, "REFUSED_STREAM promises that the upstream never saw the request, so it "
                           "takes no at or bytes");
}

static void read_goaway(const struct setting *options, struct fault *fault)
{
    struct setting code = setting_at(options, "code");
    fault->is_abrupt = setting_choice(setting_at(options, "kind"), NAMES("graceful", "abrupt"), 0);
    fault->http2_error = setting_choice(code, http2_error_names, HTTP2_INTERNAL_ERROR);
    if (code.json && !fault->is_abrupt)
        setting_fail(code, "a graceful GOAWAY has no error; it goes with \"abrupt\"");
}

static void read_max_streams(const struct setting *options, struct fault *fault)
{
    setting_require(setting_at(options, "limit"), "2");
    fault->limit = setting_integer(setting_at(options, "limit"), 1, 0, HIGHEST_STREAM_LIMIT);
}

static void read_hang(const struct setting *options, struct fault *fault)
{
    fault->reset_at = setting_choice(setting_at(options, "at"),
                                     NAMES("request", "response", "body"), RESET_AT_REQUEST);
}

static void read_dns(const struct setting *options, struct fault *fault)
{
    struct setting kind = setting_at(options, "kind");
    setting_require(kind, "\"servfail\"");
    fault->dns_result = setting_choice(
        kind, NAMES("nxdomain", "servfail", "refused", "timeout", "empty", "slow"), DNS_NXDOMAIN);
    fault->delay = setting_delay(setting_at(options, "delay"),
                                 fault->dns_result == DNS_ADDRESS ? SLOW_LOOKUP_NS : 0);
    if (setting_flag(setting_at(options, "keep_connections"), false))
        fault->disconnect = DISCONNECT_NONE;
}

static void read_tls(const struct setting *options, struct fault *fault)
{
    struct setting kind = setting_at(options, "kind");
    setting_require(kind, "\"expired\"");
    fault->certificate = setting_choice(kind, NAMES("expired", "wrong_host", "untrusted", "stall"),
                                        CERTIFICATE_EXPIRED);
}

static void read_truncate(const struct setting *options, struct fault *fault)
{
    setting_require(setting_at(options, "size"), "\"1KiB\"");
    fault->bytes = setting_size(setting_at(options, "size"), 0);
}

static void read_bandwidth(const struct setting *options, struct fault *fault)
{
    struct setting rate = setting_at(options, "size_per_second");
    setting_require(rate, "\"100KB\"");
    fault->bytes = setting_size(rate, 1);
    if (fault->bytes == 0)
        setting_fail(rate, "it must be above zero; fault.hang() sends nothing at all");
    fault->is_shared = setting_flag(setting_at(options, "shared"), false);
}

static const struct fault_row {
    const char *name;
    const struct fault_kind *kind;
    const char *options[5]; /* The first is what `name=value` sets in a spec. */
    void (*read)(const struct setting *options, struct fault *fault);
    bool has_argument; /* In Lua, the first option is an argument of its own. */
    enum disconnect disconnect;
} rows[] = {
    {"status",
     &fault_status,
     {"code", "retry_after", "headers", "body"},
     read_status_fault,
     true,
     0},
    {"rate_limit", &fault_rate_limit, {"limit", "per"}, read_rate_limit, false, 0},
    {"latency", &fault_latency, {"delay", "direction"}, read_latency, true, 0},
    {"reset", &fault_reset, {"at", "bytes"}, read_reset, false, 0},
    {"dns", &fault_dns, {"kind", "delay", "keep_connections"}, read_dns, true, DISCONNECT_GENTLY},
    {"hang", &fault_hang, {"at"}, read_hang, false, 0},
    {"refuse", &fault_refuse, {NULL}, NULL, false, DISCONNECT_RESET},
    {"connect_timeout", &fault_connect_timeout, {NULL}, NULL, false, DISCONNECT_GENTLY},
    {"truncate", &fault_truncate, {"size"}, read_truncate, true, 0},
    {"corrupt", &fault_corrupt, {NULL}, NULL, false, 0},
    {"bandwidth", &fault_bandwidth, {"size_per_second", "shared"}, read_bandwidth, true, 0},
    {"grpc", &fault_grpc, {"code", "message", "pushback", "after_messages"}, read_grpc, true, 0},
    {"reset_stream", &fault_reset_stream, {"code", "at", "bytes"}, read_reset_stream, true, 0},
    {"goaway", &fault_goaway, {"kind", "code"}, read_goaway, true, 0},
    {"max_streams", &fault_max_streams, {"limit"}, read_max_streams, true, 0},
    {"tls", &fault_tls, {"kind"}, read_tls, true, DISCONNECT_GENTLY},
    {"sql", &fault_statement_error, {"code", "message"}, read_sql_fault, true, 0},
    {"redis", &fault_statement_error, {"code", "message"}, read_redis_fault, true, 0},
};

static const char *const when_keys[] = {"chance",   "first",    "every", "nth",   "after",
                                        "duration", "burst",    "ramp",  "match", "name",
                                        "optional", "endpoint", NULL};

struct kind_names {
    const char *names[COUNT_OF(rows) + 1];
};

static struct kind_names kind_names(void)
{
    struct kind_names kinds = {0};
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        kinds.names[i] = rows[i].name;
    return kinds;
}

static int compare_numbers(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static void read_nth(struct setting nth, struct fault_when *when)
{
    if (!nth.json)
        return;
    bool is_list = json_is_array(nth.json) || json_is_object(nth.json);
    size_t count = is_list ? setting_list(nth) : 1;
    if (!count || count > NTH_LIMIT) {
        setting_fail(nth, "it takes a number, or a list of 1 to %d numbers", NTH_LIMIT);
        return;
    }
    if (when->first || when->every)
        setting_fail(nth, "it names the attempts itself, so it cannot go with first or every");
    when->nth = xcalloc(count, sizeof(*when->nth));
    when->nth_count = count;
    for (size_t i = 0; i < count; i++)
        when->nth[i] =
            (uint64_t)setting_integer(is_list ? setting_item(&nth, i) : nth, 1, 1, COUNT_LIMIT);
    qsort(when->nth, count, sizeof(*when->nth), compare_numbers);
    for (size_t i = 1; i < count; i++)
        if (when->nth[i] == when->nth[i - 1])
            setting_fail(nth, "%" PRIu64 " is listed twice", when->nth[i]);
}

static void read_endpoints(struct setting endpoint, const struct fault_row *row,
                           const struct fault_target *target, struct fault_when *when)
{
    if (!endpoint.json)
        return;
    bool is_list = json_is_array(endpoint.json) || json_is_object(endpoint.json);
    size_t count = is_list ? setting_list(endpoint) : 1;
    if (!target->endpoints)
        setting_fail(endpoint, "the dependency has just one; give it endpoints = N");
    if (!count)
        setting_fail(endpoint, "it takes a number, or a list of them");
    if (row->kind->point != FAULT_AT_REQUEST && !target->has_engine)
        setting_fail(endpoint,
                     "a %s fault strikes before an endpoint is picked, unless the "
                     "dependency has resilience",
                     row->name);
    when->endpoints = xcalloc(GREATER(target->endpoints, 1) + 1, sizeof(bool));
    for (size_t i = 0; i < count; i++)
        when->endpoints[setting_integer(is_list ? setting_item(&endpoint, i) : endpoint, 1, 1,
                                        target->endpoints)] = true;
}

static struct fault_when read_when(const struct setting *table)
{
    struct fault_when when = {.chance = setting_share(setting_at(table, "chance"), 1)};
    when.first = setting_integer(setting_at(table, "first"), 0, 1, COUNT_LIMIT);
    when.every = setting_integer(setting_at(table, "every"), 0, 1, COUNT_LIMIT);
    read_nth(setting_at(table, "nth"), &when);
    when.after_ns = setting_duration(setting_at(table, "after"), 0);
    when.duration_ns = setting_span(setting_at(table, "duration"), 0);
    when.ramp_ns = setting_duration(setting_at(table, "ramp"), 0);
    when.match = read_fault_match(setting_at(table, "match"));
    when.is_optional = setting_flag(setting_at(table, "optional"), false);
    struct setting burst = setting_at(table, "burst");
    if (setting_table(burst, NAMES("on", "off"))) {
        when.burst_on_ns = setting_span(setting_at(&burst, "on"), 0);
        when.burst_off_ns = setting_span(setting_at(&burst, "off"), 0);
        if (when.burst_on_ns < MILLISECOND || when.burst_off_ns < MILLISECOND)
            setting_fail(burst, "it needs both \"on\" and \"off\", each of 1ms or more");
    }
    return when;
}

/* Among destinations `match.host` is no test of a request, so that faults of any kind can take it.
 */
static void take_destinations(const struct setting *table, struct fault_when *when)
{
    when->destinations = when->match.host;
    when->match.host = NULL;
    if (json_object_size(setting_at(table, "match").json) == (when->destinations != NULL))
        request_match_deinit(&when->match);
}

static void refuse_unseen(const struct setting *when, const struct fault_row *row,
                          const struct request_match *match, const struct fault_target *target)
{
    if (row->kind->point != FAULT_AT_REQUEST && match->head)
        setting_fail(setting_at(when, "match"),
                     "a %s fault strikes before there is a request to match%s", row->name,
                     target->is_shared ? ", so it takes only match.host" : "");
    if (row->kind->point != FAULT_AT_DIAL || target->has_engine || target->is_shared)
        return;
    for (const char *const *key = NAMES("chance", "first", "every", "nth", "ramp"); *key; key++)
        if (setting_at(when, *key).json)
            setting_fail(setting_at(when, *key),
                         "without resilience Squall never sees the attempts that %s turns away, so "
                         "it takes only after, duration, burst and name",
                         row->name);
}

static void refuse_picking(const struct setting *when, const struct request_match *match)
{
    const char *why = "max_streams is a setting of whole connections, so it takes only after, "
                      "duration, burst and name";
    if (match->head)
        setting_fail(setting_at(when, "match"), "%s", why);
    for (const char *const *key = NAMES("chance", "first", "every", "nth", "ramp"); *key; key++)
        if (setting_at(when, *key).json)
            setting_fail(setting_at(when, *key), "%s", why);
}

static void refuse_for_statements(const struct setting *when, const struct rule_config *config,
                                  const struct fault_target *target)
{
    static const char *const keys[] = {
        [PROTOCOL_POSTGRES] = "statement", [PROTOCOL_REDIS] = "command"};
    const struct head *wanted = config->when.match.head, *response = config->fault.response.head;
    enum protocol own = response ? response->protocol : PROTOCOL_HTTP;
    enum protocol protocol = !target->is_shared ? target->protocol
                             : wanted           ? wanted->protocol
                                                : own;
    if (own != PROTOCOL_HTTP && own != protocol && target->is_shared)
        error_set(when->error, ERROR_INPUT, "%s is a fault of %s://, so it takes match.%s",
                  config->kind_name, protocol_name(own), keys[own]);
    else if (own != PROTOCOL_HTTP && own != protocol)
        error_set(when->error, ERROR_INPUT,
                  "%s is a fault of %s://, so write the upstream as %s://HOST:PORT",
                  config->kind_name, protocol_name(own), protocol_name(own));
    if (protocol_has_statements(protocol) && !fault_fits(&config->fault, protocol))
        error_set(when->error, ERROR_INPUT,
                  "%s is a fault of HTTP; %s:// takes %s, latency, hang, reset, truncate, "
                  "bandwidth, refuse, connect_timeout, dns and tls",
                  config->kind_name, protocol_name(protocol),
                  protocol == PROTOCOL_POSTGRES ? "sql" : "redis");
    if (wanted && protocol_has_statements(protocol) &&
        (wanted->protocol != protocol || config->when.match.host))
        setting_fail(setting_at(when, "match"), "on %s:// it takes only %s",
                     protocol_name(protocol), keys[protocol]);
    else if (wanted && wanted->protocol != protocol && head_is_statement(wanted))
        setting_fail(setting_at(when, "match"), "%s needs a %s:// upstream", keys[wanted->protocol],
                     protocol_name(wanted->protocol));
    if (wanted && config->fault.kind == &fault_login_error)
        setting_fail(setting_at(when, "match"),
                     "a server gives that error at login, before there is a statement to match");
}

static void refuse_unfit(const struct setting *when, const struct fault_row *row,
                         const struct fault *fault, const struct fault_target *target)
{
    enum fault_point point = row->kind->point;
    if (target->protocol == PROTOCOL_TCP && row->kind == &fault_hang &&
        fault->reset_at != RESET_AT_REQUEST)
        error_set(when->error, ERROR_INPUT, "on tcp:// a hang drops all bytes, so it takes no at");
    if (target->protocol == PROTOCOL_TCP && point >= FAULT_AT_HANDSHAKE &&
        !fault_as_toxic(fault, &(struct toxic){0}))
        error_set(when->error, ERROR_INPUT,
                  "%s is a fault of HTTP; tcp:// takes latency, bandwidth, reset, truncate, hang, "
                  "refuse, connect_timeout and dns",
                  row->name);
    if (target->protocol == PROTOCOL_TCP && setting_at(when, "match").json)
        setting_fail(setting_at(when, "match"), "on tcp:// there is no request to match");
    if (point == FAULT_AT_HANDSHAKE && target->is_simulated)
        error_set(when->error, ERROR_INPUT, "a tls fault cannot be simulated; use squall run");
    if (point == FAULT_AT_HANDSHAKE && !target->has_tls && !target->is_shared)
        error_set(when->error, ERROR_INPUT,
                  "a tls fault needs a handshake to spoil; give the dependency tls = true, or "
                  "serve --tls");
}

/* In the syntax of a spec. Bodies and headers are left out, since they may be long or secret. */
static void summarise(struct buffer *out, const char *key, json_t *value)
{
    const char *inner_key;
    json_t *inner;
    if (strstr(key, "headers") || !strcmp(key, "body") || !strcmp(key, "match.body") ||
        !strcmp(key, "name") || !strcmp(key, "message"))
        return;
    if (!strcmp(key, "match.statement") && json_is_string(value) &&
        strchr(json_string_value(value), '\''))
        return;
    json_object_foreach (value, inner_key, inner) {
        char *path = xformat(*key ? "%s.%s" : "%s%s", key, inner_key);
        summarise(out, path, inner);
        free(path);
    }
    const char *comma = out->length ? "," : "";
    if (json_is_string(value))
        buffer_format(out, "%s%s=%s", comma, key, json_string_value(value));
    else if (json_is_number(value))
        buffer_format(out, "%s%s=%.15g", comma, key, json_number_value(value));
    else if (json_is_true(value) || json_array_size(value))
        buffer_format(out, "%s%s", comma, key);
    for (size_t i = 0; i < json_array_size(value); i++)
        buffer_format(out, "%c%.15g", i ? ',' : '=', json_number_value(json_array_get(value, i)));
}

static char *summary_of(const struct fault_row *row, json_t *options, json_t *when)
{
    struct buffer summary = {0};
    const char *first = row->options[0] ? row->options[0] : "", *key;
    json_t *value = json_object_get(options, first);
    summarise(&summary, row->name, value && !json_is_null(value) ? value : json_true());
    json_object_foreach (options, key, value)
        if (strcmp(key, first) != 0)
            summarise(&summary, key, value);
    summarise(&summary, "", when);
    return summary.data;
}

bool rule_config_read(json_t *json, const struct fault_target *target, struct rule_config *config,
                      struct error *error)
{
    struct setting root = setting_root(json, error), kind = setting_at(&root, "fault");
    struct setting options = setting_root(json_object_get(json, "options"), error);
    struct setting when = setting_root(json_object_get(json, "when"), error);
    struct kind_names kinds = kind_names();
    setting_require(kind, "\"status\"");
    const struct fault_row *row = &rows[setting_choice(kind, kinds.names, 0)];

    *config = (struct rule_config){.kind_name = row->name,
                                   .fault = {.kind = row->kind, .disconnect = row->disconnect}};
    const char *key;
    json_t *value;
    json_object_foreach (options.json, key, value)
        if (name_index(slice_of(key), when_keys) >= 0)
            setting_fail(setting_at(&options, key),
                         "it belongs in inject's second table: inject(fault, { %s = ... })", key);
    setting_table(options, row->options);
    if (row->read)
        row->read(&options, &config->fault);
    setting_table(when, when_keys);
    config->when = read_when(&when);
    read_endpoints(setting_at(&when, "endpoint"), row, target, &config->when);
    if (target->is_shared)
        take_destinations(&when, &config->when);
    refuse_for_statements(&when, config, target);
    refuse_unseen(&when, row, &config->when.match, target);
    if (row->kind == &fault_max_streams)
        refuse_picking(&when, &config->when.match);
    refuse_unfit(&when, row, &config->fault, target);

    const char *name = setting_text(setting_at(&when, "name"));
    config->name = xstrdup(name ? name : row->name);
    config->summary = summary_of(row, options.json, when.json);
    if (error_is_set(error))
        rule_config_deinit(config);
    return !error_is_set(error);
}

const char *fault_kind_name(size_t index)
{
    return index < COUNT_OF(rows) ? rows[index].name : NULL;
}

json_t *fault_arguments(void)
{
    json_t *arguments = json_object();
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        json_object_set_new(arguments, rows[i].name,
                            rows[i].has_argument ? json_string(rows[i].options[0]) : json_false());
    return arguments;
}

static bool takes_numbers(struct slice key)
{
    return slice_is(key, "nth") || slice_is(key, "endpoint");
}

static json_t *list_from_text(struct slice text)
{
    json_t *list = json_array();
    while (text.data)
        json_array_append_new(list, setting_from_text(slice_trim(slice_split(&text, ','))));
    return list;
}

/* Sets `key` in `table`, or with a `path` such as "headers.Accept", in the tables below it. Returns
 * false if that, or a table on the way to it, has a value already. */
static bool set_path(json_t *table, struct slice key, struct slice path, struct slice text,
                     bool is_code)
{
    bool is_header = false;
    while (path.data) {
        json_t *inner = json_object_getn(table, key.data, key.length);
        if (inner && !json_is_object(inner))
            return false;
        if (!inner)
            json_object_setn_new_nocheck(table, key.data, key.length, inner = json_object());
        table = inner;
        is_header = slice_is(key, "headers");
        key = slice_split(&path, is_header ? '\0' : '.');
    }
    if (json_object_getn(table, key.data, key.length))
        return false;
    bool is_text = is_header || is_code || slice_is(key, "statement") || slice_is(key, "command") ||
                   slice_is(key, "body") || slice_is(key, "name") || slice_is(key, "message");
    bool is_list = takes_numbers(key) && text.length && memchr(text.data, ',', text.length);
    json_t *value = !text.data ? json_true()
                    : is_text  ? json_stringn_nocheck(text.data, text.length)
                    : is_list  ? list_from_text(text)
                               : setting_from_text(text);
    json_object_setn_new_nocheck(table, key.data, key.length, value);
    return true;
}

static struct slice key_of(struct slice piece)
{
    struct slice path = slice_split(&piece, '=');
    return slice_trim(slice_split(&path, '.'));
}

static bool starts_with_number(struct slice spec)
{
    int64_t number;
    return spec.data && slice_to_integer(slice_trim(slice_split(&spec, ',')), &number);
}

/* Takes the text up to the next comma that has no backslash before it, and is not inside a list
 * such as nth=1,3. */
static struct buffer take_piece(struct slice *spec)
{
    struct buffer piece = {0};
    buffer_append(&piece, slice_split(spec, ','));
    while (spec->data && piece.length && piece.data[piece.length - 1] == '\\') {
        piece.data[piece.length - 1] = ',';
        buffer_append(&piece, slice_split(spec, ','));
    }
    while (takes_numbers(key_of(buffer_slice(&piece))) && starts_with_number(*spec)) {
        buffer_append(&piece, SLICE(","));
        buffer_append(&piece, slice_split(spec, ','));
    }
    return piece;
}

/* Whether it has a value in which commas are usual, so that one may have been cut short. */
static bool has_prose(const json_t *rule)
{
    const json_t *match = json_object_get(json_object_get(rule, "when"), "match");
    const json_t *options = json_object_get(rule, "options");
    return json_object_get(match, "statement") || json_object_get(match, "body") ||
           json_object_get(options, "message") || json_object_get(options, "body");
}

static void add_piece(json_t *rule, const struct fault_row *row, struct slice piece,
                      struct error *error)
{
    struct slice name = slice_trim(slice_split(&piece, '=')), path = name,
                 key = slice_split(&path, '.');
    struct slice value = piece.data ? slice_trim(piece) : piece;
    if (slice_is(key, row->name) && !path.data && !value.data)
        return;
    if (slice_is(key, row->name) && row->options[0])
        key = slice_of(row->options[0]);

    const char *known[COUNT_OF(when_keys) + COUNT_OF(row->options)] = {0};
    memcpy(known, when_keys, sizeof(when_keys));
    memcpy(&known[COUNT_OF(when_keys) - 1], row->options, sizeof(row->options));
    struct kind_names kinds = kind_names();
    json_t *table = json_object_get(rule, name_index(key, when_keys) >= 0 ? "when" : "options");
    bool is_code = row->kind == &fault_statement_error && slice_is(key, "code");
    if (name_index(key, known) >= 0 && set_path(table, key, path, value, is_code))
        return;
    if (name_index(key, known) >= 0)
        error_set(error, ERROR_INPUT, "%.*s is given twice; keep one value", SLICE_ARGS(name));
    else if (slice_is(key, row->name))
        error_set(error, ERROR_INPUT, "%s takes no value", row->name);
    else if (name_index(key, kinds.names) >= 0)
        error_set(error, ERROR_INPUT, "%s and %.*s are two faults; give each a spec of its own",
                  row->name, SLICE_ARGS(key));
    else if (key.length && !value.data && isdigit((unsigned char)*key.data) && !has_prose(rule))
        error_set(error, ERROR_INPUT,
                  "\"%.*s\" follows a comma, which ends a value; write a fraction with a point, as "
                  "in 1.5s",
                  SLICE_ARGS(name));
    else if (key.length)
        error_set(error, ERROR_INPUT, "unknown key \"%.*s\"; %s%s", SLICE_ARGS(key),
                  has_prose(rule) ? "write \\, for a comma in a value; " : "",
                  suggest(key, known).text);
}

static const struct fault_row *find_kind(struct slice spec, struct error *error)
{
    struct kind_names kinds = kind_names();
    struct slice unknown = NO_SLICE;
    while (spec.data) {
        struct slice key = key_of(slice_split(&spec, ','));
        int found = name_index(key, kinds.names);
        if (found >= 0)
            return &rows[found];
        if (!unknown.length && name_index(key, when_keys) < 0)
            unknown = key;
    }
    error_set(error, ERROR_INPUT, "it names no fault; %s", suggest(unknown, kinds.names).text);
    return NULL;
}

json_t *fault_spec_parse(struct slice spec, struct error *error)
{
    const struct fault_row *row = find_kind(spec, error);
    if (!row)
        return NULL;
    json_t *rule = json_pack("{ss s{} s{}}", "fault", row->name, "options", "when");
    while (spec.data && !error_is_set(error)) {
        struct buffer piece = take_piece(&spec);
        add_piece(rule, row, buffer_slice(&piece), error);
        buffer_deinit(&piece);
    }
    if (!error_is_set(error))
        return rule;
    json_decref(rule);
    return NULL;
}

/* A value that is no table is left for the reader to refuse. */
static json_t *table_at(json_t *table, const char *key)
{
    if (!json_object_get(table, key))
        json_object_set_new(table, key, json_object());
    return json_object_get(table, key);
}

json_t *fault_narrow_to(const json_t *rule, const char *hosts, struct error *error)
{
    json_t *copy = json_deep_copy(rule), *match = table_at(table_at(copy, "when"), "match");
    if (json_object_get(match, "host"))
        error_set(error, ERROR_INPUT,
                  "the fault is for %s already; leave out match.host, or give the fault to *",
                  hosts);
    json_object_set_new(match, "host", json_string_nocheck(hosts));
    return copy;
}
