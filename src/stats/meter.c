#include "stats/meter.h"

#include <stdlib.h>

#include "base/freelist.h"
#include "base/math/random.h"
#include "core/downstream.h"
#include "core/message/stream_detector.h"
#include "core/trace.h"
#include "stats/metered_call.h"
#include "stats/retention.h"

/* A request that lost this much to Squall's own lag may have met another fate without it. */
#define TELLING_LAG_NS (100 * MILLISECOND)

/* A caller that has said all it had to closes at once. One that closes later was waiting. */
#define PATIENT_CLOSE_NS (20 * MILLISECOND)

/* The meter's tally in the counting window at `node`, or NULL if that does not cover
 * `request_state`. */
static struct tally *tally_for(const struct meter *meter, struct list *node,
                               const struct request_state *request_state)
{
    struct window *window = CONTAINER_OF(node, struct window, node);
    return window_covers(window, request_state) ? window_tally(window, meter->config.index) : NULL;
}

/* A pool's connection outlasts many phases, so what befalls it also counts where it happens. */
static struct tally *later_tally_for(const struct meter *meter, struct list *node,
                                     const struct request_state *request_state)
{
    struct window *window = CONTAINER_OF(node, struct window, node);
    return meter->config.protocol == PROTOCOL_TCP && window->end.ns == NEVER &&
                   !window_covers(window, request_state)
               ? window_tally(window, meter->config.index)
               : NULL;
}

static void count_at_endpoint(struct meter *meter, const struct request_state *request_state,
                              uint16_t endpoint, enum event event)
{
    LIST_EACH (node, &meter->run_stats->counting) {
        struct tally *tally = tally_for(meter, node, request_state);
        if (tally)
            tally_of_endpoint(tally, endpoint)->events[event]++;
    }
}

static void on_endpoint_result(struct observer *observer, struct request_state *request_state,
                               uint16_t endpoint, const struct call_result *result,
                               int64_t started_ns)
{
    struct meter *meter = CONTAINER_OF(observer, struct meter, observer);
    struct completion completion = {
        .outcome = result->kind == RESULT_SUCCESS ? OUTCOME_OK : OUTCOME_FAILED,
        .status = result->kind == RESULT_FAILURE ? 0 : (uint16_t)result->status,
        .grpc = (uint8_t)result->grpc,
        .latency_ns = meter_runtime(meter)->now_ns - started_ns,
    };
    completion.lag_ns = completion.lost_ns = LESSER(request_state->lost_ns, completion.latency_ns);
    LIST_EACH (node, &meter->run_stats->counting) {
        struct tally *tally = tally_for(meter, node, request_state);
        if (tally)
            tally_add(tally_of_endpoint(tally, endpoint), &completion,
                      !meter->run_stats->driver->is_virtual);
    }
    /* With no engine, these are counted before an endpoint is picked, and after it is left. */
    const struct failure *failure =
        result->kind == RESULT_FAILURE ? &result->failure : &request_state->failure;
    if (meter->config.counts_attempts)
        count_at_endpoint(meter, request_state, endpoint, EVENT_ATTEMPT);
    if (meter->config.counts_attempts && failure->reason && failure->kind < NETWORK_FAILURE_KINDS)
        count_at_endpoint(meter, request_state, endpoint, EVENT_FAILURE + failure->kind);
}

static void on_event(struct observer *observer, struct request_state *request_state,
                     enum event event)
{
    struct meter *meter = CONTAINER_OF(observer, struct meter, observer);
    timeline_at(&meter->timeline, meter_runtime(meter)->now_ns)->events[event]++;
    request_log_count(&meter->request_log, request_state->log_number, event,
                      meter_runtime(meter)->now_ns);
    if (request_state->endpoint)
        count_at_endpoint(meter, request_state, request_state->endpoint, event);
    if (!request_state->is_in_flight)
        recent_add_event(&meter->recent, meter_runtime(meter)->now_ns, event);
    LIST_EACH (node, &meter->run_stats->counting) {
        struct tally *tally = tally_for(meter, node, request_state);
        if (tally || (tally = later_tally_for(meter, node, request_state)))
            tally->events[event]++;
    }
}

static void on_hold(struct observer *observer, struct request_state *request_state, bool is_held)
{
    struct meter *meter = CONTAINER_OF(observer, struct meter, observer);
    LIST_EACH (node, &meter->run_stats->counting) {
        struct tally *tally = tally_for(meter, node, request_state);
        if (tally)
            tally->held += is_held ? 1 : -1;
    }
    if (!is_held)
        signal_notify(&meter->run_stats->request_ended);
}

