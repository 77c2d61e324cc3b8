#include "net/io/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef __linux__
#include <linux/sock_diag.h>
#endif

#include "net/http/http_server.h"
#include "net/io/memory_hop.h"
#include "net/io/refusal_monitor.h"
#include "net/postgres/postgres_tls.h"
#include "net/tcp/tcp_server.h"
#include "net/tls/tls.h"

#define BACKLOG 65535
#define ACCEPTS_PER_TURN 256
#define LATE_REFUSAL_NS SECOND /* A refusal is reported only once its caller closes the socket. */
#define ACCEPT_PAUSE_NS (50 * MILLISECOND)

struct live_listener {
    struct listener listener;
    struct list node;
    struct live *live;
    struct transport transport;
    struct stage *stage;
    void (*take)(void *context, struct socket *socket); /* NULL unless it is diverted. */
    void *context;
    struct address bound;
    int descriptor;
    struct watch *watch; /* NULL unless it is accepting. */
    enum listener_mode mode;
    int filler;                       /* Our own connection that keeps the queue full, or -1. */
    uint32_t drops;                   /* The SYNs that had been dropped at the last look. */
    struct refusal_monitor *refusals; /* While it refuses, and for a while after. */
    struct task drop_monitor;
    struct timer monitor_timer;
    struct list servers;
    struct stream_limit stream_limit;
    struct table awaited;
    struct task resume;
    struct timer timer;
};

static struct live_listener *listener_of(struct listener *listener)
{
    return CONTAINER_OF(listener, struct live_listener, listener);
}

/* Whether that many could be opened outside the reserve. The lowest free one is always the next, so
 * copies show which they would be. */
static bool has_descriptors(const struct live_listener *listener, int count)
{
    if (!count)
        return true;
    int copy = dup(listener->descriptor);
    bool has_them = copy >= 0 && !live_is_reserved(listener->live, copy) &&
                    has_descriptors(listener, count - 1);
    if (copy >= 0)
        close(copy);
    return has_them;
}

/* A raw connection is of no use without a second descriptor for its upstream. */
static int accept_one(const struct live_listener *listener, struct address *source)
{
    if (!listener->transport.is_control &&
        !has_descriptors(listener, listener->transport.protocol != PROTOCOL_HTTP ? 2 : 1)) {
        errno = EMFILE;
        return -1;
    }
    struct sockaddr_storage peer = {0};
    socklen_t length = sizeof(peer);
    int descriptor = accept(listener->descriptor, (struct sockaddr *)&peer, &length);
    *source = address_from_system((struct sockaddr *)&peer);
    return descriptor;
}

static bool is_filler(const struct live_listener *listener, const struct address *source)
{
    if (listener->filler < 0)
        return false;
    struct address own = local_address(listener->filler);
    return memcmp(&own, source, sizeof(own)) == 0;
}

static void serve(struct live_listener *listener, struct socket *socket, struct hop *hop,
                  struct slice unread)
{
    const struct transport *transport = &listener->transport;
    struct server_config config = {.socket = socket,
                                   .unread = unread,
                                   .hop = hop,
                                   .stage = listener->stage,
                                   .bad_requests = &listener->listener.bad_requests,
                                   .servers = &listener->servers,
                                   .stream_limit = &listener->stream_limit};
    socket->is_control = transport->is_control;
    if (transport->protocol == PROTOCOL_HTTP)
        http_server_start(&config);
    else if (transport->protocol == PROTOCOL_POSTGRES && transport->tls && !socket->filter)
        postgres_tls_start(&config, transport);
    else
        tcp_server_start(&config);
}

static void admit(struct live_listener *listener, int descriptor, const struct address *source)
{
    struct hop *hop = NULL;
    if (listener->awaited.first)
        hop = hop_claim(&listener->awaited, &(struct hop_ends){*source, local_address(descriptor)});
    if (!hop && listener->transport.is_private) {
        reset_on_close(descriptor);
        close(descriptor);
        return;
    }
    fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    struct socket *socket = socket_adopt(listener->live, descriptor);
    if (listener->transport.tls && listener->transport.protocol != PROTOCOL_POSTGRES)
        tls_accept(socket, &listener->transport, hop ? hop->context : NULL);
    if (listener->take) {
        hop_release(hop);
        listener->take(listener->context, socket);
    } else {
        serve(listener, socket, hop, NO_SLICE);
    }
}

void listener_adopt(struct listener *listener, struct socket *socket, struct slice unread)
{
    serve(listener_of(listener), socket, NULL, unread);
}

void listener_divert(struct listener *listener, void (*take)(void *context, struct socket *socket),
                     void *context)
{
    listener_of(listener)->take = take;
    listener_of(listener)->context = context;
}

struct list *listener_servers(struct listener *listener)
{
    return &listener_of(listener)->servers;
}

struct stage *listener_stage(const struct listener *listener)
{
    return CONTAINER_OF(listener, struct live_listener, listener)->stage;
}

const struct transport *listener_transport(const struct listener *listener)
{
    return &CONTAINER_OF(listener, struct live_listener, listener)->transport;
}

