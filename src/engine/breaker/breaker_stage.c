#include "engine/breaker/breaker_stage.h"

#include <stdlib.h>

#include "base/freelist.h"
#include "core/relay.h"
#include "core/trace.h"

struct breaker_call {
    struct relay relay;
    struct list node; /* While it is held. */
    struct breaker_stage *stage;
    struct breaker_ticket ticket;
    uint64_t life; /* Of the breaker that gave the ticket. */
    int64_t seen_wait_ns;
    uint64_t yielded_in; /* The breaker's generation when a probe gave up its place; or 0. */
    struct head *response;
    bool has_grpc_stream;
    int64_t stream_began_ns; /* Of such a stream. */
    bool is_settled;         /* Or it has no ticket yet. */
};

static void reject(struct channel **channel, const char *reason)
{
    TRACE(channel_request_state(*channel), "breaker rejected: %s", reason);
    channel_reject(channel, reason);
}

static enum admission ask(struct breaker_stage *stage, struct channel **channel,
                          struct breaker_ticket *ticket)
{
    struct breaker *breaker = stage->breaker;
    *ticket = (struct breaker_ticket){.admitted_ns = task_now(&stage->tick),
                                      .deadline_ns = NEVER,
                                      .has_slow_callers = stage->slow_callers > 0};
    enum admission admission = breaker->methods->admit(breaker, ticket->admitted_ns, ticket);
    if (admission == ADMISSION_REFUSED)
        reject(channel, ticket->refusal ? ticket->refusal
                        : breaker->state == BREAKER_HALF_OPEN
                            ? "the circuit breaker is half-open, and its probes are taken"
                            : "the circuit breaker is open");
    return admission;
}

static void let_through(struct breaker_call *call)
{
    struct request_state *request_state = channel_request_state(call->relay.caller);
    struct breaker_ticket *ticket = &call->ticket;
    request_state->is_probe = ticket->is_probe;
    TRACE(request_state, "breaker admitted%s", ticket->is_probe ? " as a probe" : "");
    if (ticket->deadline_ns != NEVER)
        ticket->deadline_ns =
            ticket->admitted_ns +
            request_state_timeout(request_state, ticket->deadline_ns - ticket->admitted_ns);
    call_context_catch_up(channel_context(call->relay.caller), &call->seen_wait_ns,
                          relay_now(&call->relay));
    call->is_settled = false;
    call->life = call->stage->life;
    struct relay *relay = &call->relay;
    if (ticket->is_probe || ticket->deadline_ns != NEVER) {
        relay_open(relay, call->stage->next);
        return;
    }
    relay_prepare(relay, channel_request(relay->caller), channel_context(relay->caller));
    relay_request(relay);
    relay_send(relay, call->stage->next);
}

static void on_tick(struct task *task)
{
    struct breaker_stage *stage = CONTAINER_OF(task, struct breaker_stage, tick);
    if (stage->breaker->methods->advance)
        timer_start(&stage->timer, task,
                    stage->breaker->methods->advance(stage->breaker, task_now(task)));
    LIST_EACH (node, &stage->held) {
        struct breaker_call *call = CONTAINER_OF(node, struct breaker_call, node);
        if (relay_is_over(&call->relay))
            continue;
        enum admission admission = ask(stage, &call->relay.caller, &call->ticket);
        if (admission == ADMISSION_HELD)
            break;
        list_remove(node);
        if (admission == ADMISSION_GRANTED)
            let_through(call);
        task_schedule(&call->relay.task);
    }
}

static void on_transition(void *context, const struct transition *transition)
{
    struct breaker_stage *stage = context;
    stage->closings += transition->to == BREAKER_CLOSED;
    stage->was_told_to_open &= transition->to != BREAKER_OPEN;
    task_schedule(&stage->tick);
    signal_notify(&stage->changed);
    if (stage->on_transition)
        stage->on_transition(stage->context, transition);
}

static enum breaker_result classify(const struct breaker_stage *stage, struct call_result result)
{
    const struct breaker_config *config = stage->config;
    /* In Spring's order the bulkhead is inside the breaker, and its refusal is an error like any,
     * unless slow callers may be what filled it. */
    if (result.kind == RESULT_FAILURE && result.failure.kind == FAILURE_REJECTED &&
        (config->kind != BREAKER_RESILIENCE4J || stage->slow_callers))
        return BREAKER_NOT_MADE;
    if (result.kind == RESULT_FAILURE && result.failure.out_of_budget)
        return BREAKER_CANCELLED;
    if (result_set_has(&config->ignore, &result))
        return BREAKER_IGNORED;
    return result_set_has(&config->failures, &result) ? BREAKER_FAILURE : BREAKER_SUCCESS;
}

/* A probe that gave up its place still counts if one is free, or a dependency whose callers are
 * all slow would stay half-open for ever. */
