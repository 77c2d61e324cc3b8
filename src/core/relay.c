#include "core/relay.h"

void relay_init(struct relay *relay, struct runtime *runtime, struct channel *caller,
                void (*run)(struct task *task))
{
    *relay = (struct relay){.caller = caller};
    task_init(&relay->task, runtime, run);
    channel_bind(caller, &relay->task);
}

void relay_open(struct relay *relay, struct stage *stage)
{
    INVARIANT(!relay->next);
    relay->next = call_open(stage, channel_request(relay->caller), channel_context(relay->caller),
                            &relay->task);
}

void relay_prepare(struct relay *relay, struct head *request, struct call_context *context)
{
    INVARIANT(!relay->next);
    relay->next = call_new(request, context, &relay->task);
}

void relay_send(struct relay *relay, struct stage *stage)
{
    if (relay->next->has_ended && !channel_peer_closed(relay->caller) &&
        !channel_peek(relay->caller))
        task_cancel(&relay->task);
    stage_accept(stage, relay->next->peer);
}

void relay_hand_on(struct relay *relay, struct stage *stage)
{
    struct channel *caller = relay->caller;
    relay->caller = NULL;
    caller->task = NULL;
    stage_accept(stage, caller);
}

bool relay_request(struct relay *relay)
{
    bool moved = false;
    while (relay->caller && relay->next && channel_peek(relay->caller) &&
           channel_has_room(relay->next)) {
        channel_pass(relay->caller, relay->next);
        moved = true;
    }
    return moved;
}

bool relay_next(struct relay *relay, struct message *message)
{
    if (!relay_peek(relay))
        return false;
    *message = channel_take(relay->next);
    return true;
}

void relay_all(struct relay *relay)
{
    relay_request(relay);
    RELAY_EACH (message, relay)
        continue;
}

void relay_deinit(struct relay *relay)
{
    channel_close(&relay->next);
    channel_close(&relay->caller);
    timer_stop(&relay->timer);
    waiter_cancel(&relay->waiter);
    task_cancel(&relay->task);
}