struct listener *listener_at(const struct live *live, const struct address *target)
{
    LIST_EACH (node, &live->listeners) {
        struct live_listener *listener = CONTAINER_OF(node, struct live_listener, node);
        if (address_leads_to(*target, listener->bound, is_of_this_machine))
            return &listener->listener;
    }
    return NULL;
}

static void accept_waiting(struct live_listener *listener, int most)
{
    for (int i = 0; i < most; i++) {
        struct address source;
        int descriptor = accept_one(listener, &source);
        if (descriptor < 0 && (errno == ECONNABORTED || errno == EINTR))
            continue;
        if (descriptor < 0 && errno == EAGAIN)
            return;
        if (descriptor < 0) {
            /* Callers wait in the queue meanwhile, and are served once there is room again. */
            live_check_resources(listener->live, errno);
            watch_set(listener->watch, 0);
            timer_start(&listener->timer, &listener->resume,
                        task_now(&listener->resume) + ACCEPT_PAUSE_NS);
            return;
        }
        if (is_filler(listener, &source)) {
            close(descriptor);
            continue;
        }
        admit(listener, descriptor, &source);
    }
}

static void on_connection(struct watch *watch, int events)
{
    (void)events;
    struct live_listener *listener = watch->owner;
    /* Each raw one dials before the next is taken, so a crowd waits in the queue and is not cut. */
    accept_waiting(listener, listener->transport.protocol != PROTOCOL_HTTP ? 1 : ACCEPTS_PER_TURN);
}

static void on_resume(struct task *task)
{
    struct live_listener *listener = CONTAINER_OF(task, struct live_listener, resume);
    if (listener->watch)
        watch_set(listener->watch, UV_READABLE);
}

static bool start_accepting(struct live_listener *listener)
{
    if (listen(listener->descriptor, BACKLOG) != 0)
        return false;
    listener->watch = watch_new(listener->live, listener->descriptor, on_connection, listener);
    return true;
}

static void stop_accepting(struct live_listener *listener)
{
    watch_free(listener->watch);
    listener->watch = NULL;
}

/* It stays in the queue even once closed, so it is taken out while it can still be told apart. */
static void drop_filler(struct live_listener *listener)
{
    if (listener->filler < 0)
        return;
    if (listener->watch)
        accept_waiting(listener, BACKLOG);
    close(listener->filler);
    listener->filler = -1;
}

static uint32_t count_drops(int descriptor)
{
#ifdef __linux__
    uint32_t figures[SK_MEMINFO_VARS] = {0};
    getsockopt(descriptor, SOL_SOCKET, SO_MEMINFO, figures, &(socklen_t){sizeof(figures)});
    return figures[SK_MEMINFO_DROPS];
#else
    (void)descriptor;
    return 0;
#endif
}

static void look(struct listener *base)
{
    struct live_listener *listener = listener_of(base);
    if (listener->mode == LISTENER_STALL && count_drops(listener->descriptor) != listener->drops) {
        listener->drops = count_drops(listener->descriptor);
        base->was_met[LISTENER_STALL] = true;
    }
}

static void on_drop_monitor(struct task *task)
{
    struct live_listener *listener = CONTAINER_OF(task, struct live_listener, drop_monitor);
    if (listener->mode == LISTENER_REFUSE)
        return;
    refusal_monitor_free(listener->refusals);
    listener->refusals = NULL;
}

/* A socket that is bound but not listening refuses, and keeps the port from going to another. */
static bool refuse(struct live_listener *listener)
{
    /* One with no stage only holds a port. */
    if (!listener->refusals && listener->stage)
        listener->refusals = refusal_monitor_new(listener->live, &listener->bound,
                                                 &listener->listener.was_met[LISTENER_REFUSE]);
    close(listener->descriptor);
    hop_withdraw_all(&listener->awaited);
    listener->descriptor = bound_socket(&listener->bound, SOCK_STREAM);
    return listener->descriptor >= 0;
}

/* The kernel drops the SYNs of a listener whose queue is full, and a queue of 0 still takes one. */
static bool stall(struct live_listener *listener)
{
    struct sockaddr_storage target;
    socklen_t length = address_to_system(&listener->listener.address, &target);
    struct address source = listener->listener.address;
    source.port = 0;
    listener->drops = count_drops(listener->descriptor);
    if (listen(listener->descriptor, 0) != 0 ||
        (listener->filler = bound_socket(&source, SOCK_STREAM)) < 0)
        return false;
    return connect(listener->filler, (struct sockaddr *)&target, length) == 0 ||
           errno == EINPROGRESS;
}

static void set_mode(struct listener *base, enum listener_mode mode)
{
    struct live_listener *listener = listener_of(base);
    if (mode == listener->mode)
        return;
    /* Those who had connected before the fault are past it. */
    if (listener->watch)
        accept_waiting(listener, BACKLOG);
    stop_accepting(listener);
    if (listener->mode == LISTENER_REFUSE)
        timer_start(&listener->monitor_timer, &listener->drop_monitor,
                    task_now(&listener->drop_monitor) + LATE_REFUSAL_NS);
    listener->mode = mode;
    bool ok = mode == LISTENER_REFUSE  ? refuse(listener)
              : mode == LISTENER_STALL ? stall(listener)
                                       : start_accepting(listener);
    if (!ok)
        driver_fail(&listener->live->driver, "cannot keep hold of %s: %s",
                    address_text(&listener->bound).text, strerror(errno));
    if (mode != LISTENER_STALL)
        drop_filler(listener);
}