static void rejoin_probes(struct breaker_call *call)
{
    struct breaker *breaker = call->stage->breaker;
    call->ticket.has_slow_callers = true;
    if (call->life == call->stage->life && call->yielded_in == breaker->generation)
        call->is_settled = breaker->methods->admit(breaker, relay_now(&call->relay),
                                                   &call->ticket) != ADMISSION_GRANTED;
    call->yielded_in = 0;
}

static bool is_callers_doing(const struct request_state *request_state, enum breaker_result result)
{
    return result == BREAKER_CANCELLED ? request_state_has_slow_caller(request_state)
                                       : request_state->caller_fault != CALLER_FAULT_NONE;
}

static void settle(struct breaker_call *call, enum breaker_result result)
{
    struct breaker *breaker = call->stage->breaker;
    /* Some profiles learn from a cancelled or ignored call, but none from one that was not made. */
    if (call->relay.next && is_callers_doing(channel_request_state(call->relay.next), result))
        result = BREAKER_NOT_MADE;
    if (call->has_grpc_stream)
        call->ticket.admitted_ns += relay_now(&call->relay) - call->stream_began_ns;
    if (call->yielded_in && breaker_is_result(result))
        rejoin_probes(call);
    if (!call->is_settled && call->life == call->stage->life)
        breaker->methods->settle(breaker, relay_now(&call->relay), &call->ticket, result);
    call->is_settled = true;
    if (!list_is_empty(&call->stage->held))
        task_schedule(&call->stage->tick);
}

/* A stream may never end, and a probe's place cannot wait for it. Otherwise gRPC's is judged by the
 * status at its end. Either way its latency is the time to its head. */
static void begin_stream(struct breaker_call *call)
{
    struct call_result result = channel_peek_result(call->relay.next);
    call->ticket.admitted_ns += channel_request_state(call->relay.caller)->stream_hold_ns;
    if (!call_result_is_pending(&result) || call->ticket.is_probe) {
        settle(call, classify(call->stage, result));
        return;
    }
    call->has_grpc_stream = true;
    call->stream_began_ns = relay_now(&call->relay);
    call->ticket.deadline_ns = NEVER;
}

static bool is_ended_by_total(const struct breaker_call *call, const struct message *last)
{
    return last->kind == MESSAGE_ABORT && last->failure.kind == FAILURE_TIMEOUT &&
           !last->failure.out_of_budget &&
           relay_now(&call->relay) >= channel_request_state(call->relay.caller)->deadline_ns;
}

static void watch(struct breaker_call *call, const struct message *message)
{
    if (message_is_final_head(message)) {
        call->response = head_retain(message->head);
        if (head_is_stream(message->head))
            begin_stream(call);
    } else if (call->stage->config->ignores_total && is_ended_by_total(call, message)) {
        settle(call, BREAKER_IGNORED);
    } else if (message_is_last(message)) {
        settle(call, classify(call->stage, message_result(message, call->response)));
    }
}

static void end_if_late(struct breaker_call *call)
{
    struct relay *relay = &call->relay;
    struct request_state *request_state = channel_request_state(relay->caller);
    if (list_is_linked(&call->node) && relay_now(relay) >= request_state->deadline_ns) {
        reject(&relay->caller, "the circuit breaker held the call until the total timeout");
    } else if (!call->is_settled && relay_now(relay) >= call->ticket.deadline_ns) {
        struct failure failure = {.kind = FAILURE_TIMEOUT,
                                  .reason = "the circuit breaker's own timeout passed",
                                  .was_sent = true};
        settle(call, classify(call->stage, call_result_of(NULL, NULL, &failure)));
        request_state_fail_attempt(request_state, failure);
        TRACE(request_state, "failure timeout: %s", failure.reason);
        channel_abort(&relay->caller, failure);
    } else if (list_is_linked(&call->node) || !call->is_settled) {
        int64_t deadline_ns =
            call->is_settled ? request_state->deadline_ns : call->ticket.deadline_ns;
        relay_wake_at(relay, request_state_wake_time(request_state, deadline_ns, relay_now(relay)));
    }
}

/* Time spent waiting for the caller is no part of the call's latency, or of its timeout. */
static void discount_caller(struct breaker_call *call)
{
    int64_t waited_ns = call_context_catch_up(channel_context(call->relay.caller),
                                              &call->seen_wait_ns, relay_now(&call->relay));
    call->ticket.admitted_ns += waited_ns;
    if (call->ticket.deadline_ns != NEVER)
        call->ticket.deadline_ns += waited_ns;
}

/* Other calls are turned away while the probes are out, and must not wait on a slow caller. */
static void yield_if_slow(struct breaker_call *call)
{
    struct relay *relay = &call->relay;
    if (!request_state_has_slow_caller(channel_request_state(relay->caller))) {
        signal_wait(&call->stage->caller_slowed, &relay->waiter, &relay->task);
    } else if (channel_request_state(relay->caller)->paused_ns != NEVER) {
        settle(call, BREAKER_NOT_MADE);
        if (call->stage->breaker->state == BREAKER_HALF_OPEN)
            call->yielded_in = call->stage->breaker->generation;
    }
}

