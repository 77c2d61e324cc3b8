#include "codec/http_head.h"

#include <ctype.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "base/text/units.h"

/* Each is looked for among all the fields, so their number needs a limit of its own. */
#define CONNECTION_TOKEN_LIMIT 32

#define MALFORMED_FIELD "a header is malformed or folded"

struct parse {
    struct head_draft draft;
    struct http_framing framing;
    struct slice connection[CONNECTION_TOKEN_LIMIT];
    size_t connection_count;
    size_t hosts;
    struct buffer target;
};

static struct slice take_line(struct slice *text)
{
    struct slice line = slice_split(text, '\n');
    return slice_first(line, line.length ? line.length - 1 : 0);
}

/* A field's line, as it was written. */
struct field_line {
    struct field field;
    bool has_padded_name; /* Blanks stood before the colon. */
    bool has_final_tab;   /* One stood among the blanks after the value. */
};

/* Takes `name: value` and its CRLF from the front of `text`. Returns false if that is not there. */
static bool take_field(struct slice *text, struct field_line *line)
{
    struct slice name = slice_first(*text, token_length(*text));
    size_t colon = name.length;
    while (colon < text->length && (text->data[colon] == ' ' || text->data[colon] == '\t'))
        colon++;
    if (!name.length || colon == text->length || text->data[colon] != ':')
        return false;
    struct slice rest = slice_skip(*text, colon + 1);
    size_t length = field_value_length(rest);
    if (rest.length - length < 2 || memcmp(rest.data + length, "\r\n", 2) != 0)
        return false;
    struct slice value = slice_trim(slice_first(rest, length));
    *line = (struct field_line){{name, value}, .has_padded_name = colon > name.length};
    for (const char *blank = value.data + value.length; blank < rest.data + length; blank++)
        line->has_final_tab |= *blank == '\t';
    *text = slice_skip(rest, length + 2);
    return true;
}

/* Every field of every head is tested, and most lengths rule all of these out. */
bool http_is_hop_by_hop(struct slice name)
{
#define IS(text) (name.length == sizeof(text) - 1 && slice_matches(name, SLICE(text)))
    return IS("Connection") || IS("Keep-Alive") || IS("Proxy-Connection") || IS("TE") ||
           IS("Transfer-Encoding") || IS("Proxy-Authenticate") || IS("Content-Length") ||
           IS("Proxy-Authorization") || IS("HTTP2-Settings");
#undef IS
}

static bool connection_has(const struct parse *parse, struct slice token)
{
    for (size_t i = 0; i < parse->connection_count; i++)
        if (slice_matches(parse->connection[i], token))
            return true;
    return false;
}

static bool stays_on_this_hop(struct slice name, void *context)
{
    const struct parse *parse = context;
    if (slice_matches(name, SLICE("Upgrade")))
        return !parse->draft.head.upgrade;
    return connection_has(parse, name) && !slice_matches(name, SLICE("Host"));
}

static const char *read_version(struct parse *parse, struct slice version)
{
    parse->framing.is_http_1_0 = slice_is(version, "HTTP/1.0");
    return parse->framing.is_http_1_0 || slice_is(version, "HTTP/1.1")
               ? NULL
               : "only HTTP/1.0 and HTTP/1.1 are spoken here";
}

static const char *read_request_line(struct parse *parse, struct slice line)
{
    struct head *head = &parse->draft.head;
    head->method = slice_split(&line, ' ');
    head->target = slice_split(&line, ' ');
    if (!is_token(head->method) || !head->target.length || !is_field_value(head->target) ||
        memchr(head->target.data, '\t', head->target.length))
        return "the request line is malformed";
    return read_version(parse, line);
}

static const char *read_status_line(struct parse *parse, struct slice line)
{
    struct slice version = slice_split(&line, ' '), code = slice_split(&line, ' ');
    int64_t status;
    if (code.length != 3 || !slice_to_integer(code, &status) || status < 100 ||
        !is_field_value(line))
        return "the status line is malformed";
    parse->draft.head.status = (int)status;
    parse->draft.head.reason = line;
    return read_version(parse, version);
}

