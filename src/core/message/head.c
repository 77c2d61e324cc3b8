#include "core/message/head.h"

#include <stdlib.h>

#include "base/freelist.h"
#include "base/text/http_date.h"
#include "base/text/units.h"
#include "core/downstream.h"

void draft_init(struct head_draft *draft, const struct head *base)
{
    draft->head = base ? *base : (struct head){.length = LENGTH_NONE};
    draft->head.absent_lengths = draft->head.field_count = 0;
    draft->head.fields = draft->first_fields;
    draft->capacity = COUNT_OF(draft->first_fields);
    for (size_t i = 0; base && i < base->field_count; i++)
        draft_add(draft, base->fields[i].name, base->fields[i].value);
}

void draft_init_response(struct head_draft *draft, int status)
{
    draft_init(draft, NULL);
    draft->head.status = status;
    draft->head.reason = slice_of(status_reason(status));
}

void draft_add(struct head_draft *draft, struct slice name, struct slice value)
{
    struct head *head = &draft->head;
    if (head->field_count == draft->capacity) {
        draft->capacity *= 2;
        struct field *fields = xmalloc(draft->capacity * sizeof(*fields));
        memcpy(fields, head->fields, head->field_count * sizeof(*fields));
        draft_discard(draft);
        head->fields = fields;
    }
    head->fields[head->field_count++] = (struct field){name, value};
}

void draft_remove_if(struct head_draft *draft, bool (*unwanted)(struct slice name, void *context),
                     void *context)
{
    struct head *head = &draft->head;
    size_t kept = 0;
    for (size_t i = 0; i < head->field_count; i++)
        if (!unwanted(head->fields[i].name, context))
            head->fields[kept++] = head->fields[i];
    head->field_count = kept;
}

static bool is_named(struct slice name, void *context)
{
    return slice_matches(name, *(struct slice *)context);
}

void draft_remove(struct head_draft *draft, struct slice name)
{
    draft_remove_if(draft, is_named, &name);
}

void draft_set(struct head_draft *draft, struct slice name, struct slice value)
{
    draft_remove(draft, name);
    draft_add(draft, name, value);
}

void draft_discard(struct head_draft *draft)
{
    if (draft->head.fields != draft->first_fields)
        free(draft->head.fields);
}

static struct slice keep(char **space, struct slice text)
{
    struct slice kept = {*space, text.length};
    if (text.length)
        memcpy(*space, text.data, text.length);
    *space += text.length;
    return kept;
}

static bool is_grpc_type(struct slice type)
{
    const struct slice grpc = SLICE("application/grpc");
    return type.length >= grpc.length && (type.data[grpc.length - 1] | ' ') == 'c' &&
           slice_starts_with(type, grpc) &&
           (type.length == grpc.length || strchr("+; ", type.data[grpc.length]));
}

bool head_has_grpc_type(const struct head *head)
{
    return is_grpc_type(head_get(head, SLICE("Content-Type")));
}

/* Every gRPC call is a POST, so only a key shows that one is a write. */
static void classify_request(struct head *request)
{
    if (head_is_statement(request))
        return;
    request->traits = (uint8_t)request_traits_of(request->method, request->target);
    request->is_grpc = (request->traits & TRAIT_APPENDS) && head_has_grpc_type(request);
    if (request->is_grpc && !head_idempotency_key(request).length)
        request->traits = 0;
}

/* gRPC-Web has its trailers in its body, unless the call fails before any message. Then the
 * response is gRPC's trailers-only one in all but its type. */
static bool is_grpc_web_error(const struct head *response, struct slice type)
{
    if (response->length != 0 || !slice_starts_with(type, SLICE("application/grpc-web")))
        return false;
    struct slice code = head_get(response, SLICE("grpc-status"));
    return code.data && !slice_is(code, "0");
}

static void classify_response(struct head *response)
{
    struct slice type = head_get(response, SLICE("Content-Type"));
    response->is_event_stream = slice_starts_with(type, SLICE("text/event-stream"));
    response->is_grpc |= is_grpc_type(type) || is_grpc_web_error(response, type);
}