static void on_call(struct task *task)
{
    struct breaker_call *call = CONTAINER_OF(task, struct breaker_call, relay.task);
    if (call->relay.caller)
        discount_caller(call);
    relay_request(&call->relay);
    RELAY_EACH (message, &call->relay)
        watch(call, message);
    if (!relay_is_over(&call->relay) && call->ticket.is_probe && !call->is_settled)
        yield_if_slow(call);
    if (!relay_is_over(&call->relay))
        end_if_late(call);
    if (!relay_is_over(&call->relay))
        return;
    list_remove(&call->node);
    /* A fallback leaves as soon as it sees a bad status, which must not hide that failure. */
    bool has_failed =
        call->response && (!call->is_settled || call->yielded_in) &&
        classify(call->stage, call_result_of(call->response, NULL, NULL)) == BREAKER_FAILURE;
    settle(call, has_failed ? BREAKER_FAILURE : BREAKER_CANCELLED);
    head_release(call->response);
    relay_deinit(&call->relay);
    FREELIST_GIVE(call);
}

static void breaker_stage_accept(struct stage *base, struct channel *channel)
{
    struct breaker_stage *stage = CONTAINER_OF(base, struct breaker_stage, stage);
    struct breaker_ticket ticket;
    enum admission admission = ask(stage, &channel, &ticket);
    if (admission == ADMISSION_REFUSED)
        return;
    struct breaker_call *call = FREELIST_TAKE(struct breaker_call);
    *call = (struct breaker_call){.stage = stage, .ticket = ticket, .is_settled = true};
    relay_init(&call->relay, stage->tick.runtime, channel, on_call);
    if (admission == ADMISSION_GRANTED) {
        let_through(call);
    } else {
        TRACE(channel_request_state(channel), "breaker held until a probe ends");
        list_append(&stage->held, &call->node);
    }
}

static void breaker_stage_free(struct stage *base)
{
    struct breaker_stage *stage = CONTAINER_OF(base, struct breaker_stage, stage);
    INVARIANT(list_is_empty(&stage->held) && stage->slow_callers == 0);
    timer_stop(&stage->timer);
    task_cancel(&stage->tick);
    free(stage->breaker);
    free(stage);
}

static struct breaker *breaker_new(const struct breaker_config *config, uint64_t key)
{
    switch (config->kind) {
    case BREAKER_RESILIENCE4J:
        return resilience4j_breaker_new(&config->resilience4j, key);
    case BREAKER_POLLY:
        return polly_breaker_new(&config->polly);
    case BREAKER_GOBREAKER:
        return gobreaker_new(&config->gobreaker);
    case BREAKER_OPOSSUM:
        return opossum_breaker_new(&config->opossum);
    case BREAKER_COCKATIEL:
        return cockatiel_breaker_new(&config->cockatiel);
    default:
        return native_breaker_new(&config->native);
    }
}

static void start_breaker(struct breaker_stage *stage)
{
    stage->breaker = breaker_new(stage->config, stage->key);
    stage->breaker->on_transition = on_transition;
    stage->breaker->context = stage;
    stage->life++;
}

void breaker_stage_restart(struct breaker_stage *stage, const char *reason)
{
    if (stage->breaker->state != BREAKER_CLOSED)
        breaker_enter(stage->breaker, BREAKER_CLOSED, task_now(&stage->tick), "%s", reason);
    free(stage->breaker);
    start_breaker(stage);
}

void breaker_stage_trip(struct breaker_stage *stage, const char *reason)
{
    struct breaker *breaker = stage->breaker;
    breaker->methods->prepare_to_open(breaker, task_now(&stage->tick));
    breaker_enter(breaker, BREAKER_OPEN, task_now(&stage->tick), "%s", reason);
    stage->was_told_to_open = true;
}

void breaker_stage_note_slow_caller(struct breaker_stage *stage, bool is_slow)
{
    INVARIANT(is_slow || stage->slow_callers > 0);
    stage->slow_callers += is_slow ? 1 : -1;
    if (is_slow)
        signal_notify(&stage->caller_slowed);
}

struct breaker_stage *breaker_stage_new(struct runtime *runtime,
                                        const struct breaker_config *config, uint64_t key,
                                        struct stage *next)
{
    struct breaker_stage *stage = NEW(struct breaker_stage);
    stage->stage = (struct stage){.accept = breaker_stage_accept, .free = breaker_stage_free};
    stage->next = next;
    stage->config = config;
    stage->key = key;
    start_breaker(stage);
    list_init(&stage->held);
    task_init(&stage->tick, runtime, on_tick);
    signal_init(&stage->changed);
    signal_init(&stage->caller_slowed);
    return stage;
}
