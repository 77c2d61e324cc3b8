#include "stats/attempt_tracker.h"

#include <stdlib.h>

#include "base/buffer.h"
#include "base/math/random.h"
#include "core/downstream.h"
#include "core/message/stream_detector.h"
#include "core/relay.h"
#include "observe/idempotency_key.h"

/* The body tells calls apart, so an attempt waits for the start of it, but no longer than this. */
#define BODY_WAIT_NS (100 * MILLISECOND)

struct watched {
    struct relay relay;
    struct attempt_tracker *tracker;
    const struct request_state *topmost;
    int64_t at_ns;
    int64_t lag_ns;
    struct activity activity; /* When it came. */
    uint64_t resets;
    struct buffer body;
    bool awaits_body;
    struct grpc_framing grpc;
    struct seen_call *call; /* From when it has been told apart until it ends. */
    uint64_t number;
    struct head *response; /* NULL until the final one. */
    bool is_stream;
    bool has_ended;
    struct attempt_end attempt_end;
};

struct client_stats *attempt_tracker_stats(const struct attempt_tracker *tracker,
                                           struct window *window)
{
    struct tally *tally = window_tally(window, tracker->index);
    return tally->client_stats ? tally->client_stats
                               : (tally->client_stats = client_stats_new(window->start.ns));
}

struct logged_attempt *attempt_tracker_entry(const struct attempt_tracker *tracker, uint64_t number)
{
    if (number >= tracker->attempts || tracker->attempts - number > ATTEMPT_LOG_LIMIT)
        return NULL;
    struct logged_attempt *entry = &tracker->log[number % ATTEMPT_LOG_LIMIT];
    if (entry->context) {
        entry->fault_kind = entry->context->fault_kind;
        entry->fault_id = entry->context->fault_id;
        entry->was_forwarded = entry->context->forwarded;
        entry->upstream_status = entry->context->upstream_status;
    }
    return entry;
}

struct client_stats *attempt_tracker_route_stats(const struct attempt_tracker *tracker,
                                                 struct window *window,
                                                 const struct request_log *requests,
                                                 const struct request_match *route)
{
    const struct client_stats *all = attempt_tracker_stats(tracker, window);
    struct client_stats *some = client_stats_new(all->start_ns);
    uint64_t missing = all->attempts + all->ends, count = tracker->attempts;
    for (uint64_t number = count - LESSER(count, ATTEMPT_LOG_LIMIT); number < count; number++) {
        const struct logged_attempt *entry = attempt_tracker_entry(tracker, number);
        bool began = number >= all->first_attempt && number < all->first_attempt + all->attempts;
        bool ended = entry->ended_ns != NEVER && entry->end_number >= all->first_end &&
                     entry->end_number < all->first_end + all->ends;
        if (!(began || ended) || !request_log_has(requests, entry->request))
            continue;
        missing -= began + ended;
        if (!request_log_matches(requests, entry->request, route))
            continue;
        if (began)
            client_stats_add_attempt(some, number, &entry->start, entry->at_ns, entry->lag_ns);
        if (ended)
            client_stats_add_end(some, entry->end_number, &entry->outcome);
    }
    if (!missing)
        return some;
    client_stats_free(some);
    return NULL;
}

bool attempt_tracker_has_route(const struct attempt_tracker *tracker,
                               const struct request_log *requests,
                               const struct request_match *route)
{
    for (size_t i = 0; i < LESSER(tracker->attempts, ATTEMPT_LOG_LIMIT); i++) {
        uint64_t request = tracker->log[i].request;
        if (request_log_has(requests, request) && request_log_matches(requests, request, route))
            return true;
    }
    return false;
}

/* Its client statistics in the counting window at `node`, or NULL if that has been closed. */
static struct client_stats *open_client_stats(const struct attempt_tracker *tracker,
                                              struct list *node)
{
    struct window *window = CONTAINER_OF(node, struct window, node);
    return window->end.ns == NEVER ? attempt_tracker_stats(tracker, window) : NULL;
}

static struct activity activity_behind(const struct watched *watched)
{
    const struct run_stats *run_stats = watched->tracker->run_stats;
    return run_stats->read_activity(run_stats, watched->topmost->observer);
}

static bool is_live(const struct attempt_tracker *tracker)
{
    return !tracker->run_stats->driver->is_virtual;
}

static struct noise_reading read_noise(const struct watched *watched)
{
    struct run_stats *run_stats = watched->tracker->run_stats;
    struct noise_reading reading = {0};
    /* Only Squall's engine retries a load's request. */
    if (!watched->call->fingerprint.is_certain)
        reading = run_stats->read_noise(run_stats, watched->topmost->observer);
    reading.request_state = watched->topmost->serial;
    reading.lost_ns = watched->topmost->lost_ns;
    return reading;
}

