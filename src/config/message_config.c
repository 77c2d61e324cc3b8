#include "config/message_config.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/buffer.h"
#include "config/grpc_config.h"
#include "core/message/statement.h"

#define HEADERS_LIMIT (48 * KIB)
#define TARGET_LIMIT (8 * KIB)
#define BODY_GLOB_LIMIT 1024
#define REQUEST_TIMEOUT_NS (30 * SECOND)
#define REQUEST_KEYS "method", "path", "grpc", "headers", "body", "idempotency_key", "timeout"

static const char *const methods[] = {"GET",    "HEAD",    "POST",  "PUT", "PATCH",
                                      "DELETE", "OPTIONS", "TRACE", NULL};

static void add_field(struct head_draft *draft, struct slice name, struct setting value)
{
    if (json_is_number(value.json))
        setting_fail(value, "a header's value is a string; write \"%.15g\"",
                     json_number_value(value.json));
    else if (!is_field_value(setting_bytes(value)))
        setting_fail(value, "a header's value cannot hold line ends or control characters");
    else
        draft_add(draft, name, slice_trim(setting_bytes(value)));
}

/* The draft borrows from the settings. A list of values repeats its header. */
static void add_headers(struct head_draft *draft, struct setting headers)
{
    if (!setting_table(headers, NULL))
        return;
    const char *key;
    json_t *json;
    json_object_foreach (headers.json, key, json) {
        struct slice name = slice_of(key);
        struct setting value = setting_at(&headers, key);
        if (!is_token(name))
            setting_fail(value, "this is not a header's name");
        else if (slice_has_token(SLICE("Content-Length,Transfer-Encoding,Connection"), name))
            setting_fail(value, "Squall writes this header itself");
        else if (!json_is_array(json))
            add_field(draft, name, value);
        for (size_t i = 0; i < json_array_size(json); i++)
            add_field(draft, name, setting_item(&value, i));
    }
    size_t bytes = 0;
    for (size_t i = 0; i < draft->head.field_count; i++)
        bytes += draft->head.fields[i].name.length + draft->head.fields[i].value.length + 4;
    if (bytes > HEADERS_LIMIT)
        setting_fail(headers, "they may take at most %zu KiB", HEADERS_LIMIT / KIB);
}

int read_status(struct setting setting, int otherwise)
{
    return (int)setting_integer(setting, otherwise, 200, 599);
}

struct full_message read_response(const struct setting *table, int status,
                                  struct slice default_body, int64_t retry_after_ns)
{
    struct head_draft draft;
    char seconds[24];
    draft_init_response(&draft, status);
    add_headers(&draft, setting_at(table, "headers"));
    if (retry_after_ns >= 0) {
        snprintf(seconds, sizeof(seconds), "%" PRId64, to_whole_seconds(retry_after_ns));
        draft_set(&draft, SLICE("Retry-After"), slice_of(seconds));
    }
    struct slice body = setting_bytes(setting_at(table, "body"));
    if (status == 204 || status == 304) {
        if (body.length)
            setting_fail(setting_at(table, "body"), "a %d answer has no body", status);
        draft.head.length = LENGTH_NONE;
        return (struct full_message){head_build(&draft), NULL};
    }
    if (!body.data && default_body.length && !head_get(&draft.head, SLICE("Content-Type")).data)
        draft_add(&draft, SLICE("Content-Type"), SLICE("application/json"));
    return full_message_build(&draft, body.data ? body : default_body);
}

/* Percent-encodes what cannot stand in a request line, as a browser would. */
static struct buffer read_path(struct setting setting, bool is_glob)
{
    struct buffer target = {0};
    struct slice path = slice_of(setting_text(setting));
    if (path.length && path.data[0] != '/' && !(is_glob && path.data[0] == '*'))
        setting_expected(setting, "a path that starts with /");
    for (size_t i = 0; i < path.length && target.length <= TARGET_LIMIT; i++) {
        unsigned char byte = (unsigned char)path.data[i];
        buffer_format(&target, byte <= ' ' || byte > '~' ? "%%%02X" : "%c", byte);
    }
    if (target.length > TARGET_LIMIT)
        setting_fail(setting, "it may take at most %zu KiB", TARGET_LIMIT / KIB);
    return target;
}

/* Programs use other methods too, such as WebDAV's. A word that is close to a usual one is a typo.
 */