static void begin_request(struct meter *meter, struct call_context *context,
                          const struct head *request, bool is_background)
{
    struct run_stats *run_stats = meter->run_stats;
    call_context_begin_request(context, &meter->observer, run_stats->requests++);
    uint64_t serial = context->request_state->serial;
    bool is_logged = run_stats->is_observing && !run_stats->skips_requests &&
                     meter->config.protocol != PROTOCOL_TCP;
    context->request_state->log_number =
        is_logged ? request_log_add(&meter->request_log, request, serial, is_background)
                  : request_log_skip(&meter->request_log, serial);
}

static struct call_context *begin_background_call(struct observer *observer,
                                                  const struct head *request)
{
    struct meter *meter = CONTAINER_OF(observer, struct meter, observer);
    struct call_context *context =
        call_context_new(random_derive(meter->config.key + 1, ++meter->background_calls),
                         meter_runtime(meter)->now_ns);
    begin_request(meter, context, request, true);
    return context;
}

/* The status that a gRPC caller reports, whether or not one was sent to it. */
static enum grpc_code grpc_code_of_call(const struct metered_call *call,
                                        const struct call_result *result)
{
    const struct call_context *context = call->context;
    if (result->kind != RESULT_NONE)
        return result->grpc ? result->grpc : grpc_code_of_failure(result->failure);
    const struct downstream *downstream = channel_request(call->relay.caller)->downstream;
    if (downstream && downstream->was_cut_off)
        return GRPC_UNAVAILABLE;
    return grpc_code_of_leaving(relay_now(&call->relay) - context->due_ns,
                                context->deadline_ns - context->due_ns);
}

/* `result` has a response only if that is whole. */
static void finish(struct metered_call *call, struct call_result result)
{
    struct meter *meter = call->meter;
    struct request_state *request_state = call->context->request_state;
    if (!list_is_linked(&call->node))
        return;
    list_remove(&call->node);
    meter->in_flight_count--;

    struct completion completion =
        completion_of(call, request_state_outcome(request_state, &result));
    if (call->is_grpc)
        completion.grpc = (uint8_t)grpc_code_of_call(call, &result);
    TRACE(request_state, "result %s after %s: %s", outcome_names[completion.outcome],
          duration_text(completion.latency_ns).text,
          (call->is_grpc ? trace_grpc_ending(completion.grpc, request_state->failure)
                         : trace_ending(call->is_connection ? NULL : call->response,
                                        request_state->failure, result.response != NULL))
              .text);
    /* A layer above gives up at the same instant, so which of the two acts first is chance. */
    bool is_unheard = request_state->failure.out_of_budget && request_state->parent;
    if (!is_unheard && !call->is_connection)
        completion.status = (uint16_t)result.status;
    if (meter->config.counts_attempts && request_state->failure.reason)
        request_state_fail_attempt(request_state, request_state->failure);
    if (completion.lag_ns >= TELLING_LAG_NS && !request_state->events[EVENT_LAGGED])
        request_state_count(request_state, EVENT_LAGGED);

    bool is_live = !meter->run_stats->driver->is_virtual;
    LIST_EACH (node, &meter->run_stats->counting) {
        struct tally *tally = tally_for(meter, node, request_state);
        if (!tally && completion.outcome != OUTCOME_OK &&
            (tally = later_tally_for(meter, node, request_state)))
            tally->started++;
        if (tally)
            tally_add(tally, &completion, is_live);
    }
    int64_t now_ns = meter_runtime(meter)->now_ns;
    tally_add(timeline_at(&meter->timeline, now_ns), &completion, false);
    recent_add_completion(&meter->recent, now_ns, &completion, request_state);
    request_log_finish(&meter->request_log, request_state->log_number, &completion, now_ns);
    vitals_count_call(&meter->vitals, call, completion.outcome, &result);
    request_state->is_in_flight = false;
    signal_notify(&meter->run_stats->request_ended);
}

static void watch(struct metered_call *call, struct message *message)
{
    call->moved_ns = relay_now(&call->relay);
    grpc_web_follow(&call->grpc_web, message);
    if (message_is_final_head(message)) {
        grpc_web_begin(&call->grpc_web, channel_request(call->relay.caller), message->head);
        call->response = head_retain(message->head);
    } else if (message_is_last(message)) {
        if (message->kind == MESSAGE_ABORT && call->meter->config.counts_attempts)
            call->context->request_state->failure = message->failure;
        finish(call, message_result(message, message->kind == MESSAGE_END ? call->response : NULL));
    }
}

