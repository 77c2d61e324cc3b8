#include "core/call.h"

#include "base/freelist.h"

#define MESSAGE_OVERHEAD 64

size_t message_weight(const struct message *message)
{
    /* A head can be this large, and an upstream may send interim ones without end. */
    if (message->kind == MESSAGE_HEAD && head_is_interim(message->head))
        return CHANNEL_CAPACITY / 2;
    return MESSAGE_OVERHEAD + (message->kind == MESSAGE_DATA ? message->data->length : 0);
}

struct message message_retain(struct message message)
{
    if (message.kind == MESSAGE_DATA)
        blob_retain(message.data);
    else if (message.kind != MESSAGE_ABORT)
        head_retain(message.head);
    return message;
}

void message_release(struct message message)
{
    if (message.kind == MESSAGE_DATA)
        blob_release(message.data);
    else if (message.kind != MESSAGE_ABORT)
        head_release(message.head);
}

struct channel *call_new(struct head *request, struct call_context *context, struct task *task)
{
    struct call *call = FREELIST_TAKE(struct call);
    call->watcher = NULL;
    call->request = head_retain(request);
    call->context = call_context_retain(context);
    call->caller = (struct channel){.call = call, .peer = &call->callee, .task = task};
    call->callee =
        (struct channel){.call = call, .peer = &call->caller, .owes_head = request != NULL};
    return &call->caller;
}

struct channel *call_open(struct stage *stage, struct head *request, struct call_context *context,
                          struct task *task)
{
    struct channel *channel = call_new(request, context, task);
    stage_accept(stage, channel->peer);
    return channel;
}

static inline void wake(struct channel *channel)
{
    struct task *task = channel->task;
    if (!task)
        return;
    task_schedule(task);
    const struct lag *lag = &task->runtime->lag;
    if (__builtin_expect(lag->total_ns != 0, false) && channel_context(channel))
        request_state_note_step(channel_request_state(channel), lag);
}

void channel_bind(struct channel *channel, struct task *task)
{
    channel->task = task;
    wake(channel);
}

void channel_close(struct channel **handle)
{
    struct channel *channel = *handle;
    if (!channel)
        return;
    *handle = NULL;
    struct call *call = channel->call;
    INVARIANT(!channel->is_closed);
    INVARIANT(channel == &call->caller || channel->has_ended || channel_peer_closed(channel));
    if (channel->first)
        channel_discard(channel);
    channel->is_closed = true;
    channel->task = NULL;
    if (!channel->peer->is_closed) {
        channel->peer->is_alone = true;
        wake(channel->peer);
        if (call->watcher)
            call->watcher->on_close(call->watcher,
                                    call->callee.has_ended && !call->callee.has_aborted);
        return;
    }
    head_release(call->request);
    call_context_release(call->context);
    FREELIST_GIVE(call);
}

static inline struct queued_message *queued_message_new(struct message message)
{
    struct queued_message *queued = FREELIST_TAKE(struct queued_message);
    queued->message = message;
    queued->weight = message_weight(&message);
    return queued;
}

/* `first` leads to `last`, and they weigh `weight` in all. */
static inline void enqueue_chain(struct channel *to, struct queued_message *first,
                                 struct queued_message *last, size_t weight)
{
    last->next = NULL;
    if (to->first)
        to->last->next = first;
    else
        to->first = first;
    to->last = last;
    to->queued_bytes += weight;
    wake(to);
}

static inline void enqueue(struct channel *to, struct queued_message *queued)
{
    enqueue_chain(to, queued, queued, queued->weight);
}

static inline struct queued_message *dequeue(struct channel *channel)
{
    struct queued_message *queued = channel->first;
    INVARIANT(queued);
    channel->first = queued->next;
    channel->queued_bytes -= queued->weight;
    return queued;
}

