/* What the parts of the live driver share. */
#pragma once

#include <uv.h>

#include "base/buffer.h"
#include "core/driver.h"

#define READ_BUFFER_SIZE (64 * KIB)
/* Larger reads save the kernel a third of its work. Each queue on the way may hold one, so they are
 * for raw connections, which pass through few. */
#define BULK_READ_SIZE (256 * KIB)
#define RESERVED_DESCRIPTORS 8

struct live {
    struct driver driver;
    uv_loop_t loop;
    uv_prepare_t before_poll;
    uv_idle_t busy_poll; /* While it is active, polls do not sleep. */
    struct alarm *alarm;
    uint64_t origin_ns; /* On the monotonic clock; 0 until the loop first runs. */
    int64_t
        lag_at_polls_ns[4];  /* The total of lag as each of the last polls began, latest first. */
    struct list deferred;    /* Tasks. */
    struct list undelivered; /* See memory_hop.h. */
    struct list listeners;
    struct list interceptions;
    struct list preconnects;
    struct dns_server *dns_server;
    struct resolver *resolver;
    struct authority *authority; /* Made when first needed. */
    struct list tls_contexts;
    int descriptor_limit;
    uint64_t downstreams; /* How many there have been. */
    size_t widened_bytes; /* Of the windows of all HTTP/2 streams. */

    /* Every connection reads and writes through these, so an idle one owns no buffer. */
    struct blob *input;
    struct buffer output;
    int64_t read_at_ns; /* The latest read; NEVER once the memory of that traffic has gone back. */
    unsigned most_handles; /* That were active at once, since memory last went back. */
    int64_t crowded_at_ns; /* When over a quarter of that many last were. */

    struct head *raw_request, *raw_response; /* Those of every raw connection. */
};

static inline struct live *live_of(struct driver *driver)
{
    return CONTAINER_OF(driver, struct live, driver);
}

/* Runs a task once no other is left, and before the next poll; sooner if it is scheduled already.
 */
static inline void live_defer(struct live *live, struct task *task)
{
    if (!list_is_linked(&task->node))
        list_append(&live->deferred, &task->node);
}

/* Brings the runtime's clock up to date. Each callback from libuv starts with it. */
void live_read_clock(struct live *live);

/* If `error`, an errno, means that Squall ran out of something, reports that as fatal. */
void live_check_resources(struct live *live, int error);

/* The limit on descriptors before Squall raised its own. Children get this one. */
unsigned long long live_first_descriptor_limit(void);

/* The signals that Squall was started ignoring, as a bit for each number. */
unsigned long long live_first_ignored_signals(void);

/* Whether a descriptor is among the last few, which traffic must leave to the control port. */
static inline bool live_is_reserved(const struct live *live, int descriptor)
{
    return descriptor >= live->descriptor_limit - RESERVED_DESCRIPTORS;
}

/* Calls `on_ready` while a descriptor is readable. The descriptor stays the owner's. */
struct watch {
    uv_poll_t poll;
    struct live *live;
    void (*on_ready)(struct watch *watch, int events);
    void *owner;
};

struct watch *watch_new(struct live *live, int descriptor, void (*on_ready)(struct watch *, int),
                        void *owner);
/* `events` is UV_READABLE, UV_WRITABLE, both, or 0 for none. */
void watch_set(struct watch *watch, int events);
void watch_free(struct watch *watch);

/* Returns the length used. */
socklen_t address_to_system(const struct address *address, struct sockaddr_storage *system);
struct address address_from_system(const struct sockaddr *system);

/* The address that a socket is bound to; all zero if there is none. */
struct address local_address(int descriptor);

/* A non-blocking socket of the family of `address`, or -1 with errno set; and one bound to it. */
int unbound_socket(const struct address *address, int type);
int bound_socket(const struct address *address, int type);

/* Makes `close` send RST in place of FIN. */
void reset_on_close(int descriptor);

/* Whether an interface of this machine has that IP address. */
bool is_of_this_machine(struct address address);
