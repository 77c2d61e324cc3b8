/* A call is a request's head, its context, and a pair of channels that carry the rest:
 *
 *     caller to callee:  DATA* END
 *     callee to caller:  HEAD(1xx)* HEAD DATA* END, or ABORT at any point
 *
 * 1. Sending never runs the peer. It queues the message and schedules the peer's task, so nothing
 *    is re-entrant. A task is woken for any change, and does whatever it now can.
 * 2. Sending always succeeds, but a sender of bulk data stops while `channel_has_room` is false.
 *    That is the backpressure.
 * 3. Each side closes its channel exactly once. What the callee sent stays readable after it
 *    closes, and it must have sent END or ABORT unless the caller has gone. A caller that closes
 *    early cancels the call.
 * 4. After a 101 response, DATA is the tunnel's bytes and END is a half-close. */
#pragma once

#include "base/blob.h"
#include "core/call_context.h"
#include "core/message/head.h"
#include "core/runtime.h"

#define CHANNEL_CAPACITY (64 * KIB)

enum message_kind { MESSAGE_HEAD, MESSAGE_DATA, MESSAGE_END, MESSAGE_ABORT };

/* Owns a reference to what it carries. */
struct message {
    enum message_kind kind;
    union {
        struct head *head; /* For END these are the trailers, or NULL. */
        struct blob *data;
        struct failure failure;
    };
};

/* A message in an inbox. It is made once, and each stage that passes it on only relinks it. */
struct queued_message {
    struct message message;
    struct queued_message *next;
    size_t weight;
};

struct call;

struct channel {
    struct call *call;
    struct channel *peer;
    struct task *task;
    struct queued_message *first; /* Of its inbox, or NULL. */
    struct queued_message *last;  /* Meaningless while the inbox is empty. */
    size_t queued_bytes;
    bool is_closed;
    bool is_alone;  /* Its peer has closed, or the call was severed. */
    bool owes_head; /* It is the callee's, and has yet to send the final head. */
    bool has_ended; /* It has sent END or ABORT. */
    bool has_aborted;
    bool wants_room;
};

/* Is told, once, when either side of a call closes. It may only note that, and schedule tasks. */
struct call_watcher {
    void (*on_close)(struct call_watcher *watcher, bool was_answered);
};

struct call {
    struct call_watcher *watcher; /* May be NULL. */
    struct head *request;         /* NULL when the call is a lookup or a dial put to the faults. */
    struct call_context *context; /* NULL for a caller from outside, until it is metered. */
    struct channel caller;
    struct channel callee;
};

/* Something that answers calls. */
struct stage {
    /* Takes over the callee's channel. It may send on it, close it, or hand it to another stage. */
    void (*accept)(struct stage *stage, struct channel *channel);
    /* Optional. Ends work that no caller is waiting for. */
    void (*stop)(struct stage *stage);
    /* Optional. Called once every call has ended. */
    void (*free)(struct stage *stage);
};

static inline void stage_accept(struct stage *stage, struct channel *channel)
{
    stage->accept(stage, channel);
}

/* Retains `request` and `context`. Returns the caller's channel, bound to `task`; its peer is for
 * the callee. */
struct channel *call_new(struct head *request, struct call_context *context, struct task *task);

/* The same, with the callee's channel handed to `stage`. */
struct channel *call_open(struct stage *stage, struct head *request, struct call_context *context,
                          struct task *task);

/* Breaks the call in the middle. The caller gets `failure` unless it has a whole response, each
 * side sees the other as closed, and the watcher is dropped. */
void call_sever(struct call *call, struct failure failure);

/* Makes `task` the channel's owner, and schedules it. */
void channel_bind(struct channel *channel, struct task *task);

/* Closes the channel that `*handle` points to, if any, and sets it to NULL. */
void channel_close(struct channel **handle);

/* Each of these takes over the reference that it is given. */
void channel_send(struct channel *channel, struct message message);
void channel_send_head(struct channel *channel, struct head *head);
void channel_send_data(struct channel *channel, struct blob *data);
void channel_send_end(struct channel *channel, struct head *trailers);

/* Sends ABORT and closes. */
void channel_abort(struct channel **channel, struct failure failure);

/* The same, for a call that the engine turns away. */
static inline void channel_reject(struct channel **channel, const char *reason)
{
    channel_abort(channel, (struct failure){.kind = FAILURE_REJECTED, .reason = reason});
}

/* If false, the channel's task is scheduled when there is room again. */
static inline bool channel_has_room(struct channel *channel)
{
    channel->wants_room = channel->peer->queued_bytes >= CHANNEL_CAPACITY;
    return !channel->wants_room;
}

/* The next message, or NULL. It is valid until it is taken or passed on, or the channel closes. */
static inline struct message *channel_peek(const struct channel *channel)
{
    return channel->first ? &channel->first->message : NULL;
}

/* There must be a message. */
struct message channel_take(struct channel *channel);

/* Sends on `to` the next message of `from`, with no copy in between. */
void channel_pass(struct channel *from, struct channel *to);

/* Whether what has arrived on `from` ends in END, has no interim head, and leaves `to` with room.
 * There must be a message. */
static inline bool channel_can_pass_rest(const struct channel *from, const struct channel *to)
{
    const struct message *first = &from->first->message;
    return from->last->message.kind == MESSAGE_END &&
           from->queued_bytes + to->peer->queued_bytes < CHANNEL_CAPACITY && !to->is_alone &&
           (first->kind != MESSAGE_HEAD || !head_is_interim(first->head));
}

/* Sends all of that on in one step. `channel_can_pass_rest` must hold. */
void channel_pass_rest(struct channel *from, struct channel *to);

/* Drops whatever has arrived. Returns true if END was among it. */
bool channel_discard(struct channel *channel);

static inline bool channel_peer_closed(const struct channel *channel)
{
    return channel->is_alone;
}

static inline struct head *channel_request(const struct channel *channel)
{
    return channel->call->request;
}

static inline struct call_context *channel_context(const struct channel *channel)
{
    return channel->call->context;
}

static inline struct request_state *channel_request_state(const struct channel *channel)
{
    return channel->call->context->request_state;
}

static inline bool message_is_last(const struct message *message)
{
    return message->kind == MESSAGE_END || message->kind == MESSAGE_ABORT;
}

static inline bool message_is_final_head(const struct message *message)
{
    return message->kind == MESSAGE_HEAD && !head_is_interim(message->head);
}

/* As `call_result_of` takes them: NULL unless the message is END. */
static inline const struct head *message_trailers(const struct message *message)
{
    return message->kind != MESSAGE_END ? NULL : message->head ? message->head : &no_trailers;
}

/* The result of a call whose latest message is `message`, after `response` (or NULL). */
static inline struct call_result message_result(const struct message *message,
                                                const struct head *response)
{
    return call_result_of(response, message_trailers(message),
                          message->kind == MESSAGE_ABORT ? &message->failure : NULL);
}

/* The result, when the next message is the final head or an abort. The trailers count if they have
 * arrived too; an abort behind the head does not. */
static inline struct call_result channel_peek_result(const struct channel *channel)
{
    INVARIANT(channel->first);
    const struct message *first = &channel->first->message;
    if (first->kind == MESSAGE_ABORT)
        return message_result(first, NULL);
    INVARIANT(message_is_final_head(first));
    return call_result_of(first->head, message_trailers(&channel->last->message), NULL);
}

/* What a message costs to hold, in bytes, however small its payload. */
size_t message_weight(const struct message *message);

struct message message_retain(struct message message);
void message_release(struct message message);
