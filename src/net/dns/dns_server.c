#include "net/dns/dns_server.h"

#include <stdlib.h>

#include "base/table.h"
#include "net/dns/dns_forwarder.h"
#include "net/dns/dns_port.h"

#define RELAY_LIMIT 256

/* Past this many held for one name, queries for it are dropped. */
#define HELD_QUERY_LIMIT 10000

/* A resolver asks for both kinds of address at once, and takes an empty answer to either as final.
 * So the query for the other kind, a lookup's twin, shares the fate of a lookup this recent. */
#define TWIN_WITHIN_NS (100 * MILLISECOND)

struct dns_server {
    struct live *live;
    struct dns_handler handler;
    struct dns_port port;
    struct dns_forwarder *forwarder; /* May be NULL. */
    struct table names;
};

struct name {
    struct table_entry entry;
    char *text;
    struct address address;
    struct stage *lookup_faults;
    struct list queries;
    size_t query_count;
    enum dns_result latest; /* What the latest lookup got. */
    int64_t latest_ns;
};

struct query {
    struct list node;
    struct task task;
    struct timer timer;
    struct name *name;
    struct channel *channel; /* NULL for a lookup's twin. */
    struct dns_exchange *exchange;
};

static void query_free(struct query *query)
{
    query->name->query_count--;
    list_remove(&query->node);
    task_cancel(&query->task);
    timer_stop(&query->timer);
    channel_close(&query->channel);
    free(query);
}

static void on_verdict(struct task *task)
{
    struct query *query = CONTAINER_OF(task, struct query, task);
    struct name *name = query->name;
    const struct message *verdict = query->channel ? channel_peek(query->channel) : NULL;
    if (query->channel && !verdict)
        return;
    if (verdict) {
        name->latest =
            verdict->kind == MESSAGE_END ? DNS_ADDRESS : failure_to_dns(verdict->failure);
        name->latest_ns = task_now(task);
    }
    enum dns_result result =
        task_now(task) - name->latest_ns < TWIN_WITHIN_NS ? name->latest : DNS_ADDRESS;
    dns_exchange_answer(query->exchange, result, &query->name->address);
    query_free(query);
}

static struct name *find_name(const struct dns_server *server, const char *text)
{
    struct table_entry *entry = table_find(&server->names, slice_of(text));
    return entry ? CONTAINER_OF(entry, struct name, entry) : NULL;
}

bool dns_server_refuses_searched(const struct dns_server *server, const char *text)
{
    if (server->forwarder || find_name(server, text))
        return false;
    for (const char *dot = strchr(text, '.'); dot; dot = strchr(dot + 1, '.'))
        if (table_find(&server->names, (struct slice){text, (size_t)(dot - text)}))
            return true;
    return false;
}

static void put_to_faults(struct dns_server *server, struct name *name,
                          struct dns_exchange *exchange)
{
    struct query *query = NEW(struct query);
    query->name = name;
    query->exchange = exchange;
    name->query_count++;
    list_append(&name->queries, &query->node);
    task_init(&query->task, &server->live->driver.runtime, on_verdict);
    if (exchange->query.type == (name->address.is_v6 ? DNS_TYPE_AAAA : DNS_TYPE_A))
        query->channel = call_open(name->lookup_faults, NULL, NULL, &query->task);
    else
        timer_start(&query->timer, &query->task, task_now(&query->task) + MILLISECOND);
}

static void answer_for(struct dns_server *server, struct name *name, struct dns_exchange *exchange)
{
    if (!exchange->query.is_internet)
        dns_exchange_fail(exchange, DNS_CODE_REFUSED);
    else if (exchange->query.type != DNS_TYPE_A && exchange->query.type != DNS_TYPE_AAAA)
        dns_exchange_answer(exchange, DNS_ADDRESS, &name->address);
    else if (name->query_count < HELD_QUERY_LIMIT)
        put_to_faults(server, name, exchange);
    else
        dns_exchange_drop(exchange);
}

void dns_server_take(struct dns_server *server, struct dns_exchange *exchange, struct slice packet)
{
    const struct dns_query *query = &exchange->query;
    struct name *name = find_name(server, query->name);
    if (query->problem)
        dns_exchange_fail(exchange, query->problem);
    else if (name)
        answer_for(server, name, exchange);
    else if (server->forwarder && !dns_is_under(query, DNS_OWN_DOMAIN))
        dns_forwarder_relay(server->forwarder, exchange, packet);
    else
        dns_exchange_fail(exchange, DNS_CODE_REFUSED);
}

static void take_query(struct dns_handler *handler, struct dns_exchange *exchange,
                       struct slice packet)
{
    dns_server_take(CONTAINER_OF(handler, struct dns_server, handler), exchange, packet);
}

void dns_server_publish(struct dns_server *server, const char *text, const struct address *address,
                        struct stage *lookup_faults)
{
    if (find_name(server, text))
        return;
    struct name *name = NEW(struct name);
    name->text = xstrdup(text);
    name->address = *address;
    name->lookup_faults = lookup_faults;
    name->latest = DNS_ADDRESS;
    list_init(&name->queries);
    table_add(&server->names, &name->entry, slice_of(name->text));
}

static void name_free(struct dns_server *server, struct name *name)
{
    LIST_EACH (node, &name->queries) {
        struct query *query = CONTAINER_OF(node, struct query, node);
        dns_exchange_drop(query->exchange);
        query_free(query);
    }
    table_remove(&server->names, &name->entry);
    free(name->text);
    free(name);
}

void dns_server_clear(struct dns_server *server)
{
    while (server->names.first)
        name_free(server, CONTAINER_OF(server->names.first, struct name, entry));
}

struct address dns_server_address(const struct dns_server *server)
{
    return address_reachable(dns_port_address(&server->port));
}

bool dns_server_forward(struct dns_server *server, const struct address *target,
                        struct error *error)
{
    INVARIANT(!server->forwarder);
    struct address own = dns_port_address(&server->port);
    server->forwarder = dns_forwarder_new(server->live, target, &own, RELAY_LIMIT, error);
    return server->forwarder != NULL;
}

struct dns_server *dns_server_new(struct live *live, const struct address *address,
                                  struct error *error)
{
    struct dns_server *server = NEW(struct dns_server);
    server->live = live;
    server->handler.take = take_query;
    int problem = dns_port_open(&server->port, live, address, &server->handler);
    if (!problem)
        return server;
    error_set(error, ERROR_ENVIRONMENT, "cannot serve DNS on %s: %s", address_text(address).text,
              strerror(problem));
    free(server);
    return NULL;
}

void dns_server_free(struct dns_server *server)
{
    dns_server_clear(server);
    if (server->forwarder)
        dns_forwarder_free(server->forwarder);
    dns_port_close(&server->port);
    free(server);
}
