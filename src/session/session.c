#include "session/session.h"

#include <stdlib.h>

#include "base/buffer.h"
#include "base/freelist.h"
#include "core/downstream.h"

/* The server is not read while this much of its replies waits behind one that a fault holds. */
#define HELD_LIMIT (256 * KIB)

/* A client may send a whole pipeline before it reads, so it cannot be made to wait. */
#define PIPELINE_LIMIT 100000

/* A client that has closed its end, while a fault holds it up for this long, has given up. */
#define GIVE_UP_NS (20 * MILLISECOND)

/* A buffer that has grown past this is let go once it is empty. */
#define BUFFER_KEPT (16 * KIB)

/* A statement and its reply. */
struct exchange {
    struct list node;
    struct channel *caller; /* Brings the reply, as the faults leave it. */
    struct channel *callee; /* Takes the reply. NULL before it is admitted, and once answered. */
    struct buffer after;    /* Bytes of no call that follow the reply. */
    size_t size;            /* Of both. */
};

struct input {
    struct buffer bytes;
    size_t used;
};

struct session {
    struct task task;
    struct timer timer;
    struct stage gate;
    struct list node; /* In its stage. */
    int64_t opened_ns;
    const struct session_wiring *wiring;
    struct downstream *downstream;
    struct channel *client;
    struct channel *server; /* NULL once it has ended. */
    struct input from_client, from_server;
    struct buffer to_client, to_server;

    struct exchange *asked; /* The faults have yet to decide on it; or NULL. */
    struct list exchanges;  /* Sent, and not yet delivered. The oldest is first. */
    size_t exchange_count;
    struct exchange *answering; /* The first of those that has no whole reply; or NULL. */
    struct buffer reply;        /* What its call has yet to be sent. */
    size_t held_bytes;          /* Of those before it. */
    struct head *ok;            /* The head of most replies. */

    struct failure failure; /* How the client's connection is to end; with no reason, by a FIN. */
    const char *lost_reason;
    int64_t stuck_since_ns;
    bool is_reading_server;
    bool is_garbled; /* Not even the replies that are awaited can be found. */
    bool must_hang_up;
    max_align_t state[];
};

static struct slice input_rest(const struct input *input)
{
    return slice_skip(buffer_slice(&input->bytes), input->used);
}

static void empty(struct buffer *buffer)
{
    buffer->length = 0;
    if (buffer->capacity > BUFFER_KEPT)
        buffer_deinit(buffer);
}

static void input_compact(struct input *input)
{
    if (input->used == input->bytes.length)
        empty(&input->bytes);
    else if (input->used)
        buffer_consume(&input->bytes, input->used);
    input->used = 0;
}

static void send_buffer(struct channel *channel, struct buffer *buffer)
{
    if (buffer->length && channel && !channel->has_ended)
        channel_send_data(channel, blob_new(buffer_slice(buffer)));
    empty(buffer);
}

static struct head *bare_head(struct head model)
{
    struct head_draft draft;
    draft_init(&draft, &model);
    return head_build(&draft);
}

static struct head *status_head(int status)
{
    return bare_head((struct head){.status = status, .length = LENGTH_UNKNOWN});
}

static void notify(struct session *session, enum session_notice notice, const char *text)
{
    session->wiring->on_notice(session->wiring->context, notice, text);
}

static struct exchange *exchange_at(struct session *session, struct list *node)
{
    return node == &session->exchanges ? NULL : CONTAINER_OF(node, struct exchange, node);
}

static void exchange_free(struct exchange *exchange)
{
    channel_close(&exchange->caller);
    if (exchange->callee)
        channel_abort(&exchange->callee, (struct failure){.kind = FAILURE_RESET,
                                                          .reason = "the session ended first",
                                                          .was_sent = true});
    list_remove(&exchange->node);
    buffer_deinit(&exchange->after);
    FREELIST_GIVE(exchange);
}

static void drop_question(struct session *session)
{
    if (session->asked)
        exchange_free(session->asked);
    session->asked = NULL;
}

const struct session_wiring *session_wiring(const struct session *session)
{
    return session->wiring;
}

static void ask(struct session *session, struct stage *stage, struct head *request)
{
    INVARIANT(!session->asked);
    struct exchange *exchange = session->asked = FREELIST_TAKE(struct exchange);
    *exchange = (struct exchange){.caller = call_new(request, NULL, &session->task)};
    channel_send_end(exchange->caller, NULL);
    stage_accept(stage, exchange->caller->peer);
}

void session_ask(struct session *session, const struct statement *statement)
{
    struct head *request =
        statement_head_new(statement, session->wiring->framer->protocol, session->downstream);
    ask(session, session->wiring->calls, request);
    head_release(request);
}

void session_ask_login(struct session *session)
{
    ask(session, session->wiring->logins, NULL);
}

