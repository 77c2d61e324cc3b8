#include "engine/attempt.h"

#include <stdlib.h>

#include "base/freelist.h"
#include "core/downstream.h"
#include "core/message/stream_detector.h"
#include "core/relay.h"
#include "core/trace.h"

struct attempt_stage {
    struct stage stage;
    struct runtime *runtime;
    struct timeout_config config;
    struct message_buffer_pool *message_buffers;
    struct stage *next;
};

struct attempt {
    struct relay relay;
    const struct timeout_config *config;
    struct call_context *context; /* Held by the call to the next stage. */
    int64_t started_ns;
    int64_t deadline_ns; /* The earlier of its own and the request's; NEVER for a stream. */
    int64_t seen_wait_ns;
    int64_t wait_at_start_ns; /* The request's wait for its caller. */
    int64_t heard_ns;         /* When bytes last moved, either way. */
    int64_t lag_at_start_ns;
    struct stream_detector detector;
    struct message_buffer held; /* A response that may yet prove to be a stream. */
    struct head *grpc_response; /* Kept for the trace, since its status comes later. */
    bool is_grpc;
    bool has_response;
    bool has_stream;
    bool is_settled;
    bool is_stalled; /* The caller's HTTP/2 stream was blocked when it last looked. */
};

struct failure failure_past_total(const struct request_state *request_state)
{
    return (struct failure){
        .kind = FAILURE_TIMEOUT,
        .reason = request_state->budget_is_callers ? "the caller's time budget ran out"
                                                   : "the total timeout passed",
        .out_of_budget = request_state->budget_is_callers,
    };
}

static void note_failure(struct attempt *attempt, struct failure failure)
{
    struct request_state *request_state = attempt->context->request_state;
    attempt->is_settled = true;
    request_state_fail_attempt(request_state, failure);
    TRACE(request_state, "failure %s: %s", failure_names[failure.kind], failure.reason);
    int64_t lag_ns = attempt->relay.task.runtime->lag.total_ns - attempt->lag_at_start_ns;
    if (failure.kind == FAILURE_TIMEOUT &&
        lag_ns * 2 > relay_now(&attempt->relay) - attempt->started_ns)
        request_state_count(request_state, EVENT_LAGGED);
}

/* Whether the response is stopped for the caller's HTTP/2 stream, or has been until now. */
static bool was_stalled(struct attempt *attempt)
{
    struct relay *relay = &attempt->relay;
    struct downstream *downstream = downstream_pacing(channel_request(relay->caller)->downstream,
                                                      attempt->context->request_state);
    bool was = attempt->is_stalled;
    attempt->is_stalled = downstream && downstream->blocked_writers[BODY_OF_RESPONSE];
    if (downstream)
        signal_wait(&downstream->flow, &relay->waiter, &relay->task);
    return was || attempt->is_stalled;
}

/* Only the dependency's own silence counts: not a dial, nor a caller slow to send or to read. By
 * default, neither does a stream's silence between two records. */
static int64_t read_deadline(struct attempt *attempt)
{
    if (attempt->deadline_ns == NEVER && !attempt->config->read_is_set &&
        !attempt->detector.is_in_record)
        return NEVER;
    const struct dialing *dialing = attempt->context->dialing;
    struct relay *relay = &attempt->relay;
    bool awaits_upload = !relay->next->has_ended && !channel_peek(relay->caller) &&
                         !channel_request(relay->caller)->upgrade;
    if (was_stalled(attempt) || dialing->in_progress || awaits_upload || channel_peek(relay->next))
        attempt->heard_ns = relay_now(relay);
    return GREATER(attempt->heard_ns, dialing->ended_ns) +
           request_state_timeout(attempt->context->request_state, attempt->config->read_ns);
}

static struct failure timeout_of(const struct attempt *attempt)
{
    const struct request_state *request_state = attempt->context->request_state;
    struct failure failure = {.kind = FAILURE_TIMEOUT, .reason = "the attempt timeout passed"};
    if (relay_now(&attempt->relay) < attempt->deadline_ns)
        failure.reason = "the read timeout passed";
    else if (attempt->deadline_ns == request_state->deadline_ns)
        failure = failure_past_total(request_state);
    failure.was_sent = !attempt->context->dialing->in_progress;
    return failure;
}