static void note_cancellation(struct metered_call *call)
{
    struct call_context *context = call->context;
    bool is_late = call->is_grpc
                       ? grpc_code_of_call(call, &(struct call_result){0}) == GRPC_DEADLINE_EXCEEDED
                       : relay_now(&call->relay) >= context->deadline_ns;
    /* Leaving is how a stream ends, unless the scenario's own request has timed out on it. An
     * engine above sets a deadline too, but lifts it for a stream. A gRPC call has succeeded only
     * once its status says so. */
    bool gave_up = is_late && channel_context(call->relay.caller) == context;
    bool is_whole = call->response && !call->is_grpc &&
                    stream_is_declared(call->response, channel_request(call->relay.caller)) &&
                    !gave_up;
    if (!is_whole && is_late && call->meter->config.counts_attempts)
        context->request_state->failure =
            (struct failure){.kind = FAILURE_TIMEOUT, .reason = "no answer in time"};
    finish(call, call_result_of(is_whole ? call->response : NULL, NULL, NULL));
}

static void end_if_over(struct metered_call *call)
{
    if (!relay_is_over(&call->relay))
        return;
    if (list_is_linked(&call->node))
        note_cancellation(call);
    relay_deinit(&call->relay);
    head_release(call->response);
    FREELIST_GIVE(call);
}

static void on_call(struct task *task)
{
    struct metered_call *call = CONTAINER_OF(task, struct metered_call, relay.task);
    relay_request(&call->relay);
    RELAY_EACH (message, &call->relay)
        watch(call, message);
    end_if_over(call);
}

/* A connection may outlast many phases, so its bytes count in the one in which they pass. */
static void count_bytes(struct metered_call *call, const struct message *message,
                        enum traffic traffic)
{
    struct meter *meter = call->meter;
    int64_t now_ns = meter_runtime(meter)->now_ns;
    if (message->kind != MESSAGE_DATA)
        return;
    call->waits_since_ns = traffic == BYTES_IN ? LESSER(call->waits_since_ns, now_ns) : NEVER;
    recent_add_bytes(&meter->recent, now_ns, traffic, message->data->length);
    LIST_EACH (node, &meter->run_stats->counting) {
        struct window *window = CONTAINER_OF(node, struct window, node);
        if (window->end.ns == NEVER)
            window_tally(window, meter->config.index)->bytes[traffic] += message->data->length;
    }
}

/* Bytes show no requests and responses. But a caller that closes late, while a fault is holding up
 * what it has yet to get, has timed out. */
static void finish_if_given_up(struct metered_call *call, bool is_owed_bytes)
{
    struct request_state *request_state = call->context->request_state;
    if (!call->has_closed_late || !is_owed_bytes || !request_state->events[EVENT_INJECTED] ||
        !list_is_linked(&call->node))
        return;
    struct failure failure = {.kind = FAILURE_TIMEOUT, .reason = "the caller gave up waiting"};
    if (call->meter->config.counts_attempts)
        request_state->failure = failure;
    else
        request_state_fail_attempt(request_state, failure);
    finish(call, call_result_of(NULL, NULL, &failure));
}

static void note_close(struct metered_call *call)
{
    call->has_closed_late = relay_now(&call->relay) - call->spoke_ns >= PATIENT_CLOSE_NS;
    finish_if_given_up(call, call->waits_since_ns != NEVER);
}

/* The dependency's END is only a half-close, so a sound connection counts once both have ended. */
static void on_connection(struct task *task)
{
    struct metered_call *call = CONTAINER_OF(task, struct metered_call, relay.task);
    struct relay *relay = &call->relay;
    struct message *message;
    for (; (message = channel_peek(relay->caller)) && channel_has_room(relay->next);
         channel_pass(relay->caller, relay->next)) {
        count_bytes(call, message, BYTES_IN);
        if (message->kind == MESSAGE_DATA)
            call->spoke_ns = relay_now(relay);
        else if (!relay->caller->has_ended)
            note_close(call);
    }
    if (channel_peer_closed(relay->caller) && !relay->next->has_ended && !relay->caller->has_ended)
        note_close(call);
    for (; (message = relay_peek(relay)); relay_pass(relay)) {
        count_bytes(call, message, BYTES_OUT);
        finish_if_given_up(call, message->kind == MESSAGE_DATA);
        if (message->kind == MESSAGE_ABORT)
            call->context->request_state->is_rejected = message->failure.kind == FAILURE_REJECTED;
        if (message->kind != MESSAGE_END)
            watch(call, message);
    }
    end_if_over(call);
}