static void on_sent(struct task *task)
{
    struct attempt_tracker *tracker = CONTAINER_OF(task, struct attempt_tracker, task);
    while (tracker->unsent_count) {
        struct logged_attempt *entry =
            attempt_tracker_entry(tracker, tracker->unsent[--tracker->unsent_count]);
        if (entry)
            entry->sent_ns = task_now(task);
    }
}

/* The clock stands still while tasks run, so only its next reading says when the client can have
 * learnt of the failure. */
static void start_wait(const struct watched *watched)
{
    struct attempt_tracker *tracker = watched->tracker;
    const struct lag *lag = &tracker->task.runtime->lag;
    watched->call->attempt = watched->number;
    watched->call->noise = read_noise(watched);
    watched->call->unseen_ns = channel_peer_closed(watched->relay.caller) ? lag->late_ns : 0;
    RESERVE(tracker->unsent, tracker->unsent_count, tracker->unsent_capacity);
    tracker->unsent[tracker->unsent_count++] = watched->number;
    if (!timer_is_running(&tracker->timer))
        timer_start(&tracker->timer, &tracker->task, task_now(&tracker->task) + 1);
}

static void end_wait(const struct watched *watched, struct attempt_start *attempt_start)
{
    const struct seen_call *call = watched->call;
    const struct logged_attempt *failed = attempt_tracker_entry(watched->tracker, call->attempt);
    struct noise_reading now = read_noise(watched);
    attempt_start->unseen_ns = call->unseen_ns;
    attempt_start->noise_ns = noise_between(&call->noise, &now) +
                              (failed ? GREATER(failed->sent_ns - failed->ended_ns, 0) : 0);
}

/* Keeps as much of `text` as fits in the zeroed `field`. */
static void fill(char *field, size_t size, struct slice text)
{
    if (text.length)
        memcpy(field, text.data, LESSER(text.length, size - 1));
}

static void log_attempt(struct watched *watched, const struct attempt_start *attempt_start,
                        struct slice key)
{
    struct attempt_tracker *tracker = watched->tracker;
    const struct head *request = channel_request(watched->relay.caller);
    if (tracker->attempts < ATTEMPT_LOG_LIMIT)
        RESERVE(tracker->log, tracker->attempts, tracker->log_capacity);
    watched->number = tracker->attempts++;
    struct slice body = buffer_slice(&watched->body);
    struct logged_attempt *entry = &tracker->log[watched->number % ATTEMPT_LOG_LIMIT];
    *entry = (struct logged_attempt){
        .at_ns = watched->at_ns,
        .ended_ns = NEVER,
        .lag_ns = watched->lag_ns,
        .request = channel_request_state(watched->relay.caller)->log_number,
        .call = watched->call->number,
        .body_digest = body.length ? random_derive_text((uint64_t)request->length, body) | 1 : 0,
        .retry_after_ns = -1,
        .is_grpc = request->is_grpc,
        .start = *attempt_start,
        .context = channel_context(watched->relay.caller),
    };
    fill(entry->method, sizeof(entry->method), request->method);
    fill(entry->path, sizeof(entry->path), path_of(request));
    fill(entry->key, sizeof(entry->key), key);
}

static struct call_fingerprint fingerprint_of(const struct watched *watched, struct slice key)
{
    const struct call *call = watched->relay.caller->call;
    struct call_fingerprint fingerprint =
        call_fingerprint_of(call->request, buffer_slice(&watched->body), key,
                            (uintptr_t)watched->topmost->observer, &watched->tracker->grouping);
    if (call->context->is_from_load) {
        fingerprint.tag = random_derive(0, watched->topmost->serial) | 1;
        fingerprint.is_certain = true;
    }
    return fingerprint;
}

/* A layer above knows better, since it may have lost a response that this one saw succeed. */
static void tell_statistics(const struct watched *watched,
                            const struct attempt_start *attempt_start, struct slice key)
{
    struct call_context *context = channel_context(watched->relay.caller);
    if (attempt_start->is_write && !context->write_id && !context->is_from_load) {
        context->write_id = random_derive(watched->tracker->index, watched->call->number);
        context->write_key = key.length ? random_derive_text(0, key) : 0;
    }
    if (context->is_from_outside && attempt_start->number > 1)
        request_state_count(context->request_state, EVENT_RETRY);
}

