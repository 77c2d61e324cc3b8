#include "core/faulted_lookup.h"

#include <stdlib.h>

struct faulted_lookup {
    struct lookup *lookup;
    struct task task;
    struct timer timer;
    struct channel *channel;
    int64_t deadline_ns;
};

void faulted_lookup_cancel(struct driver *driver, struct lookup *lookup)
{
    (void)driver;
    struct faulted_lookup *pending = lookup->pending;
    channel_close(&pending->channel);
    timer_stop(&pending->timer);
    task_cancel(&pending->task);
    free(pending);
    lookup->is_done = true;
}

static void on_lookup(struct task *task)
{
    struct faulted_lookup *pending = CONTAINER_OF(task, struct faulted_lookup, task);
    struct lookup *lookup = pending->lookup;
    const struct message *verdict = channel_peek(pending->channel);
    enum dns_result result = !verdict                       ? DNS_TIMEOUT
                             : verdict->kind == MESSAGE_END ? DNS_ADDRESS
                                                            : failure_to_dns(verdict->failure);
    if (result == DNS_TIMEOUT && task_now(task) < pending->deadline_ns) {
        timer_start(&pending->timer, task, pending->deadline_ns);
        return;
    }
    if (result != DNS_ADDRESS)
        lookup->failure = failure_from_dns(result);
    lookup->failure.injected = true;
    faulted_lookup_cancel(NULL, lookup);
    task_schedule(lookup->owner);
}

void faulted_lookup_start(struct driver *driver, struct lookup *lookup)
{
    INVARIANT(lookup->lookup_faults);
    struct faulted_lookup *pending = lookup->pending = NEW(struct faulted_lookup);
    pending->lookup = lookup;
    pending->deadline_ns = driver->runtime.now_ns + LOOKUP_TIMEOUT_NS;
    task_init(&pending->task, &driver->runtime, on_lookup);
    task_schedule(&pending->task);
    pending->channel = call_open(lookup->lookup_faults, NULL, lookup->context, &pending->task);
}
