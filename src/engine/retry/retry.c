#include "engine/retry/retry.h"

#include <stdlib.h>

#include "base/freelist.h"
#include "base/math/random.h"
#include "core/downstream.h"
#include "core/relay.h"
#include "core/trace.h"
#include "engine/attempt.h"

#define NOT_ASKED INT64_C(-1)
#define NO_RETRY NEVER

/* A held response stays in memory until its caller has read it. While slow callers have left this
 * much unread, only the start of a success is held. */
#define UNREAD_LIMIT (16 * MIB)
#define ALWAYS_HELD (16 * KIB)

/* About what the channels between this stage and a blocked HTTP/2 stream take of a held body. */
#define HELD_FURTHER_OUT (128 * KIB)

struct retrying {
    struct relay relay;
    struct retry_stage *stage;
    enum { RETRY_HOLDING, RETRY_WAITING, RETRY_STREAMING } step;
    struct upload upload;
    struct message_buffer response; /* Of the try under way. */
    struct message_buffer previous; /* Of the try before, in case this one is never made. */
    struct head
        *passed; /* The head of a response that is passing, if the throttle needs its end. */
    uint32_t tries;
    uint32_t backoffs;   /* So far. gRPC's pushback starts them again. */
    bool is_limited;     /* It has a place under the limit on retries. */
    size_t unread_bytes; /* Its part of the stage's. */
    bool has_overflowed; /* It sent on what it held before the response ended. */
    int64_t backoff_ns;
    int64_t retry_at_ns;
};

static bool decides_on_head(const struct retry_config *config)
{
    return config->kind >= RETRY_ENVOY;
}

/* These have no look ahead, so a wait that is too long ends in the total timeout. */
static bool waits_out_deadline(const struct retry_config *config)
{
    return config->kind == RETRY_GRPC || config->kind == RETRY_POLLY;
}

static bool breaker_is_closed(const struct retry_stage *stage)
{
    return !stage->breaker_stage || stage->breaker_stage->breaker->state == BREAKER_CLOSED;
}

static void start_try(struct retrying *retrying)
{
    struct relay *relay = &retrying->relay;
    retrying->step = RETRY_HOLDING;
    retrying->tries++;
    retrying->stage->limit.tries++;
    relay_prepare(relay, channel_request(relay->caller), channel_context(relay->caller));
    upload_pump(&retrying->upload, relay->caller, relay->next);
    relay_send(relay, retrying->stage->next);
}

static void close_try(struct retrying *retrying)
{
    retrying->stage->limit.tries -= retrying->relay.next != NULL;
    channel_close(&retrying->relay.next);
}

static void leave_limit(struct retrying *retrying)
{
    retrying->stage->limit.retries -= retrying->is_limited;
    retrying->is_limited = false;
}

/* To Envoy, a gRPC status stands for no HTTP status. */
static bool envoy_retries(const struct retry_config *config, const struct call_result *result)
{
    if (result->kind != RESULT_FAILURE)
        return result_set_has_status(&config->on, result->response->status) ||
               config->on.grpc_codes >> result->grpc & 1;
    return result->failure.kind != FAILURE_REJECTED && !result->failure.out_of_budget &&
           (result_set_has(&config->on, result) ||
            (config->retries_unsent && !result->failure.was_sent));
}

/* What a gRPC client makes of a result. In a call that is not gRPC, a status stands for one. */
static enum grpc_code grpc_code_of(const struct call_result *result)
{
    if (result->kind == RESULT_FAILURE)
        return result->failure.kind == FAILURE_REJECTED ? GRPC_NO_CODE
                                                        : grpc_code_of_failure(result->failure);
    return result->response->is_grpc ? result->grpc : grpc_code_from_status(result->status);
}

static bool is_retried(const struct retry_config *config, const struct call_result *result)
{
    if (config->kind == RETRY_ENVOY)
        return envoy_retries(config, result);
    return config->kind == RETRY_GRPC ? config->on.grpc_codes >> grpc_code_of(result) & 1
                                      : result_set_has(&config->on, result);
}

/* Every attempt counts, even one that cannot be retried any more. */
static void tell_throttle(struct retry_stage *stage, struct call_result result)
{
    if (!stage->config.throttle.capacity)
        return;
    if (grpc_code_of(&result) == GRPC_OK)
        retry_throttle_note_success(&stage->throttle, &stage->config.throttle);
    else if (is_retried(&stage->config, &result))
        retry_throttle_note_failure(&stage->throttle, &stage->config.throttle);
}

static void finish_with(struct retrying *retrying, struct message_buffer *response)
{
    retrying->step = RETRY_STREAMING;
    message_buffer_replay(response, retrying->relay.caller);
}

