#include "sim/virtual.h"

#include <stdlib.h>

#include "core/faulted_lookup.h"

/* What the wall clock reads when virtual time begins: 2026-01-01, 00:00 UTC. */
#define VIRTUAL_EPOCH_NS (INT64_C(1767225600) * SECOND)

#define FIRST_FREE_PORT 40000

/* A caller learns that a stall is over only when it sends its SYN again. The wait starts at a
 * second and doubles (RFC 6298, sections 2.1 and 5.5), and Linux gives up after six repeats. */
#define FIRST_SYN_WAIT_NS SECOND
#define LAST_SYN_WAIT_NS (FIRST_SYN_WAIT_NS << 6)

struct virtual_driver {
    struct driver driver;
    struct list listeners;
    uint16_t last_port;
    uint64_t steps_left;
};

struct virtual_listener {
    struct listener listener;
    struct list node;
    struct stage *stage;
    enum listener_mode mode;
    struct list conns;
};

struct virtual_conn {
    struct upstream_conn conn;
    struct list node;
    struct virtual_listener *listener;
    struct call_watcher watcher;
    struct call *call; /* While it is busy. */
    struct task syn_task;
    struct timer syn_timer; /* It runs while the listener has dropped the latest SYN. */
    int64_t syn_wait_ns;
};

static struct virtual_driver *driver_of(struct driver *driver)
{
    return CONTAINER_OF(driver, struct virtual_driver, driver);
}

static void conn_break(struct virtual_conn *conn)
{
    if (conn->call)
        call_sever(conn->call, (struct failure){
                                   .kind = FAILURE_RESET,
                                   .reason = "the connection was reset",
                                   .was_sent = true,
                               });
    conn->call = NULL;
    timer_stop(&conn->syn_timer);
    task_cancel(&conn->syn_task);
    list_remove(&conn->node);
    conn->conn.failure =
        (struct failure){.kind = FAILURE_REFUSED, .reason = "the connection was refused"};
    upstream_conn_set_state(&conn->conn, CONN_BROKEN);
}

static void on_call_close(struct call_watcher *watcher, bool was_answered)
{
    struct virtual_conn *conn = CONTAINER_OF(watcher, struct virtual_conn, watcher);
    conn->call = NULL;
    if (was_answered)
        upstream_conn_set_state(&conn->conn, CONN_IDLE);
    else
        conn_break(conn);
}

/* The call itself goes to the listener's stage, and the connection only watches for its end. */
static void conn_carry(struct upstream_conn *base, struct channel *channel)
{
    struct virtual_conn *conn = CONTAINER_OF(base, struct virtual_conn, conn);
    INVARIANT(!channel->call->watcher && !channel_peer_closed(channel));
    base->state = CONN_BUSY;
    conn->call = channel->call;
    conn->call->watcher = &conn->watcher;
    channel->task = NULL;
    stage_accept(conn->listener->stage, channel);
}

static void conn_close(struct upstream_conn *base)
{
    struct virtual_conn *conn = CONTAINER_OF(base, struct virtual_conn, conn);
    conn_break(conn);
    free(conn);
}

static void send_syn(struct virtual_conn *conn)
{
    if (conn->listener)
        conn->listener->listener.was_met[conn->listener->mode] = true;
    if (!conn->listener || conn->listener->mode == LISTENER_REFUSE)
        conn_break(conn);
    else if (conn->listener->mode == LISTENER_ACCEPT)
        upstream_conn_set_state(&conn->conn, CONN_IDLE);
    else
        timer_start_last(&conn->syn_timer, &conn->syn_task,
                         task_now(&conn->syn_task) + conn->syn_wait_ns);
}

static void on_syn_timeout(struct task *task)
{
    struct virtual_conn *conn = CONTAINER_OF(task, struct virtual_conn, syn_task);
    if (conn->syn_wait_ns < LAST_SYN_WAIT_NS) {
        conn->syn_wait_ns *= 2;
        send_syn(conn);
        return;
    }
    conn_break(conn);
    conn->conn.failure =
        (struct failure){.kind = FAILURE_TIMEOUT, .reason = "the system gave up connecting"};
}

static struct virtual_listener *find_listener(struct driver *driver, const struct address *address)
{
    LIST_EACH (node, &driver_of(driver)->listeners) {
        struct virtual_listener *listener = CONTAINER_OF(node, struct virtual_listener, node);
        if (memcmp(&listener->listener.address, address, sizeof(*address)) == 0)
            return listener;
    }
    return NULL;
}

