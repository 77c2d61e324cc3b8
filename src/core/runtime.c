#include "core/runtime.h"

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
    INVARIANT(!runtime->next_timer && list_is_empty(&runtime->queue));
}

int64_t runtime_next_deadline(const struct runtime *runtime)
{
    return runtime->next_timer ? runtime->next_timer->deadline_ns : NEVER;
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
    struct timer *timer = runtime->next_timer;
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

static inline bool is_before(const struct timer *a, const struct timer *b)
{
    if (__builtin_expect(a->deadline_ns == b->deadline_ns, false))
        return a->sequence < b->sequence;
    return a->deadline_ns < b->deadline_ns;
}

/* Makes `*link` point to `timer`, which may be NULL. */
static inline void attach(struct timer **link, struct timer *timer)
{
    *link = timer;
    if (timer)
        timer->link = link;
}

/* Joins two heaps. The `sibling` and `link` of the root that it returns are the caller's to set. */
static inline struct timer *meld(struct timer *a, struct timer *b)
{
    struct timer *parent = is_before(a, b) ? a : b, *child = parent == a ? b : a;
    attach(&child->sibling, parent->first_child);
    attach(&parent->first_child, child);
    return parent;
}

/* Joins a list of heaps: first in pairs, and then the pairs from the last to the first. That order
 * is what keeps the cost logarithmic (Fredman, Sedgewick, Sleator and Tarjan, 1986). */
static struct timer *meld_siblings(struct timer *first)
{
    struct timer *pairs = NULL, *root = first;
    while (root->sibling) {
        struct timer *rest = root->sibling->sibling;
        root = meld(root, root->sibling);
        if (!rest)
            break;
        root->sibling = pairs;
        pairs = root;
        root = rest;
    }
    for (struct timer *earlier; pairs; pairs = earlier) {
        earlier = pairs->sibling;
        root = meld(root, pairs);
    }
    return root;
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
    timer_stop(timer);
    timer->deadline_ns = deadline_ns;
    timer->sequence = rank | runtime->sequence++;
    timer->first_child = timer->sibling = NULL;
    attach(&runtime->next_timer, runtime->next_timer ? meld(runtime->next_timer, timer) : timer);
}

void timer_start(struct timer *timer, struct task *task, int64_t deadline_ns)
{
    start(timer, task, deadline_ns, 0);
}

void timer_start_last(struct timer *timer, struct task *task, int64_t deadline_ns)
{
    start(timer, task, deadline_ns, SEQUENCE_LAST);
}

/* Its children, as one heap, take its place. */
__attribute__((noinline)) static void remove_from_heap(struct timer *timer)
{
    struct timer *successor = timer->sibling;
    if (timer->first_child) {
        successor = meld_siblings(timer->first_child);
        attach(&successor->sibling, timer->sibling);
    }
    attach(timer->link, successor);
    timer->link = NULL;
}

void timer_stop(struct timer *timer)
{
    if (timer_is_running(timer))
        remove_from_heap(timer);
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
