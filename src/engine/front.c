#include "engine/front.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/freelist.h"
#include "core/downstream.h"
#include "core/message/response.h"
#include "core/relay.h"

/* A caller starts with an allowance of time that it may keep the engine waiting, and earns more
 * as it moves bytes, up to a limit. So a slow transfer takes as long as it needs, and one that
 * stalls or drips is ended. The limit is long because a socket's buffers hide a slow reader's
 * progress. */
#define FIRST_ALLOWANCE_NS (10 * SECOND)
#define ALLOWANCE_LIMIT_NS MINUTE
#define BYTES_PER_SECOND_EARNED 1000

struct front_stage {
    struct stage stage;
    struct runtime *runtime;
    int64_t total_ns;
    struct breaker_stage *breaker_stage;
    struct stage *next;
    struct head_memo marked;
};

struct request {
    struct relay relay;
    struct front_stage *stage;
    int64_t allowance_ns;
    size_t uncredited_bytes;
    int64_t seen_wait_ns;
    struct head *grpc_response;    /* Whose status is still to come. */
    struct downstream *downstream; /* If it paces the response. The request's head holds it. */
    bool is_invited;               /* To send its body; or it has begun to. */
    bool has_response;
    bool has_stream;
    bool is_slow; /* The breaker stage has been told so. */
};

static struct head *with_marks(const struct head *response, enum outcome outcome, unsigned attempts)
{
    char count[12];
    snprintf(count, sizeof(count), "%u", attempts);
    struct head_draft draft;
    draft_init(&draft, response);
    draft_set(&draft, SLICE("Squall-Outcome"), slice_of(outcome_names[outcome]));
    draft_set(&draft, SLICE("Squall-Attempts"), slice_of(count));
    return head_build(&draft);
}

static void mark(struct request *request, struct head **response, struct call_result result)
{
    struct front_stage *stage = request->stage;
    const struct request_state *request_state = channel_request_state(request->relay.caller);
    enum outcome outcome = request_state_outcome(request_state, &result);
    unsigned attempts = request_state->events[EVENT_ATTEMPT],
             detail = attempts * OUTCOME_COUNT + outcome;
    struct head *marked = head_memo_recall(&stage->marked, *response, detail);
    if (!marked)
        marked = head_memo_keep(&stage->marked, *response, detail,
                                with_marks(*response, outcome, attempts));
    head_release(*response);
    *response = marked;
}

static void respond_with_problem(struct request *request, struct full_message problem)
{
    mark(request, &problem.head, call_result_of(problem.head, NULL, NULL));
    channel_respond(&request->relay.caller, problem);
}

static void respond_to_failure(struct request *request, struct failure failure)
{
    const struct breaker_stage *breaker_stage = request->stage->breaker_stage;
    channel_request_state(request->relay.caller)->is_rejected = failure.kind == FAILURE_REJECTED;
    struct full_message problem = problem_from_failure(
        failure,
        breaker_stage ? breaker_stage->breaker->open_until_ns - relay_now(&request->relay) : 0);
    respond_with_problem(request, problem);
}

/* A gRPC call's outcome is stated with its status, and a failure can still become one. */
static void end_grpc_response(struct request *request, struct message *last)
{
    if (last->kind == MESSAGE_ABORT) {
        struct grpc_status status = {grpc_code_of_gateway(last->failure.kind),
                                     slice_of(last->failure.reason), -1};
        *last = (struct message){.kind = MESSAGE_END, .head = grpc_trailers_new(status)};
    }
    if (last->head)
        mark(request, &last->head, message_result(last, request->grpc_response));
}

static void begin_response(struct request *request, struct head **response)
{
    request->has_response = true;
    request->has_stream = head_is_stream(*response);
    if ((*response)->is_grpc && !grpc_code_of_response(*response, NULL))
        request->grpc_response = head_retain(*response);
    else
        mark(request, response, channel_peek_result(request->relay.next));
}

static void earn_allowance(struct request *request, const struct message *message)
{
    if (message->kind != MESSAGE_DATA)
        return;
    request->uncredited_bytes += message->data->length;
    int64_t earned_ns = (int64_t)(request->uncredited_bytes / BYTES_PER_SECOND_EARNED) * SECOND;
    request->uncredited_bytes %= BYTES_PER_SECOND_EARNED;
    request->allowance_ns = LESSER(request->allowance_ns + earned_ns,
                                   GREATER(ALLOWANCE_LIMIT_NS, request->stage->total_ns));
}

static void pass_body(struct request *request)
{
    struct relay *relay = &request->relay;
    for (; channel_peek(relay->caller) && channel_has_room(relay->next);
         channel_pass(relay->caller, relay->next)) {
        earn_allowance(request, channel_peek(relay->caller));
        request->is_invited = true;
    }
}

static void pass_response(struct request *request)
{
    struct relay *relay = &request->relay;
    RELAY_EACH (message, relay) {
        if (message->kind == MESSAGE_ABORT && !request->has_response) {
            respond_to_failure(request, message->failure);
            break;
        }
        earn_allowance(request, message);
        request->is_invited |= message->kind == MESSAGE_HEAD && message->head->status == 100;
        if (message_is_final_head(message))
            begin_response(request, &message->head);
        else if (request->grpc_response && message_is_last(message))
            end_grpc_response(request, message);
    }
}

/* A caller that waits for 100 Continue is waiting for the dependency. A stream has no deadline to
 * hold up, and its caller's pace is its own affair. */