static struct slice read_any_method(struct setting setting)
{
    struct slice word = slice_of(json_string_value(setting.json));
    bool is_other = is_token(word);
    for (const char *const *known = methods; *known; known++)
        is_other &= word.length > strlen(*known) + 1 ||
                    !(slice_matches(word, slice_of(*known)) || name_is_near(word, *known));
    return is_other ? word : slice_of(methods[setting_choice(setting, methods, 0)]);
}

/* Ends the draft. */
static struct head *build_pattern(struct head_draft *draft, struct setting method,
                                  struct setting path)
{
    if (method.json)
        draft->head.method = read_any_method(method);
    struct buffer target = read_path(path, true);
    draft->head.target = buffer_slice(&target);
    struct head *pattern = head_build(draft);
    buffer_deinit(&target);
    return pattern;
}

static struct host_pattern *read_host_pattern(struct setting setting)
{
    if (!setting_text(setting))
        return NULL;
    struct host_pattern *pattern = NEW(struct host_pattern);
    if (!host_pattern_parse(setting_bytes(setting), pattern))
        setting_expected(setting, HOST_PATTERN_EXAMPLE);
    return pattern;
}

struct request_match read_match(struct setting setting)
{
    if (!setting_table(setting, NAMES("host", "method", "path", "headers", "body")))
        return (struct request_match){0};
    struct head_draft draft;
    draft_init(&draft, NULL);
    add_headers(&draft, setting_at(&setting, "headers"));
    struct slice body = setting_bytes(setting_at(&setting, "body"));
    if (body.length > BODY_GLOB_LIMIT)
        setting_fail(setting_at(&setting, "body"),
                     "it may take at most %d bytes; write * for the "
                     "parts that do not matter",
                     BODY_GLOB_LIMIT);
    return (struct request_match){
        build_pattern(&draft, setting_at(&setting, "method"), setting_at(&setting, "path")),
        body.data ? blob_new(body) : NULL,
        read_host_pattern(setting_at(&setting, "host")),
    };
}

struct request_match read_statement_pattern(struct setting setting, enum protocol protocol)
{
    struct buffer glob = {0};
    for (const char *at = setting_text(setting); at && *at; at++)
        if (!isspace((unsigned char)*at) || (glob.length && !isspace((unsigned char)at[-1])))
            buffer_append(&glob, isspace((unsigned char)*at) ? SLICE(" ") : (struct slice){at, 1});
    while (glob.length && strchr("; ", glob.data[glob.length - 1]))
        glob.length--;
    if (!glob.length || glob.length > BODY_GLOB_LIMIT)
        setting_fail(setting, "it takes 1 to %d bytes; write * for the parts that do not matter",
                     BODY_GLOB_LIMIT);
    struct statement pattern = {.verb = SLICE("*"), .shape = buffer_slice(&glob)};
    struct request_match match = {.head = statement_head_new(&pattern, protocol, NULL)};
    buffer_deinit(&glob);
    return match;
}

struct request_match read_fault_match(struct setting setting)
{
    if (!setting_table(setting,
                       NAMES("host", "method", "path", "headers", "body", "statement", "command")))
        return (struct request_match){0};
    bool is_sql = setting_at(&setting, "statement").json;
    const char *key = is_sql ? "statement" : "command";
    struct setting glob = setting_at(&setting, key), host = setting_at(&setting, "host");
    if (!glob.json)
        return read_match(setting);
    if (json_object_size(setting.json) > (host.json ? 2 : 1))
        setting_fail(glob, "it goes with no other key of match but host");
    struct request_match match =
        read_statement_pattern(glob, is_sql ? PROTOCOL_POSTGRES : PROTOCOL_REDIS);
    match.host = read_host_pattern(host);
    return match;
}

struct request_match read_route(struct setting setting)
{
    struct slice path = slice_trim(slice_of(setting_text(setting))), word = NO_SLICE;
    if (path.length && path.data[0] != '/' && path.data[0] != '*')
        word = slice_split(&path, ' ');
    path = slice_trim(path);
    if (!path.length || (path.data[0] != '/' && path.data[0] != '*') ||
        slice_starts_with(path, SLICE("* "))) {
        setting_expected(setting, "a path, with or without a method, such as \"GET /items/*\"");
        return (struct request_match){0};
    }
    struct setting method = setting, glob = setting;
    method.json = word.length ? json_stringn_nocheck(word.data, word.length) : NULL;
    glob.json = json_stringn_nocheck(path.data, path.length);
    struct head_draft draft;
    draft_init(&draft, NULL);
    struct request_match match = {.head = build_pattern(&draft, method, glob)};
    json_decref(method.json);
    json_decref(glob.json);
    return match;
}