/* Servers give up on slow peers too: with an error or a reset during the upload, or by breaking off
 * a response that is not being read. */
static enum caller_fault blame_caller(const struct attempt *attempt, struct call_result result)
{
    const struct request_state *request_state = attempt->context->request_state;
    bool is_uploading = !attempt->relay.next->has_ended;
    bool may_have_given_up;
    /* A gRPC server expects its clients to stream at their own pace. */
    if (attempt->is_grpc)
        return CALLER_FAULT_NONE;
    if (result.kind != RESULT_FAILURE) {
        if (!is_uploading || result.kind == RESULT_SUCCESS ||
            head_get(result.response, SLICE("Squall-Fault")).data)
            return CALLER_FAULT_NONE;
        if (result.status == 408 && request_state->paused_ns != NEVER)
            return CALLER_FAULT_CERTAIN;
        may_have_given_up = true;
    } else {
        struct failure failure = result.failure;
        may_have_given_up = (is_uploading || attempt->has_response) && !failure.injected &&
                            (failure.kind == FAILURE_RESET || failure.kind == FAILURE_TRUNCATED);
    }
    bool was_held_up = request_state->caller_wait_ns - attempt->wait_at_start_ns >= SLOW_CALLER_NS;
    return may_have_given_up && was_held_up ? CALLER_FAULT_POSSIBLE : CALLER_FAULT_NONE;
}

static void begin_stream(struct attempt *attempt)
{
    attempt->has_stream = true;
    attempt->deadline_ns = NEVER;
}

static void begin_response(struct attempt *attempt, const struct message *message)
{
    struct relay *relay = &attempt->relay;
    struct call_result result = call_result_of(message->head, NULL, NULL);
    attempt->has_response = true;
    if (call_result_is_pending(&result))
        attempt->grpc_response = head_retain(message->head);
    TRACE(attempt->context->request_state, "response %d%s%s", message->head->status,
          result.grpc ? ", gRPC " : "", result.grpc ? grpc_code_name(result.grpc) : "");
    attempt->context->request_state->caller_fault = blame_caller(attempt, result);
    request_state_note_sent(attempt->context->request_state);
    if (head_is_stream(message->head))
        begin_stream(attempt);
    else if (!relay->next->peer->has_ended)
        stream_detector_init(&attempt->detector, message->head, channel_request(relay->caller),
                             relay_now(relay));
    /* Only a streaming method responds while its request is open. */
    if (attempt->detector.format == STREAM_GRPC && !relay->next->has_ended)
        attempt->detector.is_certain = true;
}

static void watch(struct attempt *attempt, const struct message *message)
{
    struct request_state *request_state = attempt->context->request_state;
    attempt->heard_ns = relay_now(&attempt->relay);
    if (message_is_final_head(message)) {
        begin_response(attempt, message);
    } else if (message->kind == MESSAGE_DATA) {
        stream_detector_feed(&attempt->detector, blob_slice(message->data), attempt->heard_ns);
    } else if (message->kind == MESSAGE_END) {
        attempt->is_settled = true;
        if (attempt->grpc_response)
            TRACE(request_state, "trailers gRPC %s",
                  grpc_code_name(message_result(message, attempt->grpc_response).grpc));
    } else if (message->kind == MESSAGE_ABORT && !attempt->is_settled) {
        enum caller_fault fault = blame_caller(attempt, message_result(message, NULL));
        request_state->caller_fault = GREATER(request_state->caller_fault, fault);
        note_failure(attempt, message->failure);
    }
}