/* The wait that the dependency asks for before a retry of what just ended, or NOT_ASKED; or
 * NO_RETRY if it is not of a kind to retry. */
static int64_t asked_wait(const struct retrying *retrying)
{
    const struct retry_config *config = &retrying->stage->config;
    struct call_result result = message_buffer_result(&retrying->response);
    if (result.kind == RESULT_FAILURE) {
        bool may_pass = (config->kind != RETRY_NATIVE || !result.failure.permanent) &&
                        !result.failure.out_of_budget;
        return may_pass && is_retried(config, &result) ? NOT_ASKED : NO_RETRY;
    }

    int status = result.status;
    int64_t asked_ns = NOT_ASKED;
    if (status == 429 || status == 503 || status == 409 || result.grpc ||
        config->kind == RETRY_POLLY)
        asked_ns = call_result_retry_after(&result, runtime_wall_ns(retrying->stage->runtime));
    bool still_running = !decides_on_head(config) && status == 409 && asked_ns >= 0 &&
                         head_idempotency_key(channel_request(retrying->relay.caller)).length;
    if (!still_running && !is_retried(config, &result))
        return NO_RETRY;
    if (!config->honours_retry_after)
        return NOT_ASKED;
    if (asked_ns == NO_RETRY)
        TRACE(channel_request_state(retrying->relay.caller),
              "retry denied: the pushback forbids it");
    return asked_ns;
}

static int64_t choose_wait(struct retrying *retrying, int64_t asked_ns)
{
    const struct retry_config *config = &retrying->stage->config;
    const struct backoff_config *backoff = &config->backoff;
    uint64_t key =
        random_derive_text(channel_context(retrying->relay.caller)->key, SLICE("backoff"));
    if (config->kind == RETRY_GRPC && asked_ns >= 0) {
        retrying->backoffs = 0;
        return asked_ns;
    }
    retrying->backoffs++;
    retrying->backoff_ns = backoff->jitter == JITTER_POLLY_CURVE
                               ? backoff_curve_wait(backoff, retrying->backoffs, key)
                               : backoff_wait(backoff, retrying->backoffs, retrying->backoff_ns,
                                              random_derive(key, retrying->tries));
    if (asked_ns < 0)
        return retrying->backoff_ns;
    return config->kind == RETRY_POLLY      ? asked_ns
           : backoff->jitter == JITTER_NONE ? GREATER(asked_ns, retrying->backoff_ns)
                                            : asked_ns + retrying->backoff_ns;
}

/* Nothing else would show why a gRPC call had no retry. */
static void note_if_unlisted(struct retrying *retrying)
{
    struct retry_stage *stage = retrying->stage;
    struct head *request = channel_request(retrying->relay.caller);
    if (!request->is_grpc || head_has_trait(request, TRAIT_IDEMPOTENT) || head_is_write(request) ||
        decides_on_head(&stage->config))
        return;
    struct call_result result = message_buffer_result(&retrying->response);
    if (!is_retried(&stage->config, &result) || result.failure.out_of_budget)
        return;
    TRACE(channel_request_state(retrying->relay.caller),
          "retry denied: the method is not listed in grpc.reads or grpc.idempotent");
    if (!stage->unlisted)
        stage->unlisted = head_retain(request);
}

/* Decides on a retry, and if there is to be one, sets its time and charges the budget. */
static bool plan_retry(struct retrying *retrying)
{
    struct retry_stage *stage = retrying->stage;
    struct call_context *context = channel_context(retrying->relay.caller);
    if (retrying->tries < stage->config.attempts)
        note_if_unlisted(retrying);
    if (retrying->tries >= stage->config.attempts || !retrying->upload.is_repeatable ||
        (context->request_state->is_probe && stage->breaker_stage) || !breaker_is_closed(stage) ||
        context->request_state->caller_fault == CALLER_FAULT_CERTAIN)
        return false;
    int64_t asked_ns = asked_wait(retrying);
    if (asked_ns == NO_RETRY)
        return false;

    int64_t wait_ns = choose_wait(retrying, asked_ns);
    retrying->retry_at_ns = stage->runtime->now_ns + wait_ns;
    if (!waits_out_deadline(&stage->config) &&
        retrying->retry_at_ns >=
            LESSER(context->deadline_ns, context->request_state->deadline_ns)) {
        TRACE(context->request_state, "retry denied: a wait of %s would pass the deadline",
              duration_text(wait_ns).text);
        return false;
    }
    if (retry_throttle_allows(&stage->throttle, &stage->config.throttle) &&
        retry_limit_has_room(&stage->limit, &stage->config.limit) &&
        retry_budget_try_spend(&stage->budget, stage->runtime->now_ns)) {
        retrying->is_limited = true;
        stage->limit.retries++;
        TRACE(context->request_state, "wait %s before a retry", duration_text(wait_ns).text);
        return true;
    }
    TRACE(context->request_state, "retry denied: the retry budget is spent");
    request_state_count(context->request_state, EVENT_RETRY_DENIED);
    return false;
}