static struct upstream_conn *virtual_dial(struct driver *driver, const struct address *address,
                                          const struct transport *transport,
                                          struct call_context *context, struct task *owner)
{
    (void)transport, (void)context;
    struct virtual_conn *conn = NEW(struct virtual_conn);
    conn->conn = (struct upstream_conn){.owner = owner, .carry = conn_carry, .close = conn_close};
    conn->watcher.on_close = on_call_close;
    conn->listener = find_listener(driver, address);
    if (conn->listener)
        list_append(&conn->listener->conns, &conn->node);
    task_init(&conn->syn_task, &driver->runtime, on_syn_timeout);
    conn->syn_wait_ns = FIRST_SYN_WAIT_NS;
    send_syn(conn);
    return &conn->conn;
}

static void listener_set_mode(struct listener *base, enum listener_mode mode)
{
    CONTAINER_OF(base, struct virtual_listener, listener)->mode = mode;
}

/* Every caller here is one of Squall's own pools, which retire their connections themselves. */
static void listener_disconnect(struct listener *base, enum disconnect how)
{
    struct virtual_listener *listener = CONTAINER_OF(base, struct virtual_listener, listener);
    LIST_EACH (node, &listener->conns) {
        struct virtual_conn *conn = CONTAINER_OF(node, struct virtual_conn, node);
        if (how == DISCONNECT_RESET && conn->conn.state != CONN_CONNECTING)
            conn_break(conn);
    }
}

static void listener_close(struct listener *base)
{
    struct virtual_listener *listener = CONTAINER_OF(base, struct virtual_listener, listener);
    LIST_EACH (node, &listener->conns)
        conn_break(CONTAINER_OF(node, struct virtual_conn, node));
    list_remove(&listener->node);
    free(listener);
}

static struct listener *virtual_listen(struct driver *driver, const struct address *wanted,
                                       const struct transport *transport, struct stage *stage,
                                       struct error *error)
{
    (void)transport;
    struct address address = address_reachable(*wanted);
    if (address.port && find_listener(driver, &address)) {
        error_set(error, ERROR_INPUT, "another dependency already listens on %s",
                  address_text(wanted).text);
        return NULL;
    }
    while (!address.port || find_listener(driver, &address))
        address.port = ++driver_of(driver)->last_port;
    struct virtual_listener *listener = NEW(struct virtual_listener);
    listener->listener = (struct listener){.address = address,
                                           .set_mode = listener_set_mode,
                                           .disconnect = listener_disconnect,
                                           .close = listener_close};
    listener->stage = stage;
    list_init(&listener->conns);
    list_append(&driver_of(driver)->listeners, &listener->node);
    return &listener->listener;
}

static bool virtual_run(struct driver *driver)
{
    struct virtual_driver *virtual = driver_of(driver);
    runtime_drain(&driver->runtime);
    for (; !driver_should_stop(driver); virtual->steps_left--)
        if (!virtual->steps_left || !runtime_step(&driver->runtime, NEVER))
            return false;
    return true;
}

static void virtual_free(struct driver *driver)
{
    INVARIANT(list_is_empty(&driver_of(driver)->listeners));
    runtime_deinit(&driver->runtime);
    free(driver_of(driver));
}

struct driver *virtual_driver_new(void)
{
    struct virtual_driver *virtual = NEW(struct virtual_driver);
    virtual->driver = (struct driver){
        .is_virtual = true,
        .listen = virtual_listen,
        .dial = virtual_dial,
        /* A mock stands in for every real upstream, so there are no real names. */
        .look_up = faulted_lookup_start,
        .cancel_lookup = faulted_lookup_cancel,
        .run = virtual_run,
        .free = virtual_free,
    };
    runtime_init(&virtual->driver.runtime, VIRTUAL_EPOCH_NS);
    signal_init(&virtual->driver.failed);
    list_init(&virtual->driver.forwarders);
    list_init(&virtual->listeners);
    virtual->last_port = FIRST_FREE_PORT;
    virtual->steps_left = UINT64_MAX;
    return &virtual->driver;
}

void virtual_driver_limit_steps(struct driver *driver, uint64_t steps)
{
    driver_of(driver)->steps_left = steps;
}