static void release_held(struct attempt *attempt, bool is_stream)
{
    if (is_stream) {
        struct head **head = &attempt->held.messages[0].head, *unmarked = *head;
        *head = head_as_stream(unmarked);
        head_release(unmarked);
        begin_stream(attempt);
        attempt->context->request_state->stream_hold_ns =
            relay_now(&attempt->relay) - attempt->detector.grace_ends_ns + STREAM_GRACE_NS;
    } else {
        attempt->detector.format = STREAM_NONE;
    }
    message_buffer_replay(&attempt->held, attempt->relay.caller);
    message_buffer_clear(&attempt->held);
}

/* While a fault paces a body, its slowness shows nothing, unless it was declared a stream. */
static bool can_judge_pace(const struct attempt *attempt)
{
    return !attempt->context->request_state->throttles || attempt->detector.is_certain ||
           attempt->detector.format == STREAM_DECLARED;
}

/* Returns the next message. */
static struct message *pass_or_hold(struct attempt *attempt, struct message *message)
{
    struct relay *relay = &attempt->relay;
    if (attempt->detector.format == STREAM_NONE || attempt->has_stream)
        return relay_advance(relay, message);
    bool is_last = message_is_last(message),
         fits = message_buffer_has_room(&attempt->held, message);
    message_buffer_append(&attempt->held, channel_take(relay->next));
    if (is_last || !fits)
        release_held(attempt, !is_last && can_judge_pace(attempt) &&
                                  stream_detector_guesses(&attempt->detector));
    return relay_peek(relay);
}

/* Returns when to look again, if nothing comes before then. */
static int64_t release_if_stream(struct attempt *attempt)
{
    if (!attempt->held.count || !can_judge_pace(attempt) ||
        !stream_detector_finds(&attempt->detector))
        return NEVER;
    int64_t due_ns = LESSER(attempt->detector.grace_ends_ns, attempt->deadline_ns);
    if (relay_now(&attempt->relay) < due_ns && !attempt->detector.is_certain)
        return due_ns;
    release_held(attempt, true);
    return NEVER;
}

/* The attempt's time does not run while the engine waits for the caller. */
static void discount_caller(struct attempt *attempt)
{
    struct call_context *context = attempt->context;
    int64_t waited_ns =
        call_context_catch_up(context->parent, &attempt->seen_wait_ns, relay_now(&attempt->relay));
    if (waited_ns && attempt->deadline_ns != NEVER)
        context->deadline_ns = attempt->deadline_ns =
            LESSER(attempt->deadline_ns + waited_ns, context->request_state->deadline_ns);
}

static void discount_dial(struct attempt *attempt)
{
    struct call_context *context = attempt->context;
    const struct dialing *dialing = context->dialing;
    int64_t from_ns = dialing->in_progress ? relay_now(&attempt->relay) : dialing->ended_ns;
    int64_t deadline_ns =
        LESSER(from_ns + attempt->config->attempt_ns, context->request_state->deadline_ns);
    if (deadline_ns > attempt->deadline_ns)
        context->deadline_ns = attempt->deadline_ns = deadline_ns;
}

/* A caller that shares our deadline may leave a moment before our own timer fires. */
static void note_cancellation(struct attempt *attempt)
{
    if (relay_now(&attempt->relay) >= attempt->deadline_ns)
        note_failure(attempt, timeout_of(attempt));
    else if (!attempt->context->dialing->in_progress)
        request_state_doubt(attempt->context->request_state);
}

static void end_if_late(struct attempt *attempt)
{
    struct relay *relay = &attempt->relay;
    int64_t grace_ends_ns = release_if_stream(attempt);
    int64_t silence_ends_ns = read_deadline(attempt);
    if (relay_now(relay) < LESSER(attempt->deadline_ns, silence_ends_ns)) {
        int64_t wake_ns = request_state_wake_time(attempt->context->request_state,
                                                  attempt->deadline_ns, relay_now(relay));
        relay_wake_at(relay, LESSER(wake_ns, LESSER(grace_ends_ns, silence_ends_ns)));
        return;
    }
    note_failure(attempt, timeout_of(attempt));
    channel_abort(&relay->caller, attempt->context->request_state->failure);
}

