#include "net/io/memory_hop.h"

#include <stdlib.h>

#include "codec/round_trip.h"
#include "core/message/response.h"
#include "core/relay.h"

struct memory_hop {
    struct upstream_conn conn;
    struct server server;
    struct live *live;
    struct stage *stage;
    struct bad_requests *bad_requests;
    struct head_memo requests;

    /* The call under way. */
    struct relay relay;
    struct list node;      /* In the loop's `undelivered`, until `relay.next` is opened. */
    int64_t response_left; /* Bytes of an HTTP/1 body whose length is stated; or negative. */
    bool drops_body;
    bool is_tunnel;
};

static void end_call(struct memory_hop *hop, enum conn_state state)
{
    relay_deinit(&hop->relay);
    list_remove(&hop->node);
    if (state == CONN_BROKEN)
        list_remove(&hop->server.node);
    upstream_conn_set_state(&hop->conn, state);
}

static void break_hop(struct memory_hop *hop, enum failure_kind kind, const char *reason)
{
    hop->conn.failure = (struct failure){.kind = kind, .reason = reason, .was_sent = true};
    if (hop->relay.caller)
        channel_abort(&hop->relay.caller, hop->conn.failure);
    end_call(hop, CONN_BROKEN);
}

static void pass_head(struct memory_hop *hop, struct head *sent)
{
    struct relay *relay = &hop->relay;
    const struct head *request = channel_request(relay->next);
    const struct message *next = channel_peek(relay->next);
    const char *problem;
    struct head *response = round_trip_response(
        sent, request, next && next->kind == MESSAGE_END && !next->head, &problem);
    head_release(sent);
    if (!response) {
        break_hop(hop, FAILURE_PROTOCOL, problem);
        return;
    }
    if (!head_is_interim(response)) {
        hop->is_tunnel = response->upgrade;
        hop->drops_body = !hop->is_tunnel && !head_has_body(response, request);
        if (!request->is_http2 && !hop->is_tunnel)
            hop->response_left = hop->drops_body ? 0 : response->length;
    }
    channel_send_head(relay->caller, response);
}

/* An HTTP/1 response of a stated length is over at its last byte, whatever follows. */
static void pass_last(struct memory_hop *hop, struct message last)
{
    struct relay *relay = &hop->relay;
    if (!hop->response_left)
        channel_send_end(relay->caller, NULL);
    else if (last.kind == MESSAGE_END)
        channel_send_end(relay->caller,
                         round_trip_trailers(last.head, channel_request(relay->next)));
    else
        channel_send(relay->caller, last);
    /* A tunnel's END is only a half-close. */
    if (last.kind == MESSAGE_ABORT)
        end_call(hop, CONN_BROKEN);
    else if (!hop->is_tunnel)
        end_call(hop, CONN_IDLE);
    message_release(last);
}

static void pass_response(struct memory_hop *hop)
{
    struct relay *relay = &hop->relay;
    for (const struct message *message; (message = relay_peek(relay));) {
        if (message->kind == MESSAGE_HEAD) {
            pass_head(hop, channel_take(relay->next).head);
        } else if (message_is_last(message)) {
            pass_last(hop, channel_take(relay->next));
        } else if (hop->drops_body) {
            message_release(channel_take(relay->next));
        } else {
            hop->response_left -= (int64_t)message->data->length;
            relay_pass(relay);
        }
    }
}

static void on_call(struct task *task)
{
    struct memory_hop *hop = CONTAINER_OF(task, struct memory_hop, relay.task);
    if (hop->relay.next) {
        relay_request(&hop->relay);
        pass_response(hop);
    }
    if (hop->relay.caller && relay_is_over(&hop->relay))
        end_call(hop, CONN_BROKEN);
}

/* A load sends one head again and again. An outside caller's is not kept, for it holds the caller's
 * connection. */
static struct head *request_as_read(struct memory_hop *hop, const char **problem)
{
    struct head *sent = channel_request(hop->relay.caller);
    struct head *read = head_memo_recall(&hop->requests, sent, 0);
    if (!read && (read = round_trip_request(sent, problem)) && !sent->downstream)
        head_memo_keep(&hop->requests, sent, 0, read);
    return read;
}

static void deliver(struct memory_hop *hop)
{
    struct relay *relay = &hop->relay;
    const char *problem;
    struct head *request = request_as_read(hop, &problem);
    if (!request) {
        bad_requests_count(hop->bad_requests, problem);
        channel_respond(&relay->caller, problem_new(400, problem, 0));
        end_call(hop, CONN_BROKEN);
        return;
    }
    hop->response_left = LENGTH_UNKNOWN;
    hop->drops_body = hop->is_tunnel = false;
    relay->next = call_new(request, channel_context(relay->caller), &relay->task);
    head_release(request);
    relay_request(relay);
    stage_accept(hop->stage, relay->next->peer);
}

void memory_hops_deliver(struct live *live)
{
    /* A stage may make another hop at once, and that waits for the next turn. */
    struct list end;
    list_append(&live->undelivered, &end);
    for (struct list *node; (node = list_shift(&live->undelivered)) != &end;)
        deliver(CONTAINER_OF(node, struct memory_hop, node));
}

static void conn_carry(struct upstream_conn *conn, struct channel *channel)
{
    struct memory_hop *hop = CONTAINER_OF(conn, struct memory_hop, conn);
    INVARIANT(conn->state == CONN_IDLE && !hop->relay.caller);
    conn->state = CONN_BUSY;
    relay_init(&hop->relay, &hop->live->driver.runtime, channel, on_call);
    list_append(&hop->live->undelivered, &hop->node);
}

static void conn_close(struct upstream_conn *conn)
{
    struct memory_hop *hop = CONTAINER_OF(conn, struct memory_hop, conn);
    break_hop(hop, FAILURE_RESET, "Squall is stopping");
    head_memo_deinit(&hop->requests);
    free(hop);
}

static void close_server(struct server *server)
{
    break_hop(CONTAINER_OF(server, struct memory_hop, server), FAILURE_RESET,
              "the connection was reset");
}

/* Squall's own pools retire their connections themselves, with no race. */
static void disconnect(struct server *server, enum disconnect how)
{
    if (how == DISCONNECT_RESET)
        close_server(server);
}

struct upstream_conn *memory_hop_new(struct live *live, const struct server_config *config,
                                     struct task *owner)
{
    static const struct server_kind kind = {.disconnect = disconnect, .close = close_server};
    struct memory_hop *hop = NEW(struct memory_hop);
    hop->conn = (struct upstream_conn){.owner = owner, .carry = conn_carry, .close = conn_close};
    hop->server.kind = &kind;
    hop->live = live;
    hop->stage = config->stage;
    hop->bad_requests = config->bad_requests;
    list_append(config->servers, &hop->server.node);
    upstream_conn_set_state(&hop->conn, CONN_IDLE);
    return &hop->conn;
}
