#include "upstream/conn_pool.h"

#include <stdlib.h>

#include "core/downstream.h"
#include "core/relay.h"
#include "upstream/version_choice.h"

#define IDLE_LIMIT 1024

/* Finding that a server takes only HTTP/2 needs this many more handshakes. */
#define RENEGOTIATION_LIMIT 2

struct conn_pool {
    struct stage stage;
    struct driver *driver;
    struct conn_pool_config config;
    char *host;
    struct address address; /* If `host` is one. */
    bool has_address;
    struct version_choice versions;
    /* Those that can take a call: of HTTP/1.1, and of HTTP/2. The one used last is at the end. */
    struct list idle[2];
    struct list connections; /* All of them. One that is pinned is never in `idle`. */
    size_t idle_count;
    uint32_t generation;      /* Connections of an earlier one are not used again. */
    struct dial *shared_dial; /* Of an HTTP/2 connection, or NULL. */
    struct list waiting;      /* The calls that hope to share that. */
    bool is_stopped;
};

/* There may be very many raw ones, so what only HTTP needs is allocated apart. */
struct connection {
    struct list node;
    struct list idle_node;
    struct task task;
    struct conn_pool *pool;
    struct upstream_conn *conn;
    struct timer *expiry; /* NULL until it first has one. */
    struct pin *pin;      /* NULL unless it is pinned. */
    uint32_t generation;  /* The pool's, when the dial began. */
    bool is_http2;
};

/* Of a connection that has carried credentials which stay with it, and so never goes back to the
 * pool. */
struct pin {
    struct list node; /* In `downstream`. */
    struct connection *connection;
    struct downstream *downstream; /* The only one that may use it again, or NULL for none. */
    struct waiter on_close;
};

/* A call that is waiting for a new connection. */
struct dial {
    struct relay relay; /* `next` leads to the faults on dialling. */
    struct conn_pool *pool;
    enum { DIAL_WAIT, DIAL_LOOKUP, DIAL_FAULTS, DIAL_CONNECT } step;
    struct list waiting_node;
    struct failure shared_failure; /* Of the dial that it waited for. */
    enum http_version version;
    int renegotiations;
    struct lookup lookup;
    size_t tried; /* Of the lookup's addresses. */
    struct upstream_conn *conn;
    uint32_t generation;
    int64_t started_ns;
    int64_t deadline_ns;
};

static bool is_idle(const struct connection *connection)
{
    return list_is_linked(&connection->idle_node);
}

static inline void mark_idle(struct connection *connection)
{
    if (is_idle(connection))
        return;
    list_append(&connection->pool->idle[connection->is_http2], &connection->idle_node);
    connection->pool->idle_count++;
}

static inline void mark_busy(struct connection *connection)
{
    if (!is_idle(connection))
        return;
    list_remove(&connection->idle_node);
    connection->pool->idle_count--;
}

static void pin_free(struct pin *pin)
{
    list_remove(&pin->node);
    waiter_cancel(&pin->on_close);
    downstream_release(pin->downstream);
    free(pin);
}

static void connection_free(struct connection *connection)
{
    mark_busy(connection);
    list_remove(&connection->node);
    connection->conn->close(connection->conn);
    if (connection->pin)
        pin_free(connection->pin);
    if (connection->expiry)
        timer_stop(connection->expiry);
    free(connection->expiry);
    task_cancel(&connection->task);
    free(connection);
}

static bool can_carry(const struct connection *connection)
{
    const struct upstream_conn *conn = connection->conn;
    return (conn->state == CONN_IDLE || conn->state == CONN_SHARED) &&
           (!conn->expires_ns || task_now(&connection->task) < conn->expires_ns);
}

static bool is_worth_keeping(const struct connection *connection)
{
    const struct conn_pool *pool = connection->pool;
    if (connection->pin)
        return connection->pin->downstream && !connection->pin->downstream->is_closed;
    return connection->generation == pool->generation &&
           (is_idle(connection) || pool->idle_count < IDLE_LIMIT);
}

/* Each response puts the expiry off, so the timer is left to fire early and be set again. */
static void await_expiry(struct connection *connection)
{
    int64_t expires_ns = connection->conn->expires_ns;
    if (!expires_ns)
        return;
    if (!connection->expiry)
        connection->expiry = NEW(struct timer);
    struct timer *timer = connection->expiry;
    if (!timer_is_running(timer) || expires_ns < timer->deadline_ns)
        timer_start(timer, &connection->task, expires_ns);
}

