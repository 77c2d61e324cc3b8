#include "capture/recorder.h"

#include <stdlib.h>

#include "base/buffer.h"
#include "core/relay.h"

struct recorder {
    struct stage stage;
    struct runtime *runtime;
    struct capture *capture;
    struct url origin;
    struct stage *next;
};

struct kept_body {
    struct buffer bytes;
    bool is_too_large;
    bool has_ended;
};

struct recording {
    struct relay relay;
    struct capture *capture;
    struct capture_entry *entry;
    struct kept_body request, response;
    int64_t started_ns;
};

static void give_up(struct capture *capture, struct kept_body *body)
{
    capture->bytes -= body->bytes.length;
    capture->over_limit++;
    buffer_deinit(&body->bytes);
    body->is_too_large = true;
}

static void keep(struct capture *capture, struct kept_body *body, struct slice bytes)
{
    if (body->is_too_large)
        return;
    if (body->bytes.length + bytes.length <= CAPTURE_BODY_LIMIT &&
        capture_try_reserve(capture, bytes.length))
        buffer_append(&body->bytes, bytes);
    else
        give_up(capture, body);
}

static struct blob *take_bytes(struct kept_body *body)
{
    struct blob *blob = body->bytes.length ? blob_new(buffer_slice(&body->bytes)) : NULL;
    buffer_deinit(&body->bytes);
    return blob;
}

static bool is_tunnel(const struct capture_entry *entry)
{
    return entry->response.head && entry->response.head->upgrade;
}

static void note_request(struct recording *recording, const struct message *message)
{
    if (message->kind == MESSAGE_DATA && !is_tunnel(recording->entry))
        keep(recording->capture, &recording->request, blob_slice(message->data));
    recording->request.has_ended |= message->kind == MESSAGE_END;
}

static void note_head(struct recording *recording, struct head *head)
{
    /* The 502 that stands for a failure is Squall's, and not the upstream's. */
    const struct call_context *context = channel_context(recording->relay.caller);
    if (head_is_from_squall(head) && context && context->request_state &&
        context->request_state->failure.reason)
        recording->entry->failure = context->request_state->failure;
    else if (capture_try_reserve(recording->capture, capture_head_size(head)))
        recording->entry->response.head = head_retain(head);
    else
        give_up(recording->capture, &recording->response);
}

/* The entry is complete from here on, though the request's body may still be passing. */
static void end_entry(struct recording *recording)
{
    struct capture_entry *entry = recording->entry;
    const struct head *head = entry->response.head;
    /* A caller that has all the bytes that it was promised need not wait for the end. */
    bool is_whole = recording->response.has_ended ||
                    (head && (!head_has_body(head, entry->request.head) ||
                              head->length == (int64_t)recording->response.bytes.length));
    entry->was_abandoned = !is_whole;
    entry->duration_ns = relay_now(&recording->relay) - recording->started_ns;
    entry->response.body = take_bytes(&recording->response);
    entry->gap = is_tunnel(entry)                   ? CAPTURE_GAP_TUNNEL
                 : recording->response.is_too_large ? CAPTURE_GAP_TOO_LARGE
                 : head || entry->failure.reason    ? NULL
                                                    : "the caller left before its response came";
    recording->response.has_ended = true;
}

static void note_response(struct recording *recording, const struct message *message)
{
    struct capture_entry *entry = recording->entry;
    if (message_is_final_head(message))
        note_head(recording, message->head);
    else if (message->kind == MESSAGE_DATA && entry->response.head && !is_tunnel(entry))
        keep(recording->capture, &recording->response, blob_slice(message->data));
    else if (message->kind == MESSAGE_END)
        entry->trailers = head_retain(message->head);
    else if (message->kind == MESSAGE_ABORT)
        entry->failure = message->failure;
    if (message_is_last(message)) {
        recording->response.has_ended = true;
        end_entry(recording);
    }
}

static void on_recording(struct task *task)
{
    struct recording *recording = CONTAINER_OF(task, struct recording, relay.task);
    struct relay *relay = &recording->relay;
    while (channel_peek(relay->caller) && channel_has_room(relay->next)) {
        note_request(recording, channel_peek(relay->caller));
        channel_pass(relay->caller, relay->next);
    }
    RELAY_EACH (message, relay)
        note_response(recording, message);
    if (!relay_is_over(relay))
        return;

    /* What has arrived is known, even if the caller no longer wants it. */
    while (channel_peek(relay->next)) {
        struct message message = channel_take(relay->next);
        note_response(recording, &message);
        message_release(message);
    }
    if (!recording->response.has_ended)
        end_entry(recording);
    struct capture_entry *entry = recording->entry;
    int64_t length = entry->request.head->length;
    entry->lacks_request_body = recording->request.is_too_large ||
                                (!recording->request.has_ended && length != LENGTH_NONE &&
                                 length != (int64_t)recording->request.bytes.length);
    if (!entry->lacks_request_body)
        entry->request.body = take_bytes(&recording->request);
    buffer_deinit(&recording->request.bytes);
    relay_deinit(relay);
    capture_release(recording->capture);
    free(recording);
}

/* A head holds its caller's connection, which the capture may outlive. */
static struct head *detach(const struct head *request)
{
    struct head_draft draft;
    draft_init(&draft, request);
    draft.head.downstream = NULL;
    return head_build(&draft);
}

static void recorder_accept(struct stage *stage, struct channel *channel)
{
    struct recorder *recorder = CONTAINER_OF(stage, struct recorder, stage);
    struct head *request = detach(channel_request(channel));
    struct capture_entry *entry = capture_add(recorder->capture, &recorder->origin, request);
    head_release(request);
    if (!entry) {
        stage_accept(recorder->next, channel);
        return;
    }
    entry->started_ns = runtime_wall_ns(recorder->runtime);
    entry->lacks_request_body = true;
    entry->gap = "it had not ended when the capture did";

    struct recording *recording = NEW(struct recording);
    recording->capture = capture_retain(recorder->capture);
    recording->entry = entry;
    recording->started_ns = recorder->runtime->now_ns;
    relay_init(&recording->relay, recorder->runtime, channel, on_recording);
    relay_open(&recording->relay, recorder->next);
}

static void recorder_free(struct stage *stage)
{
    struct recorder *recorder = CONTAINER_OF(stage, struct recorder, stage);
    capture_release(recorder->capture);
    free(recorder);
}

struct stage *recorder_new(struct runtime *runtime, struct capture *capture,
                           const struct url *origin, struct stage *next)
{
    struct recorder *recorder = NEW(struct recorder);
    *recorder = (struct recorder){
        .stage = {.accept = recorder_accept, .free = recorder_free},
        .runtime = runtime,
        .capture = capture_retain(capture),
        .origin = *origin,
        .next = next,
    };
    return &recorder->stage;
}