static void on_attempt(struct task *task)
{
    struct attempt *attempt = CONTAINER_OF(task, struct attempt, relay.task);
    struct relay *relay = &attempt->relay;
    discount_caller(attempt);
    if (attempt->config->attempt_follows_dial)
        discount_dial(attempt);
    if (relay_request(relay))
        attempt->heard_ns = relay_now(relay);
    for (struct message *message = relay_peek(relay); message;
         message = pass_or_hold(attempt, message))
        watch(attempt, message);

    if (!relay_is_over(relay))
        end_if_late(attempt);
    else if (!attempt->is_settled && !attempt->context->request_state->failure.reason)
        note_cancellation(attempt);
    if (!relay_is_over(relay))
        return;
    relay_deinit(relay);
    message_buffer_clear(&attempt->held);
    if (attempt->grpc_response)
        head_release(attempt->grpc_response);
    FREELIST_GIVE(attempt);
}

static void attempt_accept(struct stage *base, struct channel *channel)
{
    struct attempt_stage *stage = CONTAINER_OF(base, struct attempt_stage, stage);
    struct request_state *request_state = channel_request_state(channel);
    int64_t now_ns = stage->runtime->now_ns;
    int64_t wait_ns = 0;
    call_context_catch_up(channel_context(channel), &wait_ns, now_ns);
    request_state->caller_fault = CALLER_FAULT_NONE;
    if (now_ns >= request_state->deadline_ns) {
        request_state->failure = failure_past_total(request_state);
        channel_abort(&channel, request_state->failure);
        return;
    }
    if (request_state->events[EVENT_ATTEMPT])
        request_state_count(request_state, EVENT_RETRY);
    request_state_count(request_state, EVENT_ATTEMPT);
    TRACE(request_state, "attempt %d", request_state->events[EVENT_ATTEMPT]);
    request_state->failure = (struct failure){0};

    struct call_context *context = call_context_new_child(
        channel_context(channel), request_state->events[EVENT_ATTEMPT], now_ns);
    context->deadline_ns =
        LESSER(now_ns + request_state_timeout(request_state, stage->config.attempt_ns),
               request_state->deadline_ns);
    context->deadline_pauses = true;
    /* A gRPC stream may send no head until its first message, however long that takes. */
    const struct head *request = channel_request(channel);
    bool is_open_ended = request->is_grpc && head_has_trait(request, TRAIT_STREAMING);
    if (is_open_ended) {
        context->deadline_ns = context->parent->deadline_ns;
        context->deadline_pauses = context->parent->deadline_pauses;
    }
    context->own_dialing.left_ns = stage->config.connect_ns;
    context->dialing = &context->own_dialing;

    struct attempt *attempt = FREELIST_TAKE(struct attempt);
    *attempt = (struct attempt){
        .config = &stage->config,
        .context = context,
        .started_ns = now_ns,
        .deadline_ns = is_open_ended ? NEVER : context->deadline_ns,
        .is_grpc = request->is_grpc,
        .seen_wait_ns = wait_ns,
        .wait_at_start_ns = wait_ns,
        .heard_ns = now_ns,
        .held.pool = stage->message_buffers,
        .lag_at_start_ns = stage->runtime->lag.total_ns,
    };
    relay_init(&attempt->relay, stage->runtime, channel, on_attempt);
    /* Its task still runs at once, to set the timer. */
    relay_prepare(&attempt->relay, channel_request(channel), context);
    relay_request(&attempt->relay);
    stage_accept(stage->next, attempt->relay.next->peer);
    call_context_release(context);
}

static void attempt_stage_free(struct stage *stage)
{
    free(CONTAINER_OF(stage, struct attempt_stage, stage));
}

struct stage *attempt_stage_new(struct runtime *runtime, const struct timeout_config *config,
                                struct message_buffer_pool *message_buffers, struct stage *next)
{
    struct attempt_stage *stage = NEW(struct attempt_stage);
    *stage = (struct attempt_stage){{.accept = attempt_accept, .free = attempt_stage_free},
                                    runtime,
                                    *config,
                                    message_buffers,
                                    next};
    return &stage->stage;
}