static void identify(struct watched *watched)
{
    struct attempt_tracker *tracker = watched->tracker;
    struct slice key =
        idempotency_key_find(channel_request(watched->relay.caller), buffer_slice(&watched->body));
    struct call_fingerprint fingerprint = fingerprint_of(watched, key);
    struct attempt_start attempt_start;
    watched->call = call_table_begin(&tracker->table, &fingerprint, &watched->activity,
                                     watched->at_ns, &attempt_start);
    if (attempt_start.wait_ns >= 0 && is_live(tracker))
        end_wait(watched, &attempt_start);
    tell_statistics(watched, &attempt_start, key);
    log_attempt(watched, &attempt_start, key);
    buffer_deinit(&watched->body);
    timer_stop(&watched->relay.timer);
    LIST_EACH (node, &tracker->run_stats->counting) {
        struct client_stats *client_stats = open_client_stats(tracker, node);
        if (client_stats)
            client_stats_add_attempt(client_stats, watched->number, &attempt_start, watched->at_ns,
                                     watched->lag_ns);
    }
    stage_accept(tracker->next, watched->relay.next->peer);
}

static void end(struct watched *watched, struct call_result result, const char *error,
                bool has_lost_patience)
{
    struct attempt_tracker *tracker = watched->tracker;
    struct attempt_end *attempt_end = &watched->attempt_end;
    watched->has_ended = true;
    attempt_end->at_ns = relay_now(&watched->relay);
    attempt_end->status = call_result_is_pending(&result) ? 0 : result.status;
    if (result.grpc) {
        /* After a pushback that forbids a retry, any that is still seen as one is early. */
        int64_t asked_ns = call_result_retry_after(&result, runtime_wall_ns(tracker->task.runtime));
        attempt_end->retry_after_ns = asked_ns == NEVER ? CALL_MEMORY_NS : asked_ns;
    }
    attempt_end->has_failed = error || result.kind != RESULT_SUCCESS;
    if (attempt_end->has_failed && is_live(tracker))
        start_wait(watched);
    call_table_end(&tracker->table, watched->call, attempt_end);
    uint64_t end_number = tracker->ends++;
    struct attempt_outcome outcome = {
        .patience_ns = has_lost_patience ? attempt_end->at_ns - watched->at_ns : -1,
        .was_told_to_wait = attempt_end->has_failed && attempt_end->retry_after_ns > 0,
        .is_client_error = is_client_error(attempt_end->status),
        .is_failed_write =
            attempt_end->has_failed && head_is_write(channel_request(watched->relay.caller)),
    };
    struct logged_attempt *entry = attempt_tracker_entry(tracker, watched->number);
    if (entry) {
        entry->end_number = end_number;
        entry->outcome = outcome;
        entry->ended_ns = attempt_end->at_ns;
        entry->status = attempt_end->status;
        entry->grpc = result.grpc;
        entry->error = error;
        entry->has_failed = attempt_end->has_failed;
        entry->retry_after_ns = attempt_end->retry_after_ns;
        entry->context = NULL;
    }
    LIST_EACH (node, &tracker->run_stats->counting) {
        struct client_stats *client_stats = open_client_stats(tracker, node);
        if (client_stats)
            client_stats_add_end(client_stats, end_number, &outcome);
    }
}

/* A caller that Squall killed, or whose connection it reset, has shown no timeout of its own. */
static void note_leaving(struct watched *watched)
{
    const struct downstream *downstream = channel_request(watched->relay.caller)->downstream;
    bool was_made_to = activity_behind(watched).stops != watched->activity.stops ||
                       watched->tracker->resets != watched->resets ||
                       (downstream && downstream->was_cut_off);
    struct call_context *context = channel_context(watched->relay.caller);
    bool was_waiting = !was_made_to && !watched->response;
    /* A caller may drop a body that it has no use for, but not one that a fault is holding up. */
    bool was_held_up = !was_made_to && !watched->is_stream && context->touched;
    struct call_result result = call_result_of(watched->response, NULL, NULL);
    if (watched->is_stream)
        end(watched, result, NULL, false);
    else
        end(watched, result, was_made_to ? "cut_off" : "gave_up", was_waiting);
    if (context->is_from_outside && (was_waiting || was_held_up) &&
        !context->request_state->events[EVENT_TIMEOUT])
        request_state_fail_attempt(
            context->request_state,
            (struct failure){.kind = FAILURE_TIMEOUT, .reason = "the caller gave up"});
}

