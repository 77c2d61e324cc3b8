#include "tools/explore/wire_tap.h"

#include <stdlib.h>

#include "base/buffer.h"
#include "base/math/random.h"
#include "capture/redact.h"
#include "config/setting.h"
#include "core/message/statement.h"
#include "core/relay.h"
#include "observe/call_fingerprint.h"
#include "observe/idempotency_key.h"

struct tap_stage {
    struct stage stage;
    struct list node;
    struct wire_tap *tap;
    struct stage *next;
    struct tap_origin origin; /* Of one in front. */
};

struct tapped {
    struct relay relay;
    struct list node;
    const struct tap_stage *stage;
    struct seen_attempt *attempt; /* NULL if it is not logged, or has been frozen. */
    struct head *response;
    struct buffer body; /* Its start: the request's in front, and the response's behind. */
    int64_t length;
    bool is_read; /* As much of the request as tells it from others. */
};

/* Many an API asks questions with POST. These last segments of a path are the usual ones. */
#define ASKING_WORDS                                                                               \
    "search,_search,_msearch,_mget,_count,query,lookup,find,list,get,batchGet,check,validate,"     \
    "verify,introspect,token,login,quote,estimate,preview,embeddings,git-upload-pack,"             \
    "calculate,autocomplete,suggest,geocode,exists"

static bool has_text(struct slice text, const char *part)
{
    return text.length && memmem(text.data, text.length, part, strlen(part));
}

static bool starts_with_asking_verb(struct slice name)
{
    for (const char *const *verb = NAMES("Get", "List", "Describe", "Query", "Scan", "BatchGet");
         *verb; verb++)
        if (slice_starts_with(name, slice_of(*verb)))
            return true;
    return false;
}

static struct slice after_last(struct slice text, char separator)
{
    const char *at = text.length ? memrchr(text.data, separator, text.length) : NULL;
    return at ? slice_skip(text, (size_t)(at - text.data) + 1) : text;
}

static bool only_asks(const struct head *request, struct slice body)
{
    struct slice path = path_of(request), name = after_last(after_last(path, '/'), ':');
    if (slice_matches(name, SLICE("graphql")))
        return has_text(body, "{") && !has_text(body, "mutation") &&
               !has_text(body, "persistedQuery");
    return (name.length && slice_has_token(SLICE(ASKING_WORDS), name)) ||
           has_text(path, "/-/npm/v1/security/") ||
           starts_with_asking_verb(after_last(head_get(request, SLICE("X-Amz-Target")), '.'));
}

/* Each makes an empty upload, in S3, Google's APIs and OCI registries. None takes a key, and the
 * one that a retry leaves behind never becomes an object. */
static bool starts_upload(const struct head *request)
{
    struct slice query = request->target;
    slice_split(&query, '?');
    while (query.length) {
        struct slice pair = slice_split(&query, '&');
        if (slice_is(pair, "uploads") || slice_is(pair, "uploads=") ||
            slice_is(pair, "uploadType=resumable"))
            return true;
    }
    return slice_matches_glob(path_of(request), SLICE("/v2/*/blobs/uploads/"));
}

enum effect effect_of(const struct head *request, struct slice body)
{
    if (!head_is_write(request))
        return slice_has_token(SLICE("PUT,DELETE"), request->method) ? EFFECT_ONCE : EFFECT_NONE;
    if (only_asks(request, body))
        return EFFECT_NONE;
    /* A precondition or an offset fails the second time, and S3 completes an upload only once. */
    for (const char *const *name = NAMES("If-Match", "If-None-Match", "If-Unmodified-Since",
                                         "Content-Range", "Upload-Offset");
         *name; name++)
        if (head_get(request, slice_of(*name)).data)
            return EFFECT_ONCE;
    return starts_upload(request) || has_text(request->target, "uploadId=") ? EFFECT_ONCE
                                                                            : EFFECT_EACH_TIME;
}

static void identify(struct tapped *tapped, bool is_whole)
{
    const struct head *request = channel_request(tapped->relay.caller);
    struct seen_attempt *attempt = tapped->attempt;
    struct slice body = buffer_slice(&tapped->body), key = idempotency_key_find(request, body);
    struct call_fingerprint fingerprint =
        call_fingerprint_of(request, body, key, 0, &(struct grouping){0});
    /* These choose what is asked for, as a URL does. */
    uint64_t choice = 0;
    for (const char *const *name = NAMES("Range", "Content-Range", "X-Amz-Target", "SOAPAction");
         *name; name++)
        choice = random_derive_text(choice, head_get(request, slice_of(*name)));
    redact_learn(tapped->stage->tap->secrets, request, body);
    free(attempt->key);
    attempt->key = key.length ? slice_copy(key) : NULL;
    attempt->payload = random_derive(fingerprint.payload, choice);
    attempt->shape = shape_of(shape_of(choice, request->target), body);
    attempt->credentials = fingerprint.credentials;
    attempt->effect = effect_of(request, body);
    attempt->is_partial = head_get(request, SLICE("Content-Range")).data ||
                          head_get(request, SLICE("Upload-Offset")).data;
    attempt->body_length = request->length >= 0         ? request->length
                           : is_whole || tapped->length ? tapped->length
                                                        : -1;
}