static void disconnect(struct listener *base, enum disconnect how)
{
    LIST_EACH (node, &listener_of(base)->servers)
        server_of(node)->kind->disconnect(server_of(node), how);
}

static void limit_streams(struct listener *base, uint32_t limit, bool *was_told)
{
    struct live_listener *listener = listener_of(base);
    if (limit == listener->stream_limit.count && was_told == listener->stream_limit.was_told)
        return;
    listener->stream_limit = (struct stream_limit){limit, was_told};
    LIST_EACH (node, &listener->servers) {
        struct server *server = server_of(node);
        if (server->kind->limit_streams && server->kind->limit_streams(server, limit) && was_told)
            *was_told = true;
    }
}

static bool has_connections(struct listener *base)
{
    return !list_is_empty(&listener_of(base)->servers);
}

static void listener_close(struct listener *base)
{
    struct live_listener *listener = listener_of(base);
    LIST_EACH (node, &listener->servers)
        server_of(node)->kind->close(server_of(node));
    stop_accepting(listener);
    drop_filler(listener);
    refusal_monitor_free(listener->refusals);
    close(listener->descriptor);
    hop_withdraw_all(&listener->awaited);
    timer_stop(&listener->timer);
    task_cancel(&listener->resume);
    timer_stop(&listener->monitor_timer);
    task_cancel(&listener->drop_monitor);
    list_remove(&listener->node);
    free(listener);
}

struct listener *live_listen(struct driver *driver, const struct address *address,
                             const struct transport *transport, struct stage *stage,
                             struct error *error)
{
    struct live_listener *listener = NEW(struct live_listener);
    listener->live = live_of(driver);
    listener->descriptor = bound_socket(address, SOCK_STREAM);
    if (listener->descriptor < 0 || !start_accepting(listener)) {
        error->system = errno;
        error_set(error, ERROR_ENVIRONMENT, "cannot listen on %s: %s", address_text(address).text,
                  errno == EADDRINUSE ? "the port is already in use" : strerror(errno));
        if (listener->descriptor >= 0)
            close(listener->descriptor);
        free(listener);
        return NULL;
    }
    listener->bound = local_address(listener->descriptor);
    listener->listener = (struct listener){
        .address = address_reachable(listener->bound),
        .set_mode = set_mode,
        .disconnect = disconnect,
        .close = listener_close,
        .has_connections = has_connections,
        .look = look,
        .limit_streams = limit_streams,
    };
    listener->transport = *transport;
    listener->stage = stage;
    listener->filler = -1;
    listener->stream_limit.count = UINT32_MAX;
    list_init(&listener->servers);
    task_init(&listener->resume, &driver->runtime, on_resume);
    task_init(&listener->drop_monitor, &driver->runtime, on_drop_monitor);
    list_append(&listener->live->listeners, &listener->node);
    return &listener->listener;
}

static struct live_listener *find_listener(struct live *live, const struct address *address)
{
    LIST_EACH (node, &live->listeners) {
        struct live_listener *listener = CONTAINER_OF(node, struct live_listener, node);
        if (memcmp(&listener->listener.address, address, sizeof(*address)) == 0)
            return listener;
    }
    return NULL;
}

struct upstream_conn *listener_dial_in_memory(struct live *live, const struct address *target,
                                              struct task *owner)
{
    struct live_listener *listener = find_listener(live, target);
    if (!listener || listener->transport.protocol != PROTOCOL_HTTP ||
        listener->mode != LISTENER_ACCEPT || listener->listener.has_tls_fault)
        return NULL;
    return memory_hop_new(live,
                          &(struct server_config){.stage = listener->stage,
                                                  .servers = &listener->servers,
                                                  .bad_requests = &listener->listener.bad_requests},
                          owner);
}

struct hop *listener_expect(const struct socket *socket, const struct address *target,
                            struct call_context *context)
{
    struct live_listener *listener = find_listener(socket->live, target);
    if (!listener)
        return NULL;
    listener->listener.was_met[listener->mode] = true;
    if (!context || socket->has_ended)
        return NULL;
    struct hop_ends ends = {socket_local_address(socket), *target};
    struct hop *hop = hop_announce(&listener->awaited, &ends);
    hop_set_call(hop, context, NULL);
    return hop;
}

void listener_stop_expecting(struct hop *hop, bool was_used)
{
    if (hop && hop->awaited_in) {
        struct live_listener *listener =
            CONTAINER_OF(hop->awaited_in, struct live_listener, awaited);
        /* The server will get to read whatever was written, and must know whose it is. */
        if (was_used && listener->watch)
            accept_waiting(listener, BACKLOG);
        hop_withdraw(hop);
    }
    hop_release(hop);
}
