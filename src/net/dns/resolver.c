/* A c-ares channel learns from its replies, and no option stops all of that. Since 1.31 it caches
 * them. Since 1.32, three quick ones cut its timeout to 250 ms, so that a server which turns slow
 * seems dead. A channel here therefore takes lookups only until its first reply. */
#include "net/dns/resolver.h"

#define CARES_NO_DEPRECATED
#include <ares.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/faulted_lookup.h"

#define TICK_NS (50 * MILLISECOND)

/* A query's id has 16 bits, a lookup takes two, and c-ares keeps an abandoned one until it times
 * out. */
#define LOOKUPS_PER_CHANNEL 10000

struct resolver {
    struct live *live;
    struct list channels;
};

struct resolver_channel {
    struct list node;
    struct resolver *resolver;
    ares_channel ares;
    struct address server; /* With no port for the system's. */
    struct list sockets;
    bool has_heard;
    size_t lookup_count;  /* Since it was opened. */
    size_t waiting_count; /* Those that are neither done nor cancelled. It closes with the last. */
    struct task task;
    struct timer timer;
};

struct channel_socket {
    struct list node;
    struct resolver_channel *channel;
    ares_socket_t descriptor;
    struct watch *watch;
    int events;
};

struct pending {
    struct resolver_channel *channel;
    struct lookup *lookup; /* NULL once cancelled. */
};

static void channel_tick_in(struct resolver_channel *channel, int64_t delay_ns)
{
    timer_start(&channel->timer, &channel->task, task_now(&channel->task) + delay_ns);
}

/* A reply can lead to a query for the next search domain, whose timeout has then been cut. So once
 * a channel has heard, c-ares looks for timeouts only after LOOKUP_TIMEOUT_NS of silence. Before
 * 1.34 it also looks whenever it reads, which at worst sends such a query again. */
static void process_socket(struct resolver_channel *channel, ares_socket_t descriptor, int events)
{
    if (events & UV_READABLE) {
        channel->has_heard = true;
        channel_tick_in(channel, LOOKUP_TIMEOUT_NS);
    }
#if ARES_VERSION >= 0x012200
    ares_fd_events_t ready = {descriptor, (events & UV_READABLE ? ARES_FD_EVENT_READ : 0) |
                                              (events & UV_WRITABLE ? ARES_FD_EVENT_WRITE : 0)};
    ares_process_fds(channel->ares, &ready, 1, ARES_PROCESS_FLAG_SKIP_NON_FD);
#else
    ares_process_fd(channel->ares, events & UV_READABLE ? descriptor : ARES_SOCKET_BAD,
                    events & UV_WRITABLE ? descriptor : ARES_SOCKET_BAD);
#endif
}

static void on_socket_ready(struct watch *watch, int events)
{
    struct channel_socket *socket = watch->owner;
    /* An error stops the watch. If c-ares is done with the socket, it frees the watch below. */
    watch_set(watch, socket->events);
    process_socket(socket->channel, socket->descriptor, events);
}

static struct channel_socket *socket_for(struct resolver_channel *channel, ares_socket_t descriptor)
{
    LIST_EACH (node, &channel->sockets) {
        struct channel_socket *socket = CONTAINER_OF(node, struct channel_socket, node);
        if (socket->descriptor == descriptor)
            return socket;
    }
    struct channel_socket *socket = NEW(struct channel_socket);
    socket->channel = channel;
    socket->descriptor = descriptor;
    socket->watch = watch_new(channel->resolver->live, descriptor, on_socket_ready, socket);
    list_append(&channel->sockets, &socket->node);
    return socket;
}

static void on_socket_state(void *data, ares_socket_t descriptor, int readable, int writable)
{
    struct channel_socket *socket = socket_for(data, descriptor);
    socket->events = (readable ? UV_READABLE : 0) | (writable ? UV_WRITABLE : 0);
    if (socket->events) {
        watch_set(socket->watch, socket->events);
        return;
    }
    watch_free(socket->watch);
    list_remove(&socket->node);
    free(socket);
}

static void channel_free(struct resolver_channel *channel)
{
    ares_destroy(channel->ares);
    timer_stop(&channel->timer);
    task_cancel(&channel->task);
    list_remove(&channel->node);
    free(channel);
}