static void on_conn_change(struct task *task)
{
    struct connection *connection = CONTAINER_OF(task, struct connection, task);
    enum conn_state state = connection->conn->state;
    if (can_carry(connection) && is_worth_keeping(connection)) {
        if (!connection->pin)
            mark_idle(connection);
        await_expiry(connection);
    } else if (state == CONN_BUSY || state == CONN_SHARED) {
        mark_busy(connection);
    } else {
        connection_free(connection);
    }
}

/* Squall's own listeners are told of each call's downstream, so their connections can be shared. */
static bool must_pin(const struct conn_pool *pool, const struct head *request)
{
    return !pool->config.transport.is_hop &&
           (head_connection_user(request) || head_authenticates_connection(request));
}

static bool follows_caller(const struct conn_pool *pool, const struct head *request)
{
    return pool->config.pins_all && request->downstream && !request->is_http2;
}

static void pin(struct connection *connection, struct downstream *downstream)
{
    struct pin *pin = connection->pin = NEW(struct pin);
    pin->connection = connection;
    pin->downstream = downstream_retain(downstream);
    if (!downstream)
        return;
    list_append(&downstream->pinned, &pin->node);
    signal_wait(&downstream->closed, &pin->on_close, &connection->task);
}

static void connection_carry(struct connection *connection, struct channel *channel)
{
    struct conn_pool *pool = connection->pool;
    mark_busy(connection);
    const struct head *request = channel_request(channel);
    bool authenticates = !connection->is_http2 && must_pin(pool, request);
    if (authenticates && request->downstream)
        request->downstream->is_authenticated = true;
    if (!connection->pin &&
        (authenticates || (!connection->is_http2 && follows_caller(pool, request))))
        pin(connection, request->downstream);
    if (pool->config.on_send)
        pool->config.on_send(pool->config.context, channel->call);
    connection->conn->carry(connection->conn, channel);
    if (connection->conn->state == CONN_SHARED && connection->generation == pool->generation)
        mark_idle(connection);
}

static struct connection *find_connection(struct conn_pool *pool, const struct head *request)
{
    if (head_connection_user(request) || follows_caller(pool, request)) {
        LIST_EACH (node, &request->downstream->pinned) {
            struct connection *connection = CONTAINER_OF(node, struct pin, node)->connection;
            if (connection->pool == pool && can_carry(connection))
                return connection;
        }
    }
    struct list *idle = &pool->idle[version_choose(&pool->versions, request) == HTTP_VERSION_2];
    for (struct list *node = idle->previous; node != idle; node = node->previous)
        if (can_carry(CONTAINER_OF(node, struct connection, idle_node)))
            return CONTAINER_OF(node, struct connection, idle_node);
    return NULL;
}

/* Those who waited share its failure, unless that was its own caller's time running out. */
static void dial_stop_sharing(struct dial *dial, struct failure failure)
{
    struct conn_pool *pool = dial->pool;
    if (pool->shared_dial != dial)
        return;
    pool->shared_dial = NULL;
    for (struct list *node; (node = list_shift(&pool->waiting));) {
        struct dial *waiter = CONTAINER_OF(node, struct dial, waiting_node);
        if (failure.kind != FAILURE_TIMEOUT)
            waiter->shared_failure = failure;
        task_schedule(&waiter->relay.task);
    }
}

static void dial_free(struct dial *dial)
{
    struct driver *driver = dial->pool->driver;
    dial_stop_sharing(dial, (struct failure){0});
    list_remove(&dial->waiting_node);
    if (!dial->lookup.is_done)
        driver->cancel_lookup(driver, &dial->lookup);
    if (dial->conn)
        dial->conn->close(dial->conn);
    relay_deinit(&dial->relay);
    free(dial);
}

static void dial_end_waiting(struct dial *dial)
{
    struct dialing *dialing = channel_context(dial->relay.caller)->dialing;
    if (!dialing)
        return;
    dialing->ended_ns = relay_now(&dial->relay);
    dialing->left_ns -= dialing->ended_ns - dial->started_ns;
    dialing->in_progress = false;
}

static void dial_fail(struct dial *dial, struct failure failure)
{
    dial_end_waiting(dial);
    failure.was_sent = false;
    dial_stop_sharing(dial, failure);
    channel_abort(&dial->relay.caller, failure);
}