static uint64_t length_bit(struct slice name)
{
    return UINT64_C(1) << name.length % 64;
}

struct head *head_build(struct head_draft *draft)
{
    const struct head *from = &draft->head;
    size_t size = from->method.length + from->target.length + from->reason.length;
    for (size_t i = 0; i < from->field_count; i++)
        size += sizeof(struct field) + from->fields[i].name.length + from->fields[i].value.length;

    size = freelist_round(sizeof(struct head) + size);
    struct head *head = freelist_take(size);
    *head = *from;
    head->size = (uint32_t)LESSER(size, UINT32_MAX);
    head->references = 1;
    downstream_retain(head->downstream);
    head->fields = (struct field *)(head + 1);
    char *space = (char *)(head->fields + head->field_count);
    head->method = keep(&space, from->method);
    head->target = keep(&space, from->target);
    head->reason = keep(&space, from->reason);
    head->absent_lengths = UINT64_MAX;
    for (size_t i = 0; i < from->field_count; i++) {
        head->absent_lengths &= ~length_bit(from->fields[i].name);
        head->fields[i].name = keep(&space, from->fields[i].name);
        head->fields[i].value = keep(&space, from->fields[i].value);
    }
    if (head->method.length)
        classify_request(head);
    else
        classify_response(head);
    draft_discard(draft);
    return head;
}

struct head *head_retain(struct head *head)
{
    if (head)
        head->references++;
    return head;
}

void head_release(struct head *head)
{
    if (!head || --head->references > 0)
        return;
    downstream_release(head->downstream);
    freelist_give(head, head->size);
}

struct head *head_with(const struct head *head, struct slice name, struct slice value)
{
    struct head_draft draft;
    draft_init(&draft, head);
    draft_set(&draft, name, value);
    return head_build(&draft);
}

struct head *head_memo_recall(const struct head_memo *memo, const struct head *from,
                              uint64_t detail)
{
    return memo->from == from && memo->detail == detail ? head_retain(memo->made) : NULL;
}

struct head *head_memo_keep(struct head_memo *memo, struct head *from, uint64_t detail,
                            struct head *made)
{
    head_memo_deinit(memo);
    *memo = (struct head_memo){head_retain(from), detail, head_retain(made)};
    return made;
}

void head_memo_deinit(struct head_memo *memo)
{
    head_release(memo->from);
    head_release(memo->made);
}

struct slice head_get(const struct head *head, struct slice name)
{
    if (head->absent_lengths & length_bit(name))
        return NO_SLICE;
    for (size_t i = 0; i < head->field_count; i++)
        if (slice_matches(head->fields[i].name, name))
            return head->fields[i].value;
    return NO_SLICE;
}

bool head_has_token(const struct head *head, struct slice name, struct slice token)
{
    if (head->absent_lengths & length_bit(name))
        return false;
    for (size_t i = 0; i < head->field_count; i++)
        if (slice_matches(head->fields[i].name, name) &&
            slice_has_token(head->fields[i].value, token))
            return true;
    return false;
}

struct slice head_idempotency_key(const struct head *request)
{
    struct slice key = head_get(request, SLICE("Idempotency-Key"));
    if (key.length >= 2 && key.data[0] == '"' && key.data[key.length - 1] == '"')
        return (struct slice){key.data + 1, key.length - 2};
    return key;
}

bool head_expects_continue(const struct head *request)
{
    return head_has_token(request, SLICE("Expect"), SLICE("100-continue"));
}

bool head_authenticates_connection(const struct head *request)
{
    static const char *const schemes[] = {"NTLM", "Negotiate", "Nego2", "Kerberos"};
    for (size_t i = 0; i < request->field_count; i++) {
        const struct field *field = &request->fields[i];
        if (!slice_matches(field->name, SLICE("Authorization")) &&
            !slice_matches(field->name, SLICE("Proxy-Authorization")))
            continue;
        for (size_t k = 0; k < COUNT_OF(schemes); k++)
            if (slice_starts_with(slice_trim(field->value), slice_of(schemes[k])))
                return true;
    }
    return false;
}