/* Takes over the reference to `context`. */
static void begin(struct meter *meter, struct channel *channel, struct call_context *context,
                  struct stage *next)
{
    struct runtime *runtime = meter_runtime(meter);
    begin_request(meter, context, channel_request(channel), false);
    context->request_state->is_in_flight = true;
    TRACE(context->request_state, "start %s",
          meter->config.protocol == PROTOCOL_TCP ? "connection"
                                                 : trace_request(channel_request(channel)).text);
    timeline_at(&meter->timeline, runtime->now_ns)->started++;
    LIST_EACH (node, &meter->run_stats->counting) {
        struct tally *tally = tally_for(meter, node, context->request_state);
        if (tally)
            tally->started++;
    }
    if (meter->config.counts_attempts)
        request_state_count(context->request_state, EVENT_ATTEMPT);

    struct metered_call *call = FREELIST_TAKE(struct metered_call);
    *call = (struct metered_call){
        .meter = meter,
        .context = context,
        .is_connection = meter->config.protocol == PROTOCOL_TCP,
        .is_grpc = channel_request(channel)->is_grpc,
        .waits_since_ns = NEVER,
        .lag_at_start_ns = runtime->lag.total_ns - (runtime->now_ns - context->due_ns),
    };
    context->request_state->lost_ns = runtime->now_ns - context->due_ns;
    context->request_state->lag_at_step_ns = runtime->lag.total_ns;
    list_append(&meter->in_flight, &call->node);
    meter->in_flight_count++;
    meter->latest_start_ns = runtime->now_ns;
    relay_init(&call->relay, runtime, channel, call->is_connection ? on_connection : on_call);
    relay_prepare(&call->relay, channel_request(channel), context);
    if (!call->is_connection)
        relay_request(&call->relay);
    relay_send(&call->relay, next);
    call_context_release(context);
}

static void entry_accept(struct stage *stage, struct channel *channel)
{
    struct meter *meter = CONTAINER_OF(stage, struct meter, entry);
    struct call_context *context = channel_context(channel);
    meter->from_above += context->request_state != NULL;
    /* A context with no request state is the request itself, whose maker will want to see how it
     * went. */
    context = context->request_state
                  ? call_context_new_child(context, meter->config.key, meter_runtime(meter)->now_ns)
                  : call_context_retain(context);
    begin(meter, channel, context, meter->to_socket);
}

static void from_listener_accept(struct stage *stage, struct channel *channel)
{
    struct meter *meter = CONTAINER_OF(stage, struct meter, from_listener);
    if (channel_context(channel)) {
        stage_accept(meter->inside, channel);
        return;
    }
    int64_t now_ns = meter_runtime(meter)->now_ns, budget_ms;
    struct call_context *context =
        call_context_new(random_derive(meter->config.key, ++meter->outside_requests), now_ns);
    context->is_from_outside = true;
    if (meter->config.accepts_budget &&
        slice_to_integer(head_get(channel_request(channel), SLICE("Squall-Budget-Ms")), &budget_ms))
        context->deadline_ns = now_ns + LESSER(budget_ms, DURATION_MAX / MILLISECOND) * MILLISECOND;
    const struct head *request = channel_request(channel);
    int64_t timeout_ns = request->is_grpc ? grpc_timeout(request) : NEVER;
    if (timeout_ns != NEVER)
        context->deadline_ns = LESSER(context->deadline_ns, now_ns + timeout_ns);
    begin(meter, channel, context, meter->inside);
}

static void limit_history(struct meter *meter, bool is_server)
{
    meter->forwarded_keys.memory = meter->forwarded_writes.memory =
        is_server ? SERVER_KEYS : KEY_SET_MEMORY;
    meter->request_log.limit = is_server ? SERVER_LOGGED_REQUESTS : REQUEST_LOG_LIMIT;
    meter->timeline.buckets.size_limit = meter->recent.tallies.size_limit =
        is_server ? SERVER_PACKED_TALLY_SIZE : 0;
    meter->timeline.buckets.most_count = TIMELINE_BUCKET_LIMIT;
    meter->recent.tallies.most_count = RECENT_SERVER_SLICES;
    meter->recent.is_of_server = is_server;
}