/* "timeout=5, max=100" (RFC 2068, 19.7.1.1). A part of a second is dropped. */
static void read_keep_alive(struct parse *parse, struct slice list)
{
    while (list.data) {
        struct slice value = slice_split(&list, ','), name = slice_trim(slice_split(&value, '='));
        if (!slice_matches(name, SLICE("timeout")))
            continue;
        value = slice_trim(value);
        value = slice_skip(value, slice_starts_with(value, SLICE("\"")));
        size_t digits = 0;
        while (digits < value.length && isdigit((unsigned char)value.data[digits]))
            digits++;
        int64_t seconds;
        if (slice_to_integer(slice_first(value, digits), &seconds))
            parse->framing.idle_limit_ns =
                GREATER(LESSER(seconds, DURATION_MAX / SECOND) * SECOND, 1);
    }
}

static const char *read_framing_field(struct parse *parse, const struct field_line *line)
{
    struct head *head = &parse->draft.head;
    struct field field = line->field;
    bool is_length = slice_matches(field.name, SLICE("Content-Length"));
    if (is_length || slice_matches(field.name, SLICE("Transfer-Encoding"))) {
        /* Such blanks hide the body's length from some readers. */
        if (line->has_padded_name || line->has_final_tab)
            return MALFORMED_FIELD;
        if (head->length != LENGTH_NONE)
            return "the body's length is given more than once";
        head->length = LENGTH_UNKNOWN;
        if (is_length &&
            (!slice_to_integer(field.value, &head->length) || head->length == INT64_MAX))
            return "Content-Length is not a length";
        if (!is_length &&
            (!slice_matches(field.value, SLICE("chunked")) || parse->framing.is_http_1_0))
            return "the only transfer coding accepted is chunked, in HTTP/1.1";
    } else if (slice_matches(field.name, SLICE("Connection"))) {
        while (field.value.data) {
            if (parse->connection_count == CONNECTION_TOKEN_LIMIT)
                return "Connection lists too many options";
            parse->connection[parse->connection_count++] =
                slice_trim(slice_split(&field.value, ','));
        }
    } else if (slice_matches(field.name, SLICE("Keep-Alive"))) {
        read_keep_alive(parse, field.value);
    }
    return NULL;
}

/* A proxy drops blanks before the colon from a response, and refuses a request that has any (RFC
 * 9112, 5.1). */
static const char *read_fields(struct parse *parse, struct slice text)
{
    while (!slice_is(text, "\r\n")) {
        struct field_line line;
        if (!take_field(&text, &line) || (line.has_padded_name && !parse->draft.head.status))
            return MALFORMED_FIELD;
        parse->hosts += slice_matches(line.field.name, SLICE("Host"));
        if (!http_is_hop_by_hop(line.field.name)) {
            draft_add(&parse->draft, line.field.name, line.field.value);
            continue;
        }
        const char *problem = read_framing_field(parse, &line);
        if (problem)
            return problem;
    }
    return NULL;
}

/* "GET http://host/path" means "GET /path" with that Host. */
static const char *read_absolute_target(struct parse *parse)
{
    struct slice rest = parse->draft.head.target;
    if (!slice_starts_with(rest, SLICE("http://")) && !slice_starts_with(rest, SLICE("https://")))
        return "the target must be a path or an http URL";
    parse->draft.head.target_form =
        slice_starts_with(rest, SLICE("https")) ? TARGET_HTTPS_URL : TARGET_HTTP_URL;
    slice_split(&rest, ':');
    rest = slice_skip(rest, strlen("//"));
    size_t length = 0;
    while (length < rest.length && !strchr("/?", rest.data[length]))
        length++;
    draft_set(&parse->draft, SLICE("Host"), slice_first(rest, length));
    rest = slice_skip(rest, length);
    buffer_format(&parse->target, "%s%.*s", slice_starts_with(rest, SLICE("/")) ? "" : "/",
                  SLICE_ARGS(rest));
    parse->draft.head.target = buffer_slice(&parse->target);
    return NULL;
}