static void gate_accept(struct stage *stage, struct channel *channel)
{
    struct session *session = CONTAINER_OF(stage, struct session, gate);
    if (!session->asked) {
        channel_abort(&channel,
                      (struct failure){.kind = FAILURE_RESET, .reason = "the session ended first"});
        return;
    }
    INVARIANT(!session->asked->callee);
    session->asked->callee = channel;
    channel_bind(channel, &session->task);
}

void session_admit(struct channel *channel)
{
    struct stage *gate = channel_request(channel)->downstream->session;
    if (gate)
        stage_accept(gate, channel);
    else
        channel_abort(&channel,
                      (struct failure){.kind = FAILURE_RESET, .reason = "the session ended first"});
}

void session_to_server(struct session *session, struct slice bytes)
{
    buffer_append(&session->to_server, bytes);
}

/* Puts them behind every reply that is whole. */
static void queue_for_client(struct session *session, struct slice bytes)
{
    struct list *next = session->answering ? &session->answering->node : &session->exchanges;
    struct exchange *before = exchange_at(session, next->previous);
    buffer_append(before ? &before->after : &session->to_client, bytes);
    if (before) {
        before->size += bytes.length;
        session->held_bytes += bytes.length;
    }
}

void session_to_client(struct session *session, struct slice bytes)
{
    if (session->answering && (session->reply.length || !session->answering->callee->owes_head))
        session_reply(session, bytes);
    else
        queue_for_client(session, bytes);
}

void session_reply(struct session *session, struct slice bytes)
{
    INVARIANT(session->answering);
    buffer_append(&session->reply, bytes);
}

bool session_prompt(struct session *session)
{
    INVARIANT(session->answering);
    if (!session->answering->callee->owes_head)
        return false;
    queue_for_client(session, buffer_slice(&session->reply));
    empty(&session->reply);
    return true;
}

static void send_reply_so_far(struct session *session)
{
    struct exchange *exchange = session->answering;
    if (!session->reply.length)
        return;
    if (exchange->callee->owes_head)
        channel_send_head(exchange->callee, head_retain(session->ok));
    exchange->size += session->reply.length;
    send_buffer(exchange->callee, &session->reply);
}

static void answer_next(struct session *session)
{
    session->held_bytes += session->answering->size;
    session->answering = exchange_at(session, session->answering->node.next);
}

static void note_real_error(struct session *session, const char *reason)
{
    const struct exchange *exchange = session->answering;
    session->wiring->on_real_error(session->wiring->context,
                                   exchange ? channel_request_state(exchange->callee) : NULL,
                                   reason);
}

void session_end_reply(struct session *session, int status, const char *reason)
{
    INVARIANT(session->answering);
    struct channel **callee = &session->answering->callee;
    bool is_late = !(*callee)->owes_head;
    if (!is_late)
        channel_send_head(*callee, status == 200 ? head_retain(session->ok) : status_head(status));
    send_reply_so_far(session);
    if (reason)
        note_real_error(session, reason);
    channel_context(*callee)->upstream_status = (uint16_t)status;
    if (channel_request_state(*callee))
        channel_request_state(*callee)->forwarded_ns = 0;
    channel_send_end(*callee, is_late && status != 200 ? status_head(status) : NULL);
    channel_close(callee);
    answer_next(session);
}

void session_lose_track(struct session *session, const char *reason)
{
    session->is_garbled |= session->is_reading_server;
    if (!session->lost_reason)
        notify(session, SESSION_LOST, session->lost_reason = reason);
}

void session_hang_up(struct session *session)
{
    session->must_hang_up = true;
}

void session_advise(struct session *session, const char *text)
{
    notify(session, SESSION_ADVICE, text);
}

static bool awaits_server(const struct session *session)
{
    return !session->is_garbled && session->wiring->framer->awaits_server(session->state);
}

/* `failure` has no reason after an orderly close. */
static void end_server(struct session *session, struct failure failure)
{
    const struct framer *framer = session->wiring->framer;
    bool is_expected = session->failure.reason || session->must_hang_up;
    channel_close(&session->server);
    session_to_client(session, input_rest(&session->from_server));
    if (framer->on_server_end && !session->is_garbled)
        framer->on_server_end(session, session->state);
    if (failure.reason && !failure.was_sent && !session->answering)
        note_real_error(session, failure.reason);
    if (!session->failure.reason)
        session->failure = failure;
    failure = session->failure.reason
                  ? session->failure
                  : (struct failure){.kind = FAILURE_TRUNCATED,
                                     .reason = "the connection closed before the answer was whole",
                                     .was_sent = true};
    for (; session->answering; answer_next(session)) {
        send_reply_so_far(session);
        if (!is_expected)
            note_real_error(session, failure.reason);
        channel_abort(&session->answering->callee, failure);
    }
    drop_question(session);
}

