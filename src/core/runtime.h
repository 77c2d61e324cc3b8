/* The clock, the timers and the run queue. It does no I/O and never reads a real clock: a driver
 * tells it the time, which is all that differs between a live run and a simulation. */
#pragma once

#include <stdint.h>

#include "base/list.h"
#include "base/text/units.h"

struct runtime;

/* Work to be done soon. Scheduling it twice runs it once. */
struct task {
    struct list node;
    struct runtime *runtime;
    void (*run)(struct task *task);
};

/* Schedules a task at a given time, never before it. */
struct timer {
    struct task *task;
    int64_t deadline_ns;
    uint64_t sequence;
    /* Running timers form a pairing heap: each comes before its children. */
    struct timer *first_child;
    struct timer *sibling;
    struct timer **link; /* What points to it there; NULL when stopped. */
    bool is_exact;       /* For the owner to set. Being on time is worth a little CPU. */
};

/* Something that tasks can wait for. */
struct signal {
    struct list waiters;
};

struct waiter {
    struct list node;
    struct task *task;
};

/* How far Squall itself fell behind the clock. All zero in virtual time. */
struct lag {
    int64_t total_ns; /* Time during which some timer was overdue. */
    int64_t longest_ns;
    int64_t counted_until_ns;
    /* How much sooner the work now running could have run. For a timer's work that is exact; for
     * any other it is an upper bound, which the driver sets. */
    int64_t late_ns;
    /* The same bound for a request on a new connection, which takes more turns of the loop: one to
     * accept it, and one for a TLS handshake. */
    int64_t recent_ns;
};

struct runtime {
    int64_t now_ns;   /* Since the runtime began. */
    int64_t epoch_ns; /* The wall clock when it began. */
    struct lag lag;
    struct list queue;
    struct timer *next_timer; /* The root of the heap, or NULL. */
    uint64_t sequence;
    bool stopping; /* Asks the driver to return. */
};

void runtime_init(struct runtime *runtime, int64_t epoch_ns);

/* No timer or task may be left. */
void runtime_deinit(struct runtime *runtime);

/* Moves the clock forward, and notes any lag. Runs nothing. */
void runtime_set_time(struct runtime *runtime, int64_t now_ns);

/* Runs tasks until none is left. */
void runtime_drain(struct runtime *runtime);

/* Fires the first timer, if it is due, and runs all that follows from it. */
bool runtime_fire_next(struct runtime *runtime);

/* Jumps to the next timer, if it comes by `limit_ns`, and fires it. This is virtual time. */
bool runtime_step(struct runtime *runtime, int64_t limit_ns);

/* NEVER if there is no timer. */
int64_t runtime_next_deadline(const struct runtime *runtime);

static inline bool runtime_next_is_exact(const struct runtime *runtime)
{
    return runtime->next_timer && runtime->next_timer->is_exact;
}

static inline int64_t runtime_wall_ns(const struct runtime *runtime)
{
    return runtime->epoch_ns + runtime->now_ns;
}

static inline void task_init(struct task *task, struct runtime *runtime, void (*run)(struct task *))
{
    *task = (struct task){.runtime = runtime, .run = run};
}

static inline void task_schedule(struct task *task)
{
    if (!list_is_linked(&task->node))
        list_append(&task->runtime->queue, &task->node);
}

static inline void task_cancel(struct task *task)
{
    list_remove(&task->node);
}

static inline int64_t task_now(const struct task *task)
{
    return task->runtime->now_ns;
}

/* Sets or moves a timer, which starts out zeroed. Timers with one deadline fire in the order set.
 * NEVER stops it. */
void timer_start(struct timer *timer, struct task *task, int64_t deadline_ns);

/* The same, but after every ordinary timer of that deadline. New traffic uses it, so that what a
 * scenario does at time T applies to a request that is due at T. */
void timer_start_last(struct timer *timer, struct task *task, int64_t deadline_ns);

void timer_stop(struct timer *timer);

static inline bool timer_is_running(const struct timer *timer)
{
    return timer->link != NULL;
}

void signal_init(struct signal *signal);

/* Schedules `task` once, at the next notification. A waiter starts out zeroed. */
void signal_wait(struct signal *signal, struct waiter *waiter, struct task *task);
void signal_notify(struct signal *signal);
void waiter_cancel(struct waiter *waiter);
