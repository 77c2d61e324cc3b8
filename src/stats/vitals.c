#include "stats/vitals.h"

#include "core/message/redis_command.h"
#include "stats/metered_call.h"

/* A caller that leaves a body which has stood still for this long was waiting for it. */
#define STALL_NS SECOND

/* An upstream may be waiting for the rest of a larger body, which a fault is pacing. */
#define SMALL_BODY_LIMIT (4 * KIB)

static const struct head *request_of(const struct metered_call *call)
{
    return channel_request(call->relay.caller);
}

/* How long Squall itself has stood still during the call. */
static int64_t lag_of(const struct metered_call *call)
{
    return call->relay.task.runtime->lag.total_ns - call->lag_at_start_ns;
}

static bool was_mostly_lag(const struct metered_call *call)
{
    return lag_of(call) >= STALL_NS &&
           2 * lag_of(call) >= relay_now(&call->relay) - call->context->due_ns;
}

/* Whether the upstream has had the latest attempt unanswered for longer than faults held it. */
static bool is_upstream_late(const struct metered_call *call)
{
    const struct request_state *request_state = call->context->request_state;
    int64_t forwarded_ns = request_state->forwarded_ns;
    return forwarded_ns && !call->is_connection &&
           request_of(call)->length <= (int64_t)SMALL_BODY_LIMIT &&
           relay_now(&call->relay) - forwarded_ns >
               (forwarded_ns - call->context->due_ns) /
                   GREATER(request_state->events[EVENT_ATTEMPT], 1);
}

/* Of a call that a fault has hit, and that did not succeed. A delay alone fails nothing. */
static bool is_faults_doing(const struct metered_call *call, const struct call_result *result)
{
    const struct request_state *request_state = call->context->request_state;
    const struct failure *failure = &request_state->failure;
    if (result->kind == RESULT_NONE || (failure->reason && failure->kind == FAILURE_TIMEOUT))
        return failure->injected || !is_upstream_late(call);
    bool is_upstreams_response =
        result->kind != RESULT_FAILURE && !failure->reason &&
        request_state->events[EVENT_FORWARDED] && result->status == result->response->status &&
        result->status >= 400 && !head_get(result->response, SLICE("Squall-Fault")).data;
    return !is_upstreams_response;
}

/* A client may leave a stream, or any body that it has no use for. */
static bool has_left_content(const struct metered_call *call, const struct call_result *result)
{
    return result->kind == RESULT_NONE && call->response && call->response->status < 400 &&
           !call->context->request_state->failure.reason &&
           (call->is_grpc || relay_now(&call->relay) - call->moved_ns < STALL_NS);
}

static enum vital vital_of(const struct metered_call *call, enum outcome outcome,
                           const struct call_result *result)
{
    const struct request_state *request_state = call->context->request_state;
    const uint16_t *events = request_state->events;
    if (outcome == OUTCOME_OK || has_left_content(call, result))
        return events[EVENT_REAL_ERROR] ? VITAL_RETRIED
               : events[EVENT_INJECTED] ? VITAL_HINDERED
               : events[EVENT_ATTEMPT]  ? VITAL_SOUND
                                        : VITAL_UNSENT;
    if (events[EVENT_REAL_ERROR])
        return VITAL_REAL;
    if (request_state->failure.injected ||
        (events[EVENT_INJECTED] && is_faults_doing(call, result)))
        return VITAL_INJECTED;
    if (request_state->is_rejected)
        return VITAL_REJECTED;
    if ((!events[EVENT_ATTEMPT] && !request_state->failure.reason) || was_mostly_lag(call))
        return VITAL_UNSENT;
    bool is_client_error = result->kind == RESULT_CLIENT_ERROR && result->status != 429;
    return is_client_error ? VITAL_CLIENT_ERROR : VITAL_UNEXPLAINED;
}

static struct call_error error_of(const struct metered_call *call, const struct call_result *result)
{
    const char *reason = call->context->request_state->failure.reason;
    if (reason || result->kind == RESULT_FAILURE)
        return (struct call_error){reason ? reason : result->failure.reason, 0};
    if (result->status >= 400)
        return (struct call_error){NULL, result->status};
    return (struct call_error){
        result->kind == RESULT_NONE ? "a caller gave up waiting" : "a call needed its fallback", 0};
}

void vitals_count_call(struct vitals *vitals, const struct metered_call *call, enum outcome outcome,
                       const struct call_result *result)
{
    enum vital vital = vital_of(call, outcome, result);
    vitals->counts[vital]++;
    if (vital == VITAL_UNEXPLAINED)
        vitals->latest = error_of(call, result);
    else if (vital == VITAL_CLIENT_ERROR)
        vitals->latest_client_error = result->status;
    if (vitals->on_request && !call->is_connection)
        vitals->on_request(vitals->context, request_of(call), vital_is_failure(vital),
                           call->context->request_state->events[EVENT_INJECTED]);
}

void vitals_count_real_error(struct vitals *vitals, const struct request_state *request_state,
                             struct call_error error)
{
    vitals->latest = error;
    /* A database's dial or a queue's delivery is no request, and will not be counted as one. */
    vitals->counts[VITAL_REAL] += !request_state->is_in_flight;
}

static bool is_meant_to_block(const struct head *request)
{
    return request->protocol == PROTOCOL_REDIS &&
           (redis_command_find(request->method)->flags & REDIS_BLOCKS);
}

/* Since when its caller has been owed something that has not come; or NEVER. */
static int64_t owed_since(const struct metered_call *call)
{
    const struct channel *next = call->relay.next, *caller = call->relay.caller;
    const struct request_state *request_state = call->context->request_state;
    if (call->is_connection)
        return call->waits_since_ns;
    if (call->response) {
        bool is_caller_behind = caller->peer->queued_bytes > 0;
        bool has_stalled = relay_now(&call->relay) - call->moved_ns >= HANG_NS;
        return call->response->length > 0 && has_stalled && !is_caller_behind ? call->moved_ns
                                                                              : NEVER;
    }
    bool is_uploading = !next->has_ended && !next->peer->queued_bytes;
    if (!request_state->events[EVENT_INJECTED] &&
        (is_uploading || is_meant_to_block(request_of(call))))
        return NEVER;
    return request_state->forwarded_ns ? request_state->forwarded_ns : call->context->due_ns;
}

struct pending_calls vitals_read_pending(const struct list *in_flight)
{
    struct pending_calls pending = {0};
    LIST_EACH (node, in_flight) {
        const struct metered_call *call = CONTAINER_OF(node, struct metered_call, node);
        bool was_hit = call->context->request_state->events[EVENT_INJECTED];
        int64_t since_ns = owed_since(call);
        pending.hit += was_hit;
        pending.open += since_ns == NEVER;
        if (since_ns == NEVER)
            continue;
        int64_t wait_ns = relay_now(&call->relay) - since_ns;
        pending.waiting++;
        pending.longest_wait_ns = GREATER(pending.longest_wait_ns, wait_ns);
        if (wait_ns < HANG_NS || was_mostly_lag(call))
            continue;
        if (was_hit && !is_upstream_late(call))
            pending.hung_injected++;
        else
            pending.hung_unexplained++;
    }
    return pending;
}