/* Only the very same values make a repeat, since one COMMIT or EXEC looks like every other. */
static void identify_statement(struct tapped *tapped, const struct head *request)
{
    struct seen_attempt *attempt = tapped->attempt;
    tapped->is_read = true;
    attempt->protocol = request->protocol;
    attempt->path = slice_copy(request->target);
    attempt->payload = attempt->shape = statement_digest(request);
    attempt->body_length = -1;
    attempt->may_block = head_has_trait(request, TRAIT_STREAMING);
    attempt->effect = head_is_write(request) ? EFFECT_EACH_TIME
                      : head_has_trait(request, TRAIT_IDEMPOTENT) && !head_is_read(request)
                          ? EFFECT_ONCE
                          : EFFECT_NONE;
}

static void begin_attempt(struct tapped *tapped)
{
    const struct tap_origin *origin = &tapped->stage->origin;
    const struct head *request = channel_request(tapped->relay.caller);
    /* A client sends these whenever it happens to open or check a connection. */
    if (head_is_statement(request) && head_has_trait(request, TRAIT_HOUSEKEEPING))
        return;
    struct seen_attempt *attempt = tapped->attempt =
        run_log_add(tapped->stage->tap->log, origin->host, origin->port, relay_now(&tapped->relay));
    if (!attempt)
        return;
    attempt->is_off_loopback = origin->is_off_loopback;
    attempt->is_replayed = origin->is_replayed;
    attempt->is_raw = origin->is_raw;
    if (attempt->is_raw)
        return;
    attempt->is_grpc = request->is_grpc;
    attempt->method = slice_copy(request->method);
    if (head_is_statement(request)) {
        identify_statement(tapped, request);
        return;
    }
    attempt->path = slice_copy(path_of(request));
    identify(tapped, false);
}

static void keep_start(struct tapped *tapped, const struct blob *data)
{
    buffer_append(&tapped->body,
                  slice_first(blob_slice(data), FINGERPRINT_BODY_LIMIT - tapped->body.length));
    tapped->length += (int64_t)data->length;
}

static void refresh(struct tapped *tapped)
{
    const struct call_context *context = channel_context(tapped->relay.caller);
    if (tapped->attempt && tapped->attempt->ended_ns == NEVER)
        tapped->attempt->was_injected = context->touched;
}

static void end_attempt(struct tapped *tapped, const char *error)
{
    refresh(tapped);
    if (tapped->attempt && tapped->attempt->ended_ns == NEVER) {
        tapped->attempt->ended_ns = relay_now(&tapped->relay);
        tapped->attempt->error = error;
    }
}

static void watch_request(struct tapped *tapped, const struct message *message)
{
    const struct seen_attempt *attempt = tapped->attempt;
    const struct run_log *log = tapped->stage->tap->log;
    if (!attempt || tapped->is_read)
        return;
    if (attempt->is_raw) {
        /* A pool's connection counts anew in each step that uses it. */
        if (message->kind == MESSAGE_DATA &&
            (attempt->phase != log->phase || attempt->step != log->step)) {
            tapped->attempt->ended_ns = LESSER(attempt->ended_ns, relay_now(&tapped->relay));
            begin_attempt(tapped);
        }
        return;
    }
    if (message->kind == MESSAGE_DATA)
        keep_start(tapped, message->data);
    tapped->is_read =
        message->kind != MESSAGE_DATA || tapped->body.length == FINGERPRINT_BODY_LIMIT;
    if (tapped->is_read)
        identify(tapped, message->kind == MESSAGE_END);
}

static void watch_response(struct tapped *tapped, const struct message *message)
{
    if (message_is_final_head(message))
        tapped->response = head_retain(message->head);
    if (tapped->attempt && tapped->response && message->kind != MESSAGE_DATA) {
        struct call_result result = message_result(message, tapped->response);
        tapped->attempt->status = result.status;
        tapped->attempt->grpc = grpc_code_name(result.grpc);
    }
    if (message_is_last(message))
        end_attempt(tapped,
                    message->kind == MESSAGE_ABORT ? failure_names[message->failure.kind] : NULL);
}

static void tapped_free(struct tapped *tapped)
{
    list_remove(&tapped->node);
    relay_deinit(&tapped->relay);
    head_release(tapped->response);
    buffer_deinit(&tapped->body);
    free(tapped);
}

