/* The common part of a stage that stands between a caller and the next stage. A stage embeds one in
 * its state for a call, and its task does this:
 *
 *     relay_request(relay);
 *     RELAY_EACH (message, relay)
 *         look at the message, or replace its head;
 *     if (relay_is_over(relay))
 *         relay_deinit(relay), and free the state.
 */
#pragma once

#include "core/call.h"

struct relay {
    struct task task;
    struct timer timer;     /* For the stage's own use; stopped by `relay_deinit`. */
    struct waiter waiter;   /* The same. */
    struct channel *caller; /* Towards the caller. NULL once aborted or handed on. */
    struct channel *next;   /* Towards the next stage. NULL until opened. */
};

void relay_init(struct relay *relay, struct runtime *runtime, struct channel *caller,
                void (*run)(struct task *task));

/* Calls `stage` with the caller's own head and context. */
void relay_open(struct relay *relay, struct stage *stage);

/* `relay_open` in two steps, for a stage that only waits once it has passed on the request. Between
 * them it passes on what has arrived. If that was the whole request, its task is spared the run
 * that `relay_init` scheduled. */
void relay_prepare(struct relay *relay, struct head *request, struct call_context *context);
void relay_send(struct relay *relay, struct stage *stage);

/* Gives the caller's channel to `stage`, and so ends this relay's part. */
void relay_hand_on(struct relay *relay, struct stage *stage);

/* Passes on as much of the request's body as there is room for. Returns true if any moved. */
bool relay_request(struct relay *relay);

/* The response's next message, if there is one and the caller has room for it. */
static inline struct message *relay_peek(struct relay *relay)
{
    bool is_ready = relay->next && channel_peek(relay->next) && relay->caller &&
                    !channel_peer_closed(relay->caller) && channel_has_room(relay->caller);
    return is_ready ? channel_peek(relay->next) : NULL;
}

/* Sends that message on to the caller. */
static inline void relay_pass(struct relay *relay)
{
    channel_pass(relay->next, relay->caller);
}

/* `relay_pass` and then `relay_peek`, for a stage that, once it has passed a final head or data,
 * takes nothing more but an abort. A short response that has ended then goes on in one step. The
 * stage is still shown the rest of it, and may replace the trailers, before the caller runs. */
static inline struct message *relay_advance(struct relay *relay, struct message *message)
{
    if (message == channel_peek(relay->next)) {
        if (!channel_can_pass_rest(relay->next, relay->caller)) {
            relay_pass(relay);
            return relay_peek(relay);
        }
        channel_pass_rest(relay->next, relay->caller);
    }
    struct queued_message *following = CONTAINER_OF(message, struct queued_message, message)->next;
    return following ? &following->message : NULL;
}

/* Visits each message of the response that there is room for, and passes it on by that means. */
#define RELAY_EACH(item, relay)                                                                    \
    for (struct message *item = relay_peek(relay); item; item = relay_advance(relay, item))

/* Takes the next message instead, for a stage that holds, cuts or drops it. */
bool relay_next(struct relay *relay, struct message *message);

/* Passes on both directions unchanged. */
void relay_all(struct relay *relay);

/* The caller has gone, or has been sent everything. */
static inline bool relay_is_over(const struct relay *relay)
{
    const struct channel *caller = relay->caller, *next = relay->next;
    if (!caller || channel_peer_closed(caller))
        return true;
    /* A tunnel that one side has half-closed still carries the other's bytes. */
    return caller->has_ended && (!next || (channel_peer_closed(next) && !channel_peek(next)));
}

/* Closes both channels, which cancels whatever the next stage is still doing. */
void relay_deinit(struct relay *relay);

static inline int64_t relay_now(const struct relay *relay)
{
    return task_now(&relay->task);
}

static inline void relay_wake_at(struct relay *relay, int64_t deadline_ns)
{
    timer_start(&relay->timer, &relay->task, deadline_ns);
}