void meter_init(struct meter *meter, struct run_stats *run_stats, const struct meter_config *config)
{
    uint32_t breakers = config->replicas * GREATER(config->ejectable, 1);
    *meter = (struct meter){
        .entry.accept = entry_accept,
        .from_listener.accept = from_listener_accept,
        .observer = {.on_event = on_event,
                     .on_hold = on_hold,
                     .on_endpoint_result = on_endpoint_result,
                     .begin_background_call = begin_background_call},
        .run_stats = run_stats,
        .config = *config,
        .recent.with_unlagged = !run_stats->driver->is_virtual && !run_stats->is_server,
        .recent.drops_old = run_stats->skips_history,
        .census.in_state[BREAKER_CLOSED] = breakers,
    };
    limit_history(meter, run_stats->is_server);
    breaker_history_init(&meter->breaker_history, breakers);
    if (config->ejectable)
        meter->endpoint_histories = xcalloc(config->ejectable, sizeof(struct breaker_history));
    for (uint32_t i = 0; i < config->ejectable; i++)
        breaker_history_init(&meter->endpoint_histories[i], config->replicas);
    list_init(&meter->in_flight);
    signal_init(&meter->state_changed);
}

void meter_deinit(struct meter *meter)
{
    INVARIANT(meter->in_flight_count == 0);
    timeline_deinit(&meter->timeline);
    recent_deinit(&meter->recent);
    request_log_deinit(&meter->request_log);
    breaker_history_deinit(&meter->breaker_history);
    for (uint32_t i = 0; i < meter->config.ejectable; i++)
        breaker_history_deinit(&meter->endpoint_histories[i]);
    free(meter->endpoint_histories);
    key_set_deinit(&meter->forwarded_keys);
    key_set_deinit(&meter->forwarded_writes);
}

size_t meter_cancel_waiting(struct meter *meter)
{
    size_t count = 0;
    LIST_EACH (node, &meter->in_flight) {
        struct metered_call *call = CONTAINER_OF(node, struct metered_call, node);
        if (call->is_connection ||
            (call->response && !call->context->request_state->events[EVENT_INJECTED]))
            continue;
        struct failure failure = {
            .kind = FAILURE_RESET, .reason = "the call was cancelled", .was_sent = true};
        finish(call, call_result_of(NULL, NULL, &failure));
        channel_abort(&call->relay.caller, failure);
        task_schedule(&call->relay.task);
        count++;
    }
    return count;
}

struct logged_transition meter_note_transition(struct meter *meter, uint32_t replica,
                                               const struct transition *transition)
{
    struct logged_transition entry = {*transition, meter->config.index, replica,
                                      .whole_from = census_state(&meter->census)};
    bool has_changed = census_apply(&meter->census, transition);
    entry.whole_to = census_state(&meter->census);
    struct logged_transition of_whole = entry;
    if (transition->endpoint) {
        breaker_history_add(&meter->endpoint_histories[transition->endpoint - 1], meter->run_stats,
                            &entry);
        of_whole.replica = replica * meter->config.ejectable + transition->endpoint - 1;
    }
    breaker_history_add(&meter->breaker_history, meter->run_stats, &of_whole);
    run_stats_log(meter->run_stats, &entry);
    TRACE_DEPENDENCY(meter->observer.tracer, meter->observer.name,
                     "breaker of replica %u became %s: %s", replica + 1,
                     breaker_state_names[transition->to], transition->reason);
    meter->transitions_to[transition->to]++;
    if (has_changed) {
        meter->times_entered[entry.whole_to]++;
        signal_notify(&meter->state_changed);
    }
    return entry;
}

void meter_note_forward(struct meter *meter, const struct call *call)
{
    const struct call_context *context = call->context;
    struct slice header = head_idempotency_key(call->request);
    uint64_t key = header.length ? random_derive_text(0, header) : context->write_key;
    if (key)
        request_log_note_key(&meter->request_log, context->request_state->log_number);
    bool repeats_key = key && key_set_add(&meter->forwarded_keys, key);
    bool repeats_write =
        context->write_id && key_set_add(&meter->forwarded_writes, context->write_id);
    context->request_state->forwarded_ns = GREATER(meter_runtime(meter)->now_ns, 1);
    request_state_count(context->request_state, EVENT_FORWARDED);
    TRACE(context->request_state, "forward to the upstream");
    if (repeats_key || repeats_write)
        request_state_count(context->request_state, EVENT_DUPLICATE);
}

void meter_note_real_error(struct meter *meter, struct request_state *request_state,
                           const char *reason, int status)
{
    request_state_count(request_state, EVENT_REAL_ERROR);
    vitals_count_real_error(&meter->vitals, request_state, (struct call_error){reason, status});
    for (size_t i = 0; i < REAL_ERROR_KINDS; i++) {
        struct real_error *known = &meter->real_errors[i];
        if (!known->count || (known->reason == reason && known->status == status)) {
            *known = (struct real_error){reason, status, known->count + 1};
            return;
        }
    }
}