static void end_try(struct retrying *retrying, struct message last)
{
    leave_limit(retrying);
    if (last.kind == MESSAGE_ABORT)
        message_buffer_clear(&retrying->response);
    message_buffer_append(&retrying->response, last);
    tell_throttle(retrying->stage, message_buffer_result(&retrying->response));
    bool will_retry = plan_retry(retrying);
    close_try(retrying);
    /* A retry that was turned away leaves the request with the response that it had. Polly
     * keeps none. */
    if (last.kind == MESSAGE_ABORT && last.failure.kind == FAILURE_REJECTED &&
        retrying->tries > 1 && retrying->stage->config.kind != RETRY_POLLY) {
        message_buffer_clear(&retrying->response);
    } else if (will_retry) {
        message_buffer_clear(&retrying->previous);
        retrying->previous = retrying->response;
        retrying->response = (struct message_buffer){.pool = retrying->stage->message_buffers};
    }
    if (!will_retry) {
        finish_with(retrying, retrying->response.count ? &retrying->response : &retrying->previous);
        return;
    }
    retrying->step = RETRY_WAITING;
    upload_rewind(&retrying->upload);
}

static bool can_hold(const struct retrying *retrying, const struct message *message)
{
    const struct message_buffer *response = &retrying->response;
    if (message->kind == MESSAGE_DATA && retrying->stage->unread_bytes > UNREAD_LIMIT &&
        response->bytes + message->data->length > ALWAYS_HELD &&
        call_result_of(response->messages[0].head, NULL, NULL).kind == RESULT_SUCCESS)
        return false;
    return message_buffer_can_hold(response, message, channel_request(retrying->relay.caller));
}

static void hold(struct retrying *retrying, struct message message)
{
    struct channel *caller = retrying->relay.caller;
    if (message_is_last(&message)) {
        end_try(retrying, message);
    } else if (message.kind == MESSAGE_HEAD && head_is_interim(message.head)) {
        channel_send(caller, message);
    } else if (can_hold(retrying, &message)) {
        message_buffer_append(&retrying->response, message);
    } else {
        retrying->step = RETRY_STREAMING;
        retrying->has_overflowed = retrying->response.bytes > 0;
        message_buffer_replay(&retrying->response, caller);
        channel_send(caller, message);
        message_buffer_clear(&retrying->response);
        upload_forget(&retrying->upload);
    }
}

/* A success that has come whole is never retried, so it need not be held. Nor need any response
 * whose head decides that it is not retried. */
static bool is_final_already(const struct retrying *retrying, const struct message *message)
{
    const struct channel *callee = retrying->relay.next->peer;
    if (decides_on_head(&retrying->stage->config) && message_is_final_head(message)) {
        struct call_result result = call_result_of(message->head, NULL, NULL);
        return !is_retried(&retrying->stage->config, &result);
    }
    if (!message_is_final_head(message) || message->head->upgrade || !callee->has_ended ||
        callee->has_aborted)
        return false;
    struct call_result result = channel_peek_result(retrying->relay.next);
    return result.kind == RESULT_SUCCESS && !result_set_has(&retrying->stage->config.on, &result);
}

/* Returns the next message. */
static struct message *pass(struct retrying *retrying, struct message *message)
{
    if (retrying->stage->config.throttle.capacity && message_is_final_head(message))
        retrying->passed = head_retain(message->head);
    else if (retrying->passed && message_is_last(message))
        tell_throttle(retrying->stage, message_result(message, retrying->passed));
    return relay_advance(&retrying->relay, message);
}

static void wait_to_retry(struct retrying *retrying)
{
    struct relay *relay = &retrying->relay;
    struct breaker_stage *breaker_stage = retrying->stage->breaker_stage;
    const struct request_state *request_state = channel_request_state(relay->caller);
    int64_t deadline_ns =
        waits_out_deadline(&retrying->stage->config) ? request_state->deadline_ns : NEVER;
    if (relay_now(relay) >= deadline_ns) {
        channel_abort(&relay->caller, failure_past_total(request_state));
    } else if (!breaker_is_closed(retrying->stage)) {
        TRACE(channel_request_state(relay->caller), "retry denied: the circuit breaker opened");
        finish_with(retrying, &retrying->previous);
    } else if (relay_now(relay) >= retrying->retry_at_ns) {
        start_try(retrying);
        task_schedule(&relay->task);
    } else {
        relay_wake_at(relay, LESSER(retrying->retry_at_ns, deadline_ns));
        if (breaker_stage)
            signal_wait(&breaker_stage->changed, &relay->waiter, &relay->task);
    }
}