static const char *finish_request(struct parse *parse)
{
    struct head *head = &parse->draft.head;
    struct http_framing *framing = &parse->framing;
    if (parse->hosts > 1 || (!parse->hosts && !framing->is_http_1_0))
        return "a request needs exactly one Host header";
    if (slice_is(head->method, "CONNECT"))
        return "this is a reverse proxy, which does not take CONNECT";
    framing->body = head->length == LENGTH_UNKNOWN ? HTTP_BODY_CHUNKED
                    : head->length > 0             ? HTTP_BODY_SIZED
                                                   : HTTP_BODY_NONE;
    /* An upgrade to HTTP/2 is declined: every later request would slip past the faults. */
    struct slice protocol = head_get(head, SLICE("Upgrade"));
    head->upgrade = protocol.length && connection_has(parse, SLICE("upgrade")) &&
                    !slice_has_token(protocol, SLICE("h2c")) && slice_is(head->method, "GET") &&
                    framing->body == HTTP_BODY_NONE && !framing->is_http_1_0;
    if (framing->is_http_1_0)
        draft_remove(&parse->draft, SLICE("Expect"));
    bool is_plain = head->target.data[0] == '/' || slice_is(head->target, "*");
    return is_plain ? NULL : read_absolute_target(parse);
}

static const char *finish_response(struct parse *parse, const struct head *request)
{
    struct head *head = &parse->draft.head;
    head->upgrade = head->status == 101;
    if (head->upgrade && !request->upgrade)
        return "the server switched protocols unasked";
    if (!head_has_body(head, request)) {
        bool may_state_length = head->status >= 200 && head->status != 204 && head->length >= 0;
        head->length = may_state_length ? head->length : LENGTH_NONE;
    } else if (head->length == LENGTH_NONE) {
        head->length = LENGTH_UNKNOWN;
        parse->framing.body = HTTP_BODY_UNTIL_CLOSE;
        parse->framing.keeps_alive = false;
    } else if (head->length != 0) {
        parse->framing.body = head->length > 0 ? HTTP_BODY_SIZED : HTTP_BODY_CHUNKED;
    }
    return NULL;
}

struct head *http_parse_head(struct slice text, const struct head *request,
                             struct http_framing *framing, const char **problem)
{
    struct parse parse;
    parse.framing = (struct http_framing){0};
    parse.connection_count = parse.hosts = 0;
    parse.target = (struct buffer){0};
    draft_init(&parse.draft, NULL);

    struct slice line = take_line(&text);
    *problem = request ? read_status_line(&parse, line) : read_request_line(&parse, line);
    if (!*problem)
        *problem = read_fields(&parse, text);
    parse.framing.keeps_alive =
        !connection_has(&parse, SLICE("close")) &&
        (!parse.framing.is_http_1_0 || connection_has(&parse, SLICE("keep-alive")));
    if (!*problem)
        *problem = request ? finish_response(&parse, request) : finish_request(&parse);

    struct head *head = NULL;
    if (*problem) {
        draft_discard(&parse.draft);
    } else {
        draft_remove_if(&parse.draft, stays_on_this_hop, &parse);
        head = head_build(&parse.draft);
        *framing = parse.framing;
    }
    buffer_deinit(&parse.target);
    return head;
}

const char *http_check_first_line(struct slice text, const struct head *request)
{
    struct parse parse = {0};
    struct slice line = take_line(&text);
    return request ? read_status_line(&parse, line) : read_request_line(&parse, line);
}

struct head *http_parse_trailers(struct slice text)
{
    struct head_draft draft;
    draft_init(&draft, NULL);
    while (text.length) {
        struct field_line line;
        if (!take_field(&text, &line) || line.has_padded_name) {
            draft_discard(&draft);
            return NULL;
        }
        struct field field = line.field;
        if (!http_is_hop_by_hop(field.name) && !slice_matches(field.name, SLICE("Host")))
            draft_add(&draft, field.name, field.value);
    }
    return head_build(&draft);
}
