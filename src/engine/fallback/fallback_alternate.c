/* Another dependency takes the request: any read, or a write that was certainly never sent. */
#include <stdlib.h>

#include "base/math/random.h"
#include "core/message/stream_detector.h"
#include "core/trace.h"
#include "engine/attempt.h"
#include "engine/fallback/fallback.h"

struct alternate_stage {
    struct fallback_stage base;
    struct alternate alternate;
};

struct diversion {
    struct fallback_call call;
    struct upload upload;
    struct channel *primary; /* With its failure unread, while the alternate is tried. */
    int64_t deadline_ns;
    int64_t seen_wait_ns;
    struct stream_detector detector; /* Of the alternate's response. */
};

static const struct alternate *alternate_of(const struct diversion *diversion)
{
    return &CONTAINER_OF(diversion->call.stage, struct alternate_stage, base)->alternate;
}

/* The first dependency may have used all of `total`, so the alternate is given as much again. */
static void divert(struct diversion *diversion)
{
    struct relay *relay = &diversion->call.relay;
    struct call_context *context = channel_context(relay->caller);
    struct head *request = channel_request(relay->caller);
    int64_t now_ns = relay_now(relay);
    if (!diversion->upload.is_repeatable || now_ns >= context->deadline_ns ||
        (!head_is_read(request) && context->request_state->was_sent)) {
        diversion->call.is_decided = true;
        return;
    }
    context->request_state->tried_alternate = true;
    TRACE(context->request_state, "fallback alternate");
    diversion->deadline_ns =
        LESSER(context->deadline_ns, now_ns + diversion->call.stage->route.total_ns);
    context = call_context_new_child(context, random_derive_text(0, SLICE("alternate")), now_ns);
    context->deadline_ns = diversion->deadline_ns;
    context->deadline_pauses = true;
    diversion->primary = relay->next;
    relay->next = call_open(alternate_of(diversion)->stage, request, context, &relay->task);
    call_context_release(context);
    upload_rewind(&diversion->upload);
    upload_pump(&diversion->upload, relay->caller, relay->next);
}

/* The caller gets the first failure after all. */
static void turn_back(struct diversion *diversion)
{
    struct relay *relay = &diversion->call.relay;
    channel_close(&relay->next);
    relay->next = diversion->primary;
    diversion->primary = NULL;
    diversion->deadline_ns = NEVER;
    diversion->call.is_decided = true;
}

static void take_response(struct diversion *diversion)
{
    struct relay *relay = &diversion->call.relay;
    struct message message = channel_take(relay->next);
    /* Its own default keeps that mark, or a queue above would take the write for delivered. */
    bool has_served = !head_is_fallback_named(message.head, "default");
    channel_request_state(relay->caller)->alternate_served = has_served;
    const struct head *request = channel_request(relay->caller);
    struct head *head = head_with(message.head, SLICE("Squall-Fallback"),
                                  slice_of(has_served ? "alternate" : "default"));
    head->is_open_ended = stream_is_declared(head, request);
    if (head->is_open_ended)
        diversion->deadline_ns = NEVER;
    stream_detector_init(&diversion->detector, head, request, relay_now(relay));
    channel_send_head(relay->caller, head);
    message_release(message);
    channel_close(&diversion->primary);
    diversion->call.is_decided = true;
}

/* The first failure says that the write was never sent, which would invite a repeat. */
static bool is_write_in_doubt(const struct channel *caller)
{
    return !head_is_read(channel_request(caller)) && channel_request_state(caller)->in_doubt;
}

/* Only a success will do: an alternate that says 404 has served no one. */
static void await_alternate(struct diversion *diversion)
{
    struct relay *relay = &diversion->call.relay;
    struct request_state *request_state = channel_request_state(relay->caller);
    struct call_result result = fallback_await_result(relay);
    if (result.kind == RESULT_SUCCESS) {
        take_response(diversion);
    } else if (result.kind != RESULT_NONE && is_write_in_doubt(relay->caller)) {
        channel_close(&diversion->primary);
        diversion->call.is_decided = true;
    } else if (result.kind != RESULT_NONE) {
        request_state->was_sent |= result.response && !alternate_of(diversion)->has_engine;
        turn_back(diversion);
    } else if (relay_now(relay) >= diversion->deadline_ns) {
        request_state_doubt(request_state);
        if (is_write_in_doubt(relay->caller))
            channel_abort(&relay->caller, failure_past_total(request_state));
        turn_back(diversion);
    }
}

static void pass_response(struct diversion *diversion)
{
    struct relay *relay = &diversion->call.relay;
    upload_forget(&diversion->upload);
    relay_request(relay);
    RELAY_EACH (message, relay)
        if (message->kind == MESSAGE_DATA && diversion->deadline_ns != NEVER)
            stream_detector_feed(&diversion->detector, blob_slice(message->data), relay_now(relay));
    if (relay_is_over(relay) || relay_now(relay) < diversion->deadline_ns)
        return;
    if (stream_detector_finds(&diversion->detector) &&
        !channel_request_state(relay->caller)->throttles)
        diversion->deadline_ns = NEVER;
    else
        channel_abort(&relay->caller, failure_past_total(channel_request_state(relay->caller)));
}

/* The alternate's time does not run while the engine waits for the caller. */
static void discount_caller(struct diversion *diversion)
{
    struct relay *relay = &diversion->call.relay;
    struct call_context *context = channel_context(relay->caller);
    int64_t waited_ns = call_context_catch_up(context, &diversion->seen_wait_ns, relay_now(relay));
    if (diversion->deadline_ns != NEVER)
        diversion->deadline_ns = LESSER(diversion->deadline_ns + waited_ns, context->deadline_ns);
}

static void on_diversion(struct task *task)
{
    struct diversion *diversion = CONTAINER_OF(task, struct diversion, call.relay.task);
    struct relay *relay = &diversion->call.relay;
    discount_caller(diversion);
    upload_pump(&diversion->upload, relay->caller, relay->next);
    if (!diversion->primary && fallback_await_failure(&diversion->call))
        divert(diversion);
    if (diversion->primary)
        await_alternate(diversion);
    if (diversion->call.is_decided)
        pass_response(diversion);
    if (!relay_is_over(relay)) {
        relay_wake_at(relay, request_state_wake_time(channel_request_state(relay->caller),
                                                     diversion->deadline_ns, relay_now(relay)));
        return;
    }
    channel_close(&diversion->primary);
    relay_deinit(relay);
    message_buffer_clear(&diversion->upload.message_buffer);
    free(diversion);
}

static void alternate_accept(struct stage *base, struct channel *channel)
{
    struct fallback_stage *stage = CONTAINER_OF(base, struct fallback_stage, stage);
    if (channel_request(channel)->upgrade) {
        stage_accept(stage->route.stage, channel);
        return;
    }
    struct diversion *diversion = xmalloc(sizeof(*diversion));
    *diversion = (struct diversion){
        .upload = {.message_buffer.pool = stage->route.message_buffers, .is_repeatable = true},
        .deadline_ns = NEVER,
    };
    fallback_call_init(&diversion->call, stage, channel, on_diversion);
}

struct stage *alternate_stage_new(const struct fallback_stage *base, struct alternate alternate)
{
    struct alternate_stage *stage = NEW(struct alternate_stage);
    *stage = (struct alternate_stage){*base, alternate};
    stage->base.stage = (struct stage){.accept = alternate_accept, .free = fallback_stage_free};
    return &stage->base.stage;
}
