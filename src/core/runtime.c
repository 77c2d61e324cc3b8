#include "core/runtime.h"

#include <stdlib.h>

/* Lateness below this is the ordinary cost of waking up. */
#define LAG_FLOOR_NS MILLISECOND

#define SEQUENCE_LAST (UINT64_C(1) << 63)

void runtime_init(struct runtime *runtime, int64_t epoch_ns)
{
    *runtime = (struct runtime){.epoch_ns = epoch_ns};
    list_init(&runtime->queue);
}

void runtime_deinit(struct runtime *runtime)
{
    INVARIANT(runtime->timer_count == 0 && list_is_empty(&runtime->queue));
    free(runtime->heap);
}

int64_t runtime_next_deadline(const struct runtime *runtime)
{
    return runtime->timer_count ? runtime->heap[1].deadline_ns : NEVER;
}

void runtime_set_time(struct runtime *runtime, int64_t now_ns)
{
    runtime->now_ns = GREATER(runtime->now_ns, now_ns);
    int64_t deadline_ns = runtime_next_deadline(runtime);
    if (deadline_ns > runtime->now_ns - LAG_FLOOR_NS)
        return;
    struct lag *lag = &runtime->lag;
    lag->total_ns += runtime->now_ns - GREATER(deadline_ns, lag->counted_until_ns);
    lag->longest_ns = GREATER(lag->longest_ns, runtime->now_ns - deadline_ns);
    lag->counted_until_ns = runtime->now_ns;
}

void runtime_drain(struct runtime *runtime)
{
    struct list *node;
    while ((node = list_shift(&runtime->queue))) {
        struct task *task = CONTAINER_OF(node, struct task, node);
        task->run(task);
    }
}

bool runtime_fire_next(struct runtime *runtime)
{
    if (runtime_next_deadline(runtime) > runtime->now_ns)
        return false;
    struct timer *timer = runtime->heap[1].timer;
    int64_t others_late_ns = runtime->lag.late_ns;
    runtime->lag.late_ns = runtime->now_ns - timer->deadline_ns;
    timer_stop(timer);
    task_schedule(timer->task);
    runtime_drain(runtime);
    runtime->lag.late_ns = others_late_ns;
    return true;
}

bool runtime_step(struct runtime *runtime, int64_t limit_ns)
{
    int64_t deadline_ns = runtime_next_deadline(runtime);
    if (deadline_ns == NEVER || deadline_ns > limit_ns)
        return false;
    runtime->now_ns = GREATER(runtime->now_ns, deadline_ns);
    return runtime_fire_next(runtime);
}

static bool is_before(struct heap_entry a, struct heap_entry b)
{
    if (__builtin_expect(a.deadline_ns == b.deadline_ns, false))
        return a.timer->sequence < b.timer->sequence;
    return a.deadline_ns < b.deadline_ns;
}

static void place(struct heap_entry *heap, struct heap_entry entry, size_t slot)
{
    heap[slot] = entry;
    entry.timer->slot = (uint32_t)slot;
}

/* Puts `entry` in the hole at `slot`, then moves it up or down to where it belongs. */
static void settle(struct runtime *runtime, struct heap_entry entry, size_t slot)
{
    struct heap_entry *heap = runtime->heap;
    size_t count = runtime->timer_count;
    for (; slot > 1 && is_before(entry, heap[slot / 2]); slot /= 2)
        place(heap, heap[slot / 2], slot);
    for (size_t child = slot * 2; child <= count; slot = child, child *= 2) {
        if (child < count)
            child += is_before(heap[child + 1], heap[child]);
        if (!is_before(heap[child], entry))
            break;
        place(heap, heap[child], slot);
    }
    place(heap, entry, slot);
}

static void start(struct timer *timer, struct task *task, int64_t deadline_ns, uint64_t rank)
{
    struct runtime *runtime = task->runtime;
    if (deadline_ns == NEVER) {
        timer_stop(timer);
        return;
    }
    timer->task = task;
    if (timer_is_running(timer) && timer->deadline_ns == deadline_ns)
        return;
    timer->deadline_ns = deadline_ns;
    timer->sequence = rank | runtime->sequence++;
    if (!timer_is_running(timer)) {
        timer->slot = (uint32_t)++runtime->timer_count;
        if (timer->slot >= runtime->heap_capacity)
            runtime->heap = array_reserve(runtime->heap, timer->slot + 1, &runtime->heap_capacity,
                                          sizeof(*runtime->heap));
    }
    settle(runtime, (struct heap_entry){deadline_ns, timer}, timer->slot);
}

void timer_start(struct timer *timer, struct task *task, int64_t deadline_ns)
{
    start(timer, task, deadline_ns, 0);
}

void timer_start_last(struct timer *timer, struct task *task, int64_t deadline_ns)
{
    start(timer, task, deadline_ns, SEQUENCE_LAST);
}

void timer_stop(struct timer *timer)
{
    if (!timer_is_running(timer))
        return;
    struct runtime *runtime = timer->task->runtime;
    struct heap_entry last = runtime->heap[runtime->timer_count--];
    if (last.timer != timer)
        settle(runtime, last, timer->slot);
    timer->slot = 0;
}

void signal_init(struct signal *signal)
{
    list_init(&signal->waiters);
}

void signal_wait(struct signal *signal, struct waiter *waiter, struct task *task)
{
    waiter_cancel(waiter);
    waiter->task = task;
    list_append(&signal->waiters, &waiter->node);
}

void signal_notify(struct signal *signal)
{
    struct list *node;
    while ((node = list_shift(&signal->waiters)))
        task_schedule(CONTAINER_OF(node, struct waiter, node)->task);
}

void waiter_cancel(struct waiter *waiter)
{
    list_remove(&waiter->node);
}