struct head *read_header_names(struct setting setting, const char *const *otherwise)
{
    struct head_draft draft;
    draft_init(&draft, NULL);
    for (size_t i = 0; !setting.json && otherwise[i]; i++)
        draft_add(&draft, slice_of(otherwise[i]), SLICE(""));
    for (size_t i = 0; i < setting_list(setting); i++) {
        struct slice name = setting_bytes(setting_item(&setting, i));
        if (is_token(name))
            draft_add(&draft, name, SLICE(""));
        else
            setting_expected(setting_item(&setting, i), "a header's name");
    }
    return head_build(&draft);
}

/* Ends the draft, and makes it a unary call with `message`. */
static struct full_message build_grpc_call(struct head_draft *draft, const struct setting *table,
                                           struct slice message, int64_t timeout_ns)
{
    for (const char *const *key = NAMES("method", "path"); *key; key++)
        if (setting_at(table, *key).json)
            setting_fail(setting_at(table, *key),
                         "a gRPC call is a POST to the path that grpc names");
    struct buffer path = read_grpc_path(setting_at(table, "grpc")), body = {0};
    struct short_text timeout = grpc_timeout_text(timeout_ns);
    draft->head.method = SLICE("POST");
    draft->head.target = buffer_slice(&path);
    draft->head.is_http2 = true;
    if (!head_has_grpc_type(&draft->head))
        draft_set(draft, SLICE("Content-Type"), SLICE("application/grpc"));
    draft_set(draft, SLICE("TE"), SLICE("trailers"));
    if (timeout_ns != NEVER && !head_get(&draft->head, SLICE("grpc-timeout")).data)
        draft_add(draft, SLICE("grpc-timeout"), slice_of(timeout.text));
    grpc_append_message(&body, message);
    struct full_message call = full_message_build(draft, buffer_slice(&body));
    buffer_deinit(&body);
    buffer_deinit(&path);
    return call;
}

static struct request_config read_request_fields(const struct setting *table, const char *host,
                                                 int64_t timeout_ns)
{
    struct request_config config = {
        .timeout_ns = setting_span(setting_at(table, "timeout"), timeout_ns),
    };
    struct head_draft draft;
    draft_init(&draft, NULL);
    struct buffer path = read_path(setting_at(table, "path"), false);
    draft.head.method = slice_of(methods[setting_choice(setting_at(table, "method"), methods, 0)]);
    draft.head.target = path.length ? buffer_slice(&path) : SLICE("/");
    add_headers(&draft, setting_at(table, "headers"));
    if (!head_get(&draft.head, SLICE("Host")).data)
        draft_add(&draft, SLICE("Host"), slice_of(host));

    struct setting key = setting_at(table, "idempotency_key");
    if (json_is_string(key.json)) {
        draft_remove(&draft, SLICE("Idempotency-Key"));
        add_field(&draft, SLICE("Idempotency-Key"), key);
    } else {
        config.makes_key = setting_flag(key, false);
    }

    struct slice body = setting_bytes(setting_at(table, "body"));
    if (setting_at(table, "grpc").json) {
        config.request = build_grpc_call(&draft, table, body, config.timeout_ns);
    } else if (body.data || slice_has_token(SLICE("POST,PATCH,PUT"), draft.head.method)) {
        config.request = full_message_build(&draft, body);
    } else {
        draft.head.length = LENGTH_NONE;
        config.request.head = head_build(&draft);
    }
    buffer_deinit(&path);
    return config;
}

struct request_config read_request(struct setting setting, const char *host)
{
    setting_table(setting, NAMES(REQUEST_KEYS));
    return read_request_fields(&setting, host, REQUEST_TIMEOUT_NS);
}

double read_rate(struct setting setting)
{
    setting_require(setting, "100 (requests a second)");
    return setting_number(setting, 0, 0, LOAD_RATE_LIMIT);
}

struct load_config read_load(struct setting setting, const char *host)
{
    setting_table(setting, NAMES("rate", "arrivals", "duration", REQUEST_KEYS));
    struct load_config config = {.rate = read_rate(setting_at(&setting, "rate"))};
    config.is_poisson =
        setting_choice(setting_at(&setting, "arrivals"), NAMES("uniform", "poisson"), 0);
    config.duration_ns = setting_span(setting_at(&setting, "duration"), NEVER);
    config.request = read_request_fields(&setting, host, NEVER);
    return config;
}