static void on_front_call(struct task *task)
{
    struct tapped *tapped = CONTAINER_OF(task, struct tapped, relay.task);
    struct relay *relay = &tapped->relay;
    for (const struct message *message;
         (message = channel_peek(relay->caller)) && channel_has_room(relay->next);
         channel_pass(relay->caller, relay->next))
        watch_request(tapped, message);
    RELAY_EACH (message, relay)
        watch_response(tapped, message);
    if (!relay_is_over(relay))
        return;
    /* A program may drop a body that it has no use for. */
    refresh(tapped);
    bool has_enough = tapped->attempt && tapped->response && !tapped->attempt->was_injected;
    end_attempt(tapped, has_enough ? NULL : "the program gave up");
    tapped_free(tapped);
}

static void front_accept(struct stage *stage, struct channel *channel)
{
    struct tapped *tapped = NEW(struct tapped);
    tapped->stage = CONTAINER_OF(stage, struct tap_stage, stage);
    list_append(&tapped->stage->tap->calls, &tapped->node);
    relay_init(&tapped->relay, tapped->stage->tap->runtime, channel, on_front_call);
    begin_attempt(tapped);
    relay_open(&tapped->relay, tapped->stage->next);
}

static void watch_upstream(struct tapped *tapped, const struct message *message)
{
    struct seen_attempt *attempt = tapped->attempt;
    if (message_is_final_head(message))
        tapped->response = head_retain(message->head);
    if (message->kind == MESSAGE_DATA)
        keep_start(tapped, message->data);
    else if (tapped->response)
        attempt->upstream_status = message_result(message, tapped->response).status;
    attempt->upstream_length = tapped->length;
    if (message->kind != MESSAGE_END)
        return;
    attempt->upstream_body =
        random_derive_text((uint64_t)tapped->length, buffer_slice(&tapped->body)) | 1;
    if (tapped->response && !attempt_is_statement(attempt))
        redact_learn(tapped->stage->tap->secrets, tapped->response, buffer_slice(&tapped->body));
}

static void on_back_call(struct task *task)
{
    struct tapped *tapped = CONTAINER_OF(task, struct tapped, relay.task);
    struct relay *relay = &tapped->relay;
    relay_request(relay);
    RELAY_EACH (message, relay)
        watch_upstream(tapped, message);
    if (relay_is_over(relay))
        tapped_free(tapped);
}

/* The faults pass a call on in its own context, which so leads back to its attempt. */
static struct seen_attempt *attempt_in(struct wire_tap *tap, const struct call_context *context)
{
    for (struct list *node = tap->calls.previous; node != &tap->calls; node = node->previous) {
        struct tapped *tapped = CONTAINER_OF(node, struct tapped, node);
        if (channel_context(tapped->relay.caller) == context)
            return tapped->attempt;
    }
    return NULL;
}

static void back_accept(struct stage *stage, struct channel *channel)
{
    const struct tap_stage *back = CONTAINER_OF(stage, struct tap_stage, stage);
    struct seen_attempt *attempt = attempt_in(back->tap, channel_context(channel));
    if (!attempt) {
        stage_accept(back->next, channel);
        return;
    }
    attempt->was_forwarded = true;
    struct tapped *tapped = NEW(struct tapped);
    tapped->stage = back;
    tapped->attempt = attempt;
    relay_init(&tapped->relay, back->tap->runtime, channel, on_back_call);
    relay_open(&tapped->relay, back->next);
}

void wire_tap_init(struct wire_tap *tap, struct runtime *runtime, struct run_log *log)
{
    *tap = (struct wire_tap){.runtime = runtime, .log = log, .secrets = secrets_new()};
    list_init(&tap->stages);
    list_init(&tap->calls);
}

static struct tap_stage *add_stage(struct wire_tap *tap, struct stage *next)
{
    struct tap_stage *stage = NEW(struct tap_stage);
    *stage = (struct tap_stage){.stage.accept = back_accept, .tap = tap, .next = next};
    list_append(&tap->stages, &stage->node);
    return stage;
}

struct stage *wire_tap_front(struct wire_tap *tap, const struct tap_origin *origin,
                             struct stage *next)
{
    struct tap_stage *front = add_stage(tap, next);
    front->stage.accept = front_accept;
    front->origin = *origin;
    return &front->stage;
}

struct stage *wire_tap_back(struct wire_tap *tap, struct stage *next)
{
    return &add_stage(tap, next)->stage;
}

void wire_tap_refresh(struct wire_tap *tap)
{
    LIST_EACH (node, &tap->calls)
        refresh(CONTAINER_OF(node, struct tapped, node));
}

void wire_tap_freeze(struct wire_tap *tap)
{
    wire_tap_refresh(tap);
    LIST_EACH (node, &tap->calls)
        CONTAINER_OF(node, struct tapped, node)->attempt = NULL;
}

void wire_tap_deinit(struct wire_tap *tap)
{
    INVARIANT(list_is_empty(&tap->calls));
    secrets_free(tap->secrets);
    LIST_EACH (node, &tap->stages)
        free(CONTAINER_OF(node, struct tap_stage, node));
}