uint64_t head_connection_user(const struct head *request)
{
    const struct downstream *downstream = request->downstream;
    return downstream && downstream->is_authenticated ? downstream->id : 0;
}

bool head_is_from_squall(const struct head *response)
{

    return head_get(response, SLICE("Squall-Fault")).data ||
           head_is_fallback_named(response, "default") ||
           head_is_fallback_named(response, "queue") ||
           head_has_token(response, SLICE("Proxy-Status"), SLICE("squall"));
}

bool head_has_body(const struct head *response, const struct head *request)
{
    return response->status >= 200 && response->status != 204 && response->status != 304 &&
           !slice_is(request->method, "HEAD");
}

size_t token_length(struct slice text)
{
    /* An x for each byte that RFC 9110, 5.6.2, allows. The rows start at NUL, space, @ and `. */
    static const char marks[256] = "................................"
                                   ".x.xxxxx..xx.xx.xxxxxxxxxx......"
                                   ".xxxxxxxxxxxxxxxxxxxxxxxxxx...xx"
                                   "xxxxxxxxxxxxxxxxxxxxxxxxxxx.x.x.";
    size_t length = 0;
    while (length < text.length && marks[(unsigned char)text.data[length]] == 'x')
        length++;
    return length;
}

/* Whether any of eight bytes is below a space or is DEL. A subtraction borrows only if one is. */
static bool has_control(const char *bytes)
{
    const uint64_t ones = UINT64_MAX / 0xff;
    uint64_t word;
    memcpy(&word, bytes, sizeof(word));
    return ((word - ones * ' ') | ((word ^ ones * 0x7f) - ones)) & ~word & ones * 0x80;
}

size_t field_value_length(struct slice text)
{
    size_t length = 0;
    while (text.length - length >= sizeof(uint64_t) && !has_control(text.data + length))
        length += sizeof(uint64_t);
    for (; length < text.length; length++) {
        unsigned char byte = (unsigned char)text.data[length];
        if ((byte < ' ' && byte != '\t') || byte == 0x7f)
            break;
    }
    return length;
}

bool is_token(struct slice text)
{
    return text.length && token_length(text) == text.length;
}

bool is_field_value(struct slice text)
{
    return field_value_length(text) == text.length;
}

const char *status_reason(int status)
{
    static const struct {
        int status;
        const char *reason;
    } reasons[] = {
        {200, "OK"},
        {100, "Continue"},
        {201, "Created"},
        {202, "Accepted"},
        {204, "No Content"},
        {301, "Moved Permanently"},
        {302, "Found"},
        {304, "Not Modified"},
        {400, "Bad Request"},
        {401, "Unauthorized"},
        {403, "Forbidden"},
        {404, "Not Found"},
        {405, "Method Not Allowed"},
        {408, "Request Timeout"},
        {409, "Conflict"},
        {413, "Content Too Large"},
        {422, "Unprocessable Content"},
        {429, "Too Many Requests"},
        {431, "Request Header Fields Too Large"},
        {500, "Internal Server Error"},
        {501, "Not Implemented"},
        {502, "Bad Gateway"},
        {503, "Service Unavailable"},
        {504, "Gateway Timeout"},
    };
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (reasons[i].status == status)
            return reasons[i].reason;
    return "";
}

int64_t head_retry_after(const struct head *response, int64_t wall_ns)
{
    struct slice text = head_get(response, SLICE("Retry-After"));
    if (!text.length)
        return -1;
    int64_t seconds, now_s = wall_ns / SECOND, most_s = DURATION_MAX / SECOND;
    if (slice_to_integer(text, &seconds))
        return LESSER(seconds, most_s) * SECOND;
    if (!http_date_parse(text, now_s, &seconds))
        return -1;
    return seconds <= now_s ? 0 : LESSER(seconds - now_s, most_s) * SECOND - wall_ns % SECOND;
}