/* A gRPC call is told apart by its first message, since the next may wait for a response. */
static void keep_body(struct watched *watched, struct slice data)
{
    if (channel_request(watched->relay.caller)->is_grpc) {
        struct slice rest = data;
        grpc_framing_take(&watched->grpc, &rest);
        data.length -= rest.length;
    }
    buffer_append(&watched->body, slice_first(data, FINGERPRINT_BODY_LIMIT - watched->body.length));
}

static void pass_request(struct watched *watched)
{
    struct relay *relay = &watched->relay;
    for (const struct message *message;
         (message = channel_peek(relay->caller)) && channel_has_room(relay->next);
         channel_pass(relay->caller, relay->next)) {
        if (watched->awaits_body && message->kind == MESSAGE_DATA)
            keep_body(watched, blob_slice(message->data));
        watched->awaits_body &= message->kind == MESSAGE_DATA && !watched->grpc.messages &&
                                watched->body.length < FINGERPRINT_BODY_LIMIT;
    }
    watched->awaits_body &= relay_now(relay) < watched->at_ns + BODY_WAIT_NS;
}

static void watch_response(struct watched *watched, const struct message *message)
{
    if (message_is_final_head(message)) {
        watched->response = head_retain(message->head);
        watched->attempt_end.retry_after_ns =
            head_retry_after(message->head, runtime_wall_ns(watched->relay.task.runtime));
        watched->is_stream =
            !message->head->is_grpc &&
            stream_is_declared(message->head, channel_request(watched->relay.caller));
    } else if (message->kind == MESSAGE_ABORT) {
        end(watched, message_result(message, watched->response),
            failure_names[message->failure.kind], false);
    } else if (message->kind == MESSAGE_END) {
        end(watched, message_result(message, watched->response), NULL, false);
    }
}

static void on_attempt(struct task *task)
{
    struct watched *watched = CONTAINER_OF(task, struct watched, relay.task);
    struct relay *relay = &watched->relay;
    pass_request(watched);
    if (watched->awaits_body && !relay_is_over(relay))
        return;
    if (!watched->call)
        identify(watched);
    RELAY_EACH (message, relay)
        watch_response(watched, message);
    if (!relay_is_over(relay))
        return;
    if (!watched->has_ended)
        note_leaving(watched);
    if (channel_context(relay->caller)->is_from_outside)
        request_state_hold(channel_request_state(relay->caller), false);
    relay_deinit(relay);
    head_release(watched->response);
    free(watched);
}

static void attempt_tracker_accept(struct stage *stage, struct channel *channel)
{
    struct attempt_tracker *tracker = CONTAINER_OF(stage, struct attempt_tracker, stage);
    struct call_context *context = channel_context(channel);
    bool is_skipped = context->is_from_load && tracker->run_stats->skips_loads;
    tracker->run_stats->has_skipped |= is_skipped;
    if (context->is_from_load && head_is_write(channel_request(channel)))
        context->write_id = random_derive(SIZE_MAX, context->request_state->serial);
    if (is_skipped || !tracker->run_stats->is_observing) {
        stage_accept(tracker->next, channel);
        return;
    }
    struct runtime *runtime = &tracker->run_stats->driver->runtime;
    const struct head *request = channel_request(channel);
    struct watched *watched = NEW(struct watched);
    *watched = (struct watched){
        .tracker = tracker,
        .topmost = channel_request_state(channel),
        .at_ns = runtime->now_ns,
        .lag_ns = runtime->lag.recent_ns,
        .resets = tracker->resets,
        .awaits_body = request->length != LENGTH_NONE && !head_expects_continue(request),
        .attempt_end.retry_after_ns = -1,
    };
    while (watched->topmost->parent)
        watched->topmost = watched->topmost->parent;
    watched->activity = activity_behind(watched);
    relay_init(&watched->relay, runtime, channel, on_attempt);
    watched->relay.next = call_new(channel_request(channel), context, &watched->relay.task);
    /* That its caller gave up is known here only after the request has ended. */
    if (context->is_from_outside)
        request_state_hold(context->request_state, true);
    if (watched->awaits_body)
        relay_wake_at(&watched->relay, watched->at_ns + BODY_WAIT_NS);
    else
        identify(watched);
}

void attempt_tracker_init(struct attempt_tracker *tracker)
{
    tracker->stage.accept = attempt_tracker_accept;
    call_table_init(&tracker->table);
    task_init(&tracker->task, &tracker->run_stats->driver->runtime, on_sent);
}

void attempt_tracker_deinit(struct attempt_tracker *tracker)
{
    if (tracker->stage.accept)
        call_table_deinit(&tracker->table);
    timer_stop(&tracker->timer);
    task_cancel(&tracker->task);
    free(tracker->unsent);
    free(tracker->log);
}