/* What it has sent on and the caller has not read. While there is any, the task is woken once the
 * caller has caught up. */
static size_t find_unread(struct retrying *retrying)
{
    struct relay *relay = &retrying->relay;
    struct channel *caller = relay->caller;
    if (!caller || channel_peer_closed(caller))
        return 0;
    size_t queued = channel_has_room(caller) ? 0 : caller->peer->queued_bytes;
    struct downstream *downstream =
        downstream_pacing(channel_request(caller)->downstream, channel_request_state(caller));
    /* A thousand streams can stall at once, and none shows it until it is sent something. */
    if (downstream && retrying->step == RETRY_HOLDING)
        return queued + retrying->response.bytes;
    if (!retrying->has_overflowed || !downstream)
        return queued;
    signal_wait(&downstream->flow, &relay->waiter, &relay->task);
    return downstream->blocked_writers[BODY_OF_RESPONSE] ? queued + HELD_FURTHER_OUT : queued;
}

static void count_unread(struct retrying *retrying)
{
    size_t unread = find_unread(retrying);
    retrying->stage->unread_bytes += unread - retrying->unread_bytes;
    retrying->unread_bytes = unread;
}

static void on_retrying(struct task *task)
{
    struct retrying *retrying = CONTAINER_OF(task, struct retrying, relay.task);
    struct relay *relay = &retrying->relay;
    if (relay->next)
        upload_pump(&retrying->upload, relay->caller, relay->next);
    for (struct message *message = relay_peek(relay); message;) {
        if (is_final_already(retrying, message)) {
            retrying->step = RETRY_STREAMING;
            leave_limit(retrying);
        }
        if (retrying->step == RETRY_STREAMING) {
            message = pass(retrying, message);
        } else {
            hold(retrying, channel_take(relay->next));
            message = relay_peek(relay);
        }
    }
    if (retrying->step == RETRY_WAITING && !relay_is_over(relay))
        wait_to_retry(retrying);
    count_unread(retrying);
    if (!relay_is_over(relay))
        return;
    leave_limit(retrying);
    close_try(retrying);
    message_buffer_clear(&retrying->upload.message_buffer);
    message_buffer_clear(&retrying->response);
    message_buffer_clear(&retrying->previous);
    if (retrying->unread_bytes) {
        channel_discard(relay->caller);
        return;
    }
    relay_deinit(relay);
    if (retrying->passed)
        head_release(retrying->passed);
    FREELIST_GIVE(retrying);
}

static bool is_safe_to_repeat(const struct head *request)
{
    return head_has_trait(request, TRAIT_IDEMPOTENT) ||
           (head_is_write(request) && head_idempotency_key(request).length);
}

static void retry_accept(struct stage *base, struct channel *channel)
{
    struct retry_stage *stage = CONTAINER_OF(base, struct retry_stage, stage);
    const struct head *request = channel_request(channel);
    retry_budget_note_request(&stage->budget, stage->runtime->now_ns);
    struct retrying *retrying = FREELIST_TAKE(struct retrying);
    *retrying = (struct retrying){
        .stage = stage,
        .upload.message_buffer.pool = stage->message_buffers,
        .upload.is_repeatable = stage->config.attempts > 1 &&
                                (decides_on_head(&stage->config) || is_safe_to_repeat(request)) &&
                                request->length <= (int64_t)MESSAGE_BUFFER_LIMIT,
        .response.pool = stage->message_buffers,
        .previous.pool = stage->message_buffers,
    };
    relay_init(&retrying->relay, stage->runtime, channel, on_retrying);
    start_try(retrying);
}

static void retry_stage_free(struct stage *stage)
{
    struct retry_stage *retry = CONTAINER_OF(stage, struct retry_stage, stage);
    INVARIANT(retry->unread_bytes == 0);
    head_release(retry->unlisted);
    free(retry);
}

struct retry_stage *retry_stage_new(struct runtime *runtime, const struct retry_config *config,
                                    struct message_buffer_pool *message_buffers, struct stage *next)
{
    struct retry_stage *stage = NEW(struct retry_stage);
    stage->stage = (struct stage){.accept = retry_accept, .free = retry_stage_free};
    stage->runtime = runtime;
    stage->config = *config;
    stage->message_buffers = message_buffers;
    stage->next = next;
    retry_budget_init(&stage->budget, &config->budget);
    return stage;
}