static void frame_replies(struct session *session)
{
    struct input *input = &session->from_server;
    size_t used = 1;
    session->is_reading_server = true;
    while (used && input_rest(input).length && (!session->lost_reason || awaits_server(session)))
        input->used += used =
            session->wiring->framer->read_server(session, session->state, input_rest(input));
    session->is_reading_server = false;
    while (session->is_garbled && session->answering)
        session_end_reply(session, 502, NULL);
    if (session->lost_reason && !awaits_server(session)) {
        session_to_client(session, input_rest(input));
        input->used = input->bytes.length;
    }
    input_compact(input);
    send_reply_so_far(session);
}

static bool has_room_for_replies(struct session *session)
{
    return session->held_bytes < HELD_LIMIT && channel_has_room(session->client) &&
           (!session->answering || channel_has_room(session->answering->callee));
}

/* Returns true if it read anything. */
static bool read_server(struct session *session)
{
    bool has_read = false;
    while (session->server && channel_peek(session->server) && has_room_for_replies(session)) {
        struct message message = channel_take(session->server);
        if (message.kind == MESSAGE_DATA) {
            buffer_append(&session->from_server.bytes, blob_slice(message.data));
            frame_replies(session);
        } else if (message_is_last(&message)) {
            end_server(session,
                       message.kind == MESSAGE_ABORT ? message.failure : (struct failure){0});
        }
        message_release(message);
        has_read = true;
    }
    return has_read;
}

/* Returns false if a fault has broken the connection. */
static bool deliver(struct session *session)
{
    struct exchange *exchange;
    while ((exchange = exchange_at(session, session->exchanges.next)) &&
           channel_peek(exchange->caller) && channel_has_room(session->client)) {
        struct message message = channel_take(exchange->caller);
        session->stuck_since_ns = NEVER;
        if (message.kind == MESSAGE_ABORT) {
            session->failure = message.failure;
            return false;
        }
        if (message.kind == MESSAGE_DATA) {
            buffer_append(&session->to_client, blob_slice(message.data));
        } else if (message.kind == MESSAGE_END) {
            INVARIANT(!exchange->callee);
            buffer_append(&session->to_client, buffer_slice(&exchange->after));
            session->held_bytes -= exchange->size;
            session->exchange_count--;
            exchange_free(exchange);
        }
        message_release(message);
    }
    return true;
}

static void decide(struct session *session, const struct head *response)
{
    struct statement_error error =
        response ? statement_error_of(response) : (struct statement_error){0};
    session->stuck_since_ns = NEVER;
    session->from_client.used += session->wiring->framer->decide(
        session, session->state, input_rest(&session->from_client), response ? &error : NULL);
}

static void send_admitted(struct session *session)
{
    struct exchange *exchange = session->asked;
    session->asked = NULL;
    list_append(&session->exchanges, &exchange->node);
    session->answering = session->answering ? session->answering : exchange;
    if (!session->is_garbled)
        decide(session, NULL);
    else
        session_end_reply(session, 502, NULL);
    if (++session->exchange_count == PIPELINE_LIMIT)
        session_lose_track(session, "over 100,000 statements were waiting for their replies");
}

/* Returns false while a fault holds the question. */
static bool take_answer(struct session *session)
{
    struct channel *caller = session->asked->caller;
    if (session->asked->callee) {
        send_admitted(session);
        return true;
    }
    if (!channel_peek(caller))
        return false;
    struct message message = channel_take(caller);
    drop_question(session);
    if (message.kind == MESSAGE_ABORT)
        session->failure = message.failure;
    else if (!session->is_garbled)
        decide(session, message.head);
    message_release(message);
    return true;
}

/* Returns false if it needs more bytes. */
static bool frame_statements(struct session *session)
{
    struct input *input = &session->from_client;
    struct slice bytes = input_rest(input);
    if (!bytes.length)
        return false;
    if (session->lost_reason) {
        notify(session, SESSION_UNTRACKED, session->lost_reason);
        session_to_server(session, bytes);
        input->used += bytes.length;
        return false;
    }
    size_t used = session->wiring->framer->read_client(session, session->state, bytes);
    input->used += used;
    return used || session->asked || session->lost_reason;
}

/* Returns false if there were none, or the server has no room for them. */
static bool take_client_bytes(struct session *session)
{
    input_compact(&session->from_client);
    send_buffer(session->server, &session->to_server);
    if (!channel_peek(session->client) || !channel_has_room(session->server))
        return false;
    struct message message = channel_take(session->client);
    if (message.kind == MESSAGE_DATA)
        buffer_append(&session->from_client.bytes, blob_slice(message.data));
    else
        channel_send_end(session->server, NULL);
    message_release(message);
    return true;
}