static void on_channel_wake(struct task *task)
{
    struct resolver_channel *channel = CONTAINER_OF(task, struct resolver_channel, task);
    if (!channel->waiting_count) {
        channel_free(channel);
    } else if (!timer_is_running(&channel->timer)) {
        channel_tick_in(channel, channel->has_heard ? LOOKUP_TIMEOUT_NS : TICK_NS);
        ares_process_fd(channel->ares, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    }
}

/* NULL if c-ares cannot start. */
static struct resolver_channel *channel_new(struct resolver *resolver, const struct address *server)
{
    struct resolver_channel *channel = NEW(struct resolver_channel);
    struct ares_options options = {
        .timeout = LOOKUP_TIMEOUT_NS / MILLISECOND,
        .sock_state_cb = on_socket_state,
        .sock_state_cb_data = channel,
    };
    if (ares_init_options(&channel->ares, &options, ARES_OPT_TIMEOUTMS | ARES_OPT_SOCK_STATE_CB)) {
        free(channel);
        return NULL;
    }
    channel->resolver = resolver;
    channel->server = *server;
    list_init(&channel->sockets);
    list_append(&resolver->channels, &channel->node);
    task_init(&channel->task, &resolver->live->driver.runtime, on_channel_wake);
    channel_tick_in(channel, TICK_NS);
    if (server->port) {
        int status = ares_set_servers_ports_csv(channel->ares, address_text(server).text);
        INVARIANT(status == ARES_SUCCESS);
    }
    return channel;
}

/* Lookups that begin together share the newest channel, and so one socket. */
static struct resolver_channel *channel_to(struct resolver *resolver, const struct address *server)
{
    if (!list_is_empty(&resolver->channels)) {
        struct resolver_channel *newest =
            CONTAINER_OF(resolver->channels.previous, struct resolver_channel, node);
        if (!newest->has_heard && newest->lookup_count < LOOKUPS_PER_CHANNEL &&
            memcmp(&newest->server, server, sizeof(*server)) == 0)
            return newest;
    }
    return channel_new(resolver, server);
}

static enum dns_result result_of(int status)
{
    switch (status) {
    case ARES_SUCCESS:
        return DNS_ADDRESS;
    case ARES_ENOTFOUND:
        return DNS_NXDOMAIN;
    case ARES_ENODATA:
        return DNS_EMPTY;
    case ARES_EREFUSED:
        return DNS_REFUSED;
    case ARES_ETIMEOUT:
        return DNS_TIMEOUT;
    default:
        return DNS_SERVFAIL;
    }
}

static void finish(struct live *live, struct lookup *lookup, int status)
{
    if (status != ARES_SUCCESS) {
        /* c-ares does not say that it had no descriptor to ask with. */
        int probe = socket(AF_INET, SOCK_DGRAM, 0);
        if (probe < 0)
            live_check_resources(live, errno);
        else
            close(probe);
        lookup->failure = failure_from_dns(result_of(status));
    }
    lookup->is_done = true;
    task_schedule(lookup->owner);
}

static void abandon(struct pending *pending)
{
    pending->lookup = NULL;
    if (!--pending->channel->waiting_count)
        task_schedule(&pending->channel->task);
}

static void on_addresses(void *data, int status, int timeouts, struct ares_addrinfo *found)
{
    (void)timeouts;
    struct pending *pending = data;
    struct lookup *lookup = pending->lookup;
    if (lookup) {
        for (struct ares_addrinfo_node *node = found ? found->nodes : NULL;
             node && lookup->address_count < COUNT_OF(lookup->addresses); node = node->ai_next)
            lookup->addresses[lookup->address_count++] = address_from_system(node->ai_addr);
        abandon(pending);
        finish(pending->channel->resolver->live, lookup,
               status == ARES_SUCCESS && !lookup->address_count ? ARES_ENODATA : status);
    }
    if (found)
        ares_freeaddrinfo(found);
    free(pending);
}

void live_look_up(struct driver *driver, struct lookup *lookup)
{
    live_look_up_at(live_of(driver), lookup, &(struct address){0});
}

void live_look_up_at(struct live *live, struct lookup *lookup, const struct address *server)
{
    if (lookup->lookup_faults) {
        faulted_lookup_start(&live->driver, lookup);
        return;
    }
    struct resolver_channel *channel = channel_to(live->resolver, server);
    if (!channel) {
        finish(live, lookup, ARES_ESERVFAIL);
        return;
    }
    struct pending *pending = lookup->pending = NEW(struct pending);
    *pending = (struct pending){channel, lookup};
    channel->lookup_count++;
    channel->waiting_count++;
    struct ares_addrinfo_hints hints = {.ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
    ares_getaddrinfo(channel->ares, lookup->name, NULL, &hints, on_addresses, pending);
}

void live_cancel_lookup(struct driver *driver, struct lookup *lookup)
{
    if (lookup->lookup_faults)
        faulted_lookup_cancel(driver, lookup);
    else
        abandon(lookup->pending);
    lookup->is_done = true;
}

struct resolver *resolver_new(struct live *live)
{
    struct resolver *resolver = NEW(struct resolver);
    resolver->live = live;
    list_init(&resolver->channels);
    return resolver;
}

void resolver_free(struct resolver *resolver)
{
    LIST_EACH (node, &resolver->channels)
        channel_free(CONTAINER_OF(node, struct resolver_channel, node));
    free(resolver);
}