static void dial_hand_over(struct dial *dial, struct connection *connection)
{
    dial_end_waiting(dial);
    connection_carry(connection, dial->relay.caller);
    dial->relay.caller = NULL;
}

static void dial_succeed(struct dial *dial)
{
    struct connection *connection = NEW(struct connection);
    connection->pool = dial->pool;
    list_append(&dial->pool->connections, &connection->node);
    connection->conn = dial->conn;
    connection->generation = dial->generation;
    task_init(&connection->task, dial->relay.task.runtime, on_conn_change);
    connection->is_http2 = dial->version == HTTP_VERSION_2;
    connection->conn->owner = &connection->task;
    dial_hand_over(dial, connection);
    dial->conn = NULL;
}

static void dial_next_address(struct dial *dial)
{
    struct conn_pool *pool = dial->pool;
    struct address address =
        pool->has_address ? pool->address : dial->lookup.addresses[dial->tried];
    address.port = pool->config.port;
    if (pool->config.forwarder &&
        !forwarder_may_dial(pool->driver, pool->config.forwarder, &address)) {
        dial_fail(dial, (struct failure){.kind = FAILURE_REFUSED,
                                         .reason = "the upstream leads back to the proxy itself",
                                         .permanent = true});
        return;
    }
    dial->tried++;
    dial->step = DIAL_CONNECT;
    if (dial->conn)
        dial->conn->close(dial->conn);
    struct transport transport = pool->config.transport;
    transport.version = dial->version;
    dial->conn = pool->driver->dial(pool->driver, &address, &transport,
                                    channel_context(dial->relay.caller), &dial->relay.task);
}

static void after_lookup(struct dial *dial)
{
    struct conn_pool *pool = dial->pool;
    struct relay *relay = &dial->relay;
    if (dial->lookup.failure.reason) {
        dial_fail(dial, dial->lookup.failure);
    } else if (pool->config.dial_faults) {
        dial->step = DIAL_FAULTS;
        relay->next =
            call_open(pool->config.dial_faults, NULL, channel_context(relay->caller), &relay->task);
    } else {
        dial_next_address(dial);
    }
}

static void after_dial_faults(struct dial *dial, const struct message *verdict)
{
    if (verdict->kind == MESSAGE_ABORT)
        dial_fail(dial, verdict->failure);
    else
        dial_next_address(dial);
    channel_close(&dial->relay.next);
}

static void renegotiate(struct dial *dial)
{
    if (dial->renegotiations++ == RENEGOTIATION_LIMIT) {
        dial_fail(dial, (struct failure){.kind = FAILURE_TLS,
                                         .reason = "the TLS server agrees to no version of HTTP"});
        return;
    }
    dial_stop_sharing(dial, (struct failure){0});
    dial->version = version_choose(&dial->pool->versions, channel_request(dial->relay.caller));
    dial->tried--;
    dial_next_address(dial);
}

static void after_connect(struct dial *dial)
{
    if (!version_learn(&dial->pool->versions, channel_request(dial->relay.caller), dial->version,
                       dial->conn->alpn))
        renegotiate(dial);
    else if (dial->conn->state == CONN_IDLE)
        dial_succeed(dial);
    else if (!dial->pool->has_address && dial->tried < dial->lookup.address_count)
        dial_next_address(dial);
    else
        dial_fail(dial, dial->conn->failure);
}

/* A hop carries one call at a time in either version, as a simulated connection does. */
static void dial_or_wait(struct dial *dial)
{
    struct conn_pool *pool = dial->pool;
    dial->version = version_choose(&pool->versions, channel_request(dial->relay.caller));
    if (dial->version == HTTP_VERSION_2 && !pool->config.transport.is_hop) {
        if (pool->shared_dial) {
            list_append(&pool->waiting, &dial->waiting_node);
            return;
        }
        pool->shared_dial = dial;
    }
    dial->step = DIAL_LOOKUP;
    dial->generation = pool->generation;
    dial->lookup = (struct lookup){
        .name = pool->host,
        .lookup_faults = pool->config.lookup_faults,
        .port = pool->config.port,
        .context = channel_context(dial->relay.caller),
        .owner = &dial->relay.task,
        .is_done = pool->has_address && !pool->config.lookup_faults,
    };
    task_schedule(&dial->relay.task);
    if (!dial->lookup.is_done)
        pool->driver->look_up(pool->driver, &dial->lookup);
}