static inline void note_sent(struct channel *channel, const struct message *message)
{
    /* An ABORT may follow even an END, since a tunnel can break after a half-close. */
    if (message->kind == MESSAGE_ABORT) {
        INVARIANT(message->failure.reason);
        channel->has_ended = channel->has_aborted = true;
    } else if (message->kind == MESSAGE_HEAD) {
        INVARIANT(channel->owes_head && !channel->has_ended);
        channel->owes_head = head_is_interim(message->head);
    } else {
        INVARIANT(!channel->owes_head && !channel->has_ended);
        channel->has_ended = message->kind == MESSAGE_END;
    }
}

static inline void put(struct channel *channel, struct message message)
{
    note_sent(channel, &message);
    if (channel->is_alone)
        message_release(message);
    else
        enqueue(channel->peer, queued_message_new(message));
}

/* To a gRPC client, a response of another type is an error whatever its status. */
__attribute__((cold, noinline)) static struct head *mark_as_grpc(struct head *response)
{
    struct head_draft draft;
    draft_init(&draft, response);
    draft.head.is_grpc = true;
    struct head *marked = head_build(&draft);
    head_release(response);
    return marked;
}

void channel_send(struct channel *channel, struct message message)
{
    if (message.kind == MESSAGE_HEAD && channel_request(channel)->is_grpc && !message.head->is_grpc)
        message.head = mark_as_grpc(message.head);
    put(channel, message);
}

void call_sever(struct call *call, struct failure failure)
{
    struct message last = {.kind = MESSAGE_ABORT, .failure = failure};
    if (!call->callee.has_ended)
        enqueue(&call->caller, queued_message_new(last));
    call->watcher = NULL;
    call->caller.is_alone = call->callee.is_alone = true;
    wake(&call->caller);
    wake(&call->callee);
}

void channel_send_head(struct channel *channel, struct head *head)
{
    channel_send(channel, (struct message){.kind = MESSAGE_HEAD, .head = head});
}

void channel_send_data(struct channel *channel, struct blob *data)
{
    put(channel, (struct message){.kind = MESSAGE_DATA, .data = data});
}

void channel_send_end(struct channel *channel, struct head *trailers)
{
    put(channel, (struct message){.kind = MESSAGE_END, .head = trailers});
}

void channel_abort(struct channel **channel, struct failure failure)
{
    channel_send(*channel, (struct message){.kind = MESSAGE_ABORT, .failure = failure});
    channel_close(channel);
}

struct message channel_take(struct channel *channel)
{
    struct queued_message *queued = dequeue(channel);
    struct message message = queued->message;
    FREELIST_GIVE(queued);
    if (channel->peer->wants_room && channel->queued_bytes < CHANNEL_CAPACITY) {
        channel->peer->wants_room = false;
        wake(channel->peer);
    }
    return message;
}

__attribute__((noinline)) static void pass_slowly(struct channel *from, struct channel *to)
{
    put(to, channel_take(from));
}

/* With the rare cases out of the way, the usual one calls nothing and saves no register. */
void channel_pass(struct channel *from, struct channel *to)
{
    if (to->is_alone || from->peer->wants_room) {
        pass_slowly(from, to);
        return;
    }
    struct queued_message *queued = dequeue(from);
    note_sent(to, &queued->message);
    enqueue(to->peer, queued);
}

void channel_pass_rest(struct channel *from, struct channel *to)
{
    struct queued_message *first = from->first;
    size_t weight = from->queued_bytes;
    INVARIANT(!to->has_ended && to->owes_head == (first->message.kind == MESSAGE_HEAD));
    from->first = NULL;
    from->queued_bytes = 0;
    to->owes_head = false;
    to->has_ended = true;
    enqueue_chain(to->peer, first, from->last, weight);
}

bool channel_discard(struct channel *channel)
{
    bool ended = false;
    while (channel->first) {
        struct message message = channel_take(channel);
        ended |= message.kind == MESSAGE_END;
        message_release(message);
    }
    return ended;
}