static void read_client(struct session *session)
{
    while (session->server && !session->server->has_ended && !session->failure.reason &&
           !session->must_hang_up &&
           (session->asked ? take_answer(session)
                           : frame_statements(session) || take_client_bytes(session)))
        ;
    send_buffer(session->server, &session->to_server);
    if (session->server && session->must_hang_up)
        end_server(session, (struct failure){0});
    /* A statement was reset. The server answers those before it, and then sees the end. */
    if (session->server && session->failure.reason && !session->server->has_ended)
        channel_send_end(session->server, NULL);
}

static bool has_client_given_up(struct session *session)
{
    const struct exchange *first = exchange_at(session, session->exchanges.next);
    if (!session->client->peer->has_ended)
        return false;
    if (!session->asked && !(first && !first->callee && channel_has_room(session->client))) {
        session->stuck_since_ns = NEVER;
        return false;
    }
    session->stuck_since_ns = LESSER(session->stuck_since_ns, task_now(&session->task));
    timer_start(&session->timer, &session->task, session->stuck_since_ns + GIVE_UP_NS);
    return task_now(&session->task) >= session->stuck_since_ns + GIVE_UP_NS;
}

static bool is_over(struct session *session)
{
    return list_is_empty(&session->exchanges) &&
           (!session->server || (session->failure.reason && !awaits_server(session)));
}

static void session_free(struct session *session)
{
    const struct framer *framer = session->wiring->framer;
    if (framer->deinit)
        framer->deinit(session, session->state);
    if (session->failure.reason)
        channel_abort(&session->client, session->failure);
    else
        channel_send_end(session->client, NULL);
    list_remove(&session->node);
    channel_close(&session->client);
    channel_close(&session->server);
    drop_question(session);
    LIST_EACH (node, &session->exchanges)
        exchange_free(exchange_at(session, node));
    session->downstream->session = NULL;
    downstream_close(session->downstream);
    head_release(session->ok);
    buffer_deinit(&session->from_client.bytes);
    buffer_deinit(&session->from_server.bytes);
    buffer_deinit(&session->to_client);
    buffer_deinit(&session->to_server);
    buffer_deinit(&session->reply);
    timer_stop(&session->timer);
    task_cancel(&session->task);
    free(session);
}

static void on_wake(struct task *task)
{
    struct session *session = CONTAINER_OF(task, struct session, task);
    bool is_whole = deliver(session);
    bool has_read = is_whole && read_server(session);
    if (is_whole)
        read_client(session);
    /* A reply that no fault holds is back by the next turn. What came before it, such as the answer
     * to a Bind, waits for that, so that the two take one write. */
    if (has_read && session->to_client.length && !list_is_empty(&session->exchanges)) {
        task_schedule(task);
        return;
    }
    send_buffer(session->client, &session->to_client);
    if (!is_whole || channel_peer_closed(session->client) || is_over(session) ||
        has_client_given_up(session))
        session_free(session);
}

static void session_accept(struct stage *base, struct channel *channel)
{
    struct session_stage *stage = CONTAINER_OF(base, struct session_stage, stage);
    const struct session_wiring *wiring = &stage->wiring;
    struct session *session = xcalloc(1, sizeof(*session) + wiring->framer->state_size);
    task_init(&session->task, wiring->runtime, on_wake);
    list_init(&session->exchanges);
    list_append(&stage->sessions, &session->node);
    session->opened_ns = wiring->runtime->now_ns;
    session->wiring = wiring;
    session->gate.accept = gate_accept;
    session->downstream = downstream_new(++stage->started);
    session->downstream->session = &session->gate;
    session->ok = status_head(200);
    session->stuck_since_ns = NEVER;
    session->client = channel;
    channel_bind(channel, &session->task);
    channel_send_head(channel, bare_head((struct head){.status = 101, .upgrade = true}));

    struct call_context *context = call_context_new(stage->started, wiring->runtime->now_ns);
    session->server =
        call_open(wiring->upstream, channel_request(channel), context, &session->task);
    call_context_release(context);
}

void session_stage_init(struct session_stage *stage, const struct session_wiring *wiring)
{
    *stage = (struct session_stage){.stage.accept = session_accept, .wiring = *wiring};
    list_init(&stage->sessions);
}

size_t session_stage_count_ignored(const struct session_stage *stage, int64_t *longest_ns)
{
    size_t count = 0;
    LIST_EACH (node, &stage->sessions) {
        const struct session *session = CONTAINER_OF(node, struct session, node);
        int64_t wait_ns = stage->wiring.runtime->now_ns - session->opened_ns;
        if (wait_ns >= GREETING_WAIT_NS && session->server && session->server->peer->owes_head &&
            !session->answering && awaits_server(session)) {
            count++;
            *longest_ns = GREATER(*longest_ns, wait_ns);
        }
    }
    return count;
}