static void after_wait(struct dial *dial)
{
    struct connection *connection =
        find_connection(dial->pool, channel_request(dial->relay.caller));
    if (dial->shared_failure.reason)
        dial_fail(dial, dial->shared_failure);
    else if (connection)
        dial_hand_over(dial, connection);
    else
        dial_or_wait(dial);
}

static void dial_advance(struct dial *dial)
{
    if (dial->step == DIAL_WAIT && !list_is_linked(&dial->waiting_node))
        after_wait(dial);
    else if (dial->step == DIAL_LOOKUP && dial->lookup.is_done)
        after_lookup(dial);
    else if (dial->step == DIAL_FAULTS && channel_peek(dial->relay.next))
        after_dial_faults(dial, channel_peek(dial->relay.next));
    else if (dial->step == DIAL_CONNECT && dial->conn->state != CONN_CONNECTING)
        after_connect(dial);
    else if (relay_now(&dial->relay) >= dial->deadline_ns)
        dial_fail(dial, (struct failure){
                            .kind = FAILURE_TIMEOUT,
                            .reason = dial->step == DIAL_LOOKUP
                                          ? "the connect timeout passed during the DNS lookup"
                                          : "the connect timeout passed",
                        });
}

static void on_dial(struct task *task)
{
    struct dial *dial = CONTAINER_OF(task, struct dial, relay.task);
    if (!relay_is_over(&dial->relay))
        dial_advance(dial);
    if (relay_is_over(&dial->relay))
        dial_free(dial);
    else
        relay_wake_at(&dial->relay, dial->deadline_ns);
}

static void dial_start(struct conn_pool *pool, struct channel *channel)
{
    struct call_context *context = channel_context(channel);
    struct dial *dial = NEW(struct dial);
    dial->pool = pool;
    dial->lookup.is_done = true;
    relay_init(&dial->relay, &pool->driver->runtime, channel, on_dial);
    dial->started_ns = relay_now(&dial->relay);
    dial->deadline_ns = context->dialing ? dial->started_ns + context->dialing->left_ns : NEVER;
    if (context->dialing)
        context->dialing->in_progress = true;
    dial_or_wait(dial);
}

static void pool_accept(struct stage *stage, struct channel *channel)
{
    struct conn_pool *pool = CONTAINER_OF(stage, struct conn_pool, stage);
    if (pool->is_stopped || channel_peer_closed(channel)) {
        channel_abort(&channel,
                      (struct failure){.kind = FAILURE_REFUSED, .reason = "Squall is stopping"});
        return;
    }
    struct connection *connection = find_connection(pool, channel_request(channel));
    if (connection)
        connection_carry(connection, channel);
    else
        dial_start(pool, channel);
}

void conn_pool_retire_connections(struct stage *stage)
{
    struct conn_pool *pool = CONTAINER_OF(stage, struct conn_pool, stage);
    pool->generation++;
    LIST_EACH (node, &pool->idle[false])
        connection_free(CONTAINER_OF(node, struct connection, idle_node));
    LIST_EACH (node, &pool->idle[true])
        on_conn_change(&CONTAINER_OF(node, struct connection, idle_node)->task);
}

static void pool_stop(struct stage *stage)
{
    struct conn_pool *pool = CONTAINER_OF(stage, struct conn_pool, stage);
    pool->is_stopped = true;
    LIST_EACH (node, &pool->connections)
        connection_free(CONTAINER_OF(node, struct connection, node));
}

static void pool_free(struct stage *stage)
{
    struct conn_pool *pool = CONTAINER_OF(stage, struct conn_pool, stage);
    pool_stop(stage);
    free(pool->host);
    free(pool);
}

struct stage *conn_pool_new(struct driver *driver, const struct conn_pool_config *config)
{
    struct conn_pool *pool = NEW(struct conn_pool);
    pool->stage = (struct stage){pool_accept, pool_stop, pool_free};
    pool->driver = driver;
    pool->config = *config;
    pool->host = xstrdup(config->host);
    pool->has_address = address_parse_ip(config->host, config->port, &pool->address);
    pool->versions.setting =
        config->transport.is_hop ? HTTP_VERSION_OF_REQUEST : config->transport.version;
    list_init(&pool->idle[false]);
    list_init(&pool->idle[true]);
    list_init(&pool->waiting);
    list_init(&pool->connections);
    return &pool->stage;
}