static bool awaits_caller(const struct request *request)
{
    const struct relay *relay = &request->relay;
    const struct head *head = channel_request(relay->caller);
    if (request->has_stream)
        return false;
    return channel_peek(relay->next) ||
           (request->downstream && request->downstream->blocked_writers[BODY_OF_RESPONSE]) ||
           (!relay->next->has_ended && !channel_peek(relay->caller) && !head->upgrade &&
            (request->is_invited || !head_expects_continue(head)));
}

/* A gRPC client may stream as slowly as it likes, unless the engine must hold all that it sends. */
static bool may_upload_for_ever(const struct request *request)
{
    const struct head *head = channel_request(request->relay.caller);
    return head->is_grpc && !request->has_response && !head_idempotency_key(head).length;
}

static void give_up_on_caller(struct request *request)
{
    if (request->has_response) {
        channel_abort(&request->relay.caller, (struct failure){.kind = FAILURE_TIMEOUT,
                                                               .reason = "the caller was too slow",
                                                               .was_sent = true,
                                                               .out_of_budget = true});
        return;
    }
    respond_with_problem(request, problem_new(408, "the request's body came too slowly", 0));
}

static void watch_caller(struct request *request)
{
    struct relay *relay = &request->relay;
    struct call_context *context = channel_context(relay->caller);
    if (request->stage->breaker_stage && !request->is_slow &&
        request_state_has_slow_caller(context->request_state)) {
        request->is_slow = true;
        breaker_stage_note_slow_caller(request->stage->breaker_stage, true);
    }
    if (request->downstream && !request->has_stream)
        signal_wait(&request->downstream->flow, &relay->waiter, &relay->task);
    if (!awaits_caller(request)) {
        timer_stop(&relay->timer);
    } else if (request->allowance_ns <= 0 && !may_upload_for_ever(request)) {
        give_up_on_caller(request);
    } else {
        if (may_upload_for_ever(request))
            request->allowance_ns = ALLOWANCE_LIMIT_NS;
        int64_t until_slow_ns = SLOW_CALLER_NS - context->request_state->caller_wait_ns;
        call_context_pause(context, true, relay_now(relay));
        relay_wake_at(relay, relay_now(relay) + LESSER(request->allowance_ns,
                                                       until_slow_ns > 0 ? until_slow_ns : NEVER));
    }
}

/* Only the top layer's engine is waited for by the stream itself. */
static void start_pacing(struct request *request)
{
    const struct head *head = channel_request(request->relay.caller);
    const struct request_state *request_state = channel_request_state(request->relay.caller);
    if (!head->is_http2 || !head->downstream || request_state->parent ||
        !channel_context(request->relay.caller)->is_from_outside)
        return;
    request->downstream = head->downstream;
    request->downstream->paced_request = request_state;
}

/* An attempt that outlasts its request must not wait for the caller, since its timeouts run. */
static void stop_pacing(struct request *request)
{
    if (!request->downstream)
        return;
    request->downstream->paced_request = NULL;
    signal_notify(&request->downstream->flow);
}

static void on_request(struct task *task)
{
    struct request *request = CONTAINER_OF(task, struct request, relay.task);
    struct relay *relay = &request->relay;
    struct call_context *context = channel_context(relay->caller);
    if (context->request_state->paused_ns != NEVER) {
        request->allowance_ns -=
            call_context_catch_up(context, &request->seen_wait_ns, relay_now(relay));
        call_context_pause(context, false, relay_now(relay));
    }
    pass_body(request);
    pass_response(request);
    if (!relay_is_over(relay))
        watch_caller(request);
    if (!relay_is_over(relay))
        return;
    if (request->is_slow)
        breaker_stage_note_slow_caller(request->stage->breaker_stage, false);
    stop_pacing(request);
    relay_deinit(relay);
    if (request->grpc_response)
        head_release(request->grpc_response);
    FREELIST_GIVE(request);
}

static void front_accept(struct stage *base, struct channel *channel)
{
    struct front_stage *stage = CONTAINER_OF(base, struct front_stage, stage);
    struct call_context *context = channel_context(channel);
    int64_t deadline_ns = stage->runtime->now_ns + stage->total_ns;
    context->request_state->own_deadline_ns = deadline_ns;
    context->request_state->budget_is_callers = context->deadline_ns <= deadline_ns;
    context->request_state->deadline_ns = LESSER(context->deadline_ns, deadline_ns);

    struct request *request = FREELIST_TAKE(struct request);
    *request = (struct request){.stage = stage,
                                .allowance_ns = GREATER(FIRST_ALLOWANCE_NS, stage->total_ns)};
    relay_init(&request->relay, stage->runtime, channel, on_request);
    start_pacing(request);
    relay_prepare(&request->relay, channel_request(channel), context);
    pass_body(request);
    relay_send(&request->relay, stage->next);
    if (request->downstream)
        task_schedule(&request->relay.task);
}

static void front_stage_free(struct stage *stage)
{
    struct front_stage *front = CONTAINER_OF(stage, struct front_stage, stage);
    head_memo_deinit(&front->marked);
    free(front);
}

struct stage *front_stage_new(struct runtime *runtime, int64_t total_ns,
                              struct breaker_stage *breaker_stage, struct stage *next)
{
    struct front_stage *stage = NEW(struct front_stage);
    *stage = (struct front_stage){{.accept = front_accept, .free = front_stage_free},
                                  runtime,
                                  total_ns,
                                  breaker_stage,
                                  next,
                                  {0}};
    return &stage->stage;
}
