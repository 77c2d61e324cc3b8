#include "admin/server.h"

#include <stdlib.h>

#include "admin/route.h"

#define REQUEST_TIMEOUT_NS (15 * SECOND)

static const char too_large[] = "a request's body may have at most 1 MiB";

struct control_exchange {
    struct relay relay;
    struct control control;
    const struct api *api;
    const struct route *route;
    struct buffer body;
    bool has_body;
    void *name; /* In `control.addresses`: the one being looked up. */
    struct lookup lookup;
    int64_t deadline_ns;
};

static void reply(struct control_exchange *exchange, struct full_message response)
{
    if (!response.head)
        return;
    if (exchange->route)
        response =
            admin_number_response(exchange->control.admin, exchange->api->id_header, response);
    channel_respond(&exchange->relay.caller, response);
}

static void look_up(struct control_exchange *exchange, void *name)
{
    struct driver *driver = exchange->control.admin->testbed->driver;
    exchange->name = name;
    exchange->lookup = (struct lookup){
        .name = json_object_iter_key(name), .owner = &exchange->relay.task, .is_done = !name};
    if (name)
        driver->look_up(driver, &exchange->lookup);
}

static void note_address(struct control_exchange *exchange)
{
    const struct lookup *lookup = &exchange->lookup;
    size_t best = 0;
    while (best + 1 < lookup->address_count && lookup->addresses[best].is_v6)
        best++;
    if (lookup->address_count)
        json_object_iter_set_new(exchange->control.addresses, exchange->name,
                                 json_string(url_of(SCHEME_TCP, &lookup->addresses[best]).host));
}

static void read_body(struct control_exchange *exchange)
{
    while (!exchange->has_body && exchange->body.length <= BODY_LIMIT &&
           channel_peek(exchange->relay.caller)) {
        struct message message = channel_take(exchange->relay.caller);
        exchange->has_body = message.kind == MESSAGE_END;
        if (message.kind == MESSAGE_DATA)
            buffer_append(&exchange->body, blob_slice(message.data));
        message_release(message);
    }
    exchange->control.body = buffer_slice(&exchange->body);
    if (exchange->has_body && exchange->api->names_in) {
        exchange->control.addresses = exchange->api->names_in(exchange->control.body);
        look_up(exchange, json_object_iter(exchange->control.addresses));
    }
}

static void advance(struct control_exchange *exchange)
{
    if (!exchange->has_body)
        read_body(exchange);
    while (exchange->name && exchange->lookup.is_done) {
        note_address(exchange);
        look_up(exchange, json_object_iter_next(exchange->control.addresses, exchange->name));
    }
    if (exchange->body.length > BODY_LIMIT)
        reply(exchange, exchange->api->complain(413, too_large));
    else if (exchange->has_body && !exchange->name)
        reply(exchange, exchange->route->response(&exchange->control));
    else if (relay_now(&exchange->relay) >= exchange->deadline_ns)
        reply(exchange, exchange->has_body
                            ? exchange->api->complain(503, "a name could not be looked up in time")
                            : exchange->api->complain(408, "the body did not arrive in time"));
}

static void on_wake(struct task *task)
{
    struct control_exchange *exchange = CONTAINER_OF(task, struct control_exchange, relay.task);
    struct driver *driver = exchange->control.admin->testbed->driver;
    if (!relay_is_over(&exchange->relay))
        advance(exchange);
    if (!relay_is_over(&exchange->relay))
        return;
    if (!exchange->lookup.is_done)
        driver->cancel_lookup(driver, &exchange->lookup);
    relay_deinit(&exchange->relay);
    buffer_deinit(&exchange->body);
    json_decref(exchange->control.addresses);
    for (size_t i = 0; i < COUNT_OF(exchange->control.arguments); i++)
        free(exchange->control.arguments[i]);
    free(exchange);
}

static const struct api *api_for(struct slice target)
{
    if (slice_starts_with(target, SLICE("/v1/")))
        return &own_api;
    struct slice path = slice_split(&target, '?');
    bool is_page = slice_is(path, "/") || slice_starts_with(path, SLICE("/dashboard")) ||
                   slice_starts_with(path, SLICE("/metrics"));
    return is_page ? &pages_api : &toxiproxy_api;
}

static void admin_accept(struct stage *stage, struct channel *channel)
{
    struct admin *admin = CONTAINER_OF(stage, struct admin, stage);
    const struct head *request = channel_request(channel);
    struct control_exchange *exchange = NEW(struct control_exchange);
    *exchange = (struct control_exchange){
        .control = {.admin = admin, .request = request, .channel = &exchange->relay.caller},
        .api = api_for(request->target),
        .lookup.is_done = true};
    relay_init(&exchange->relay, &admin->testbed->driver->runtime, channel, on_wake);
    exchange->deadline_ns = relay_now(&exchange->relay) + REQUEST_TIMEOUT_NS;
    relay_wake_at(&exchange->relay, exchange->deadline_ns);

    int status;
    exchange->route = route_find(exchange->api->routes, &exchange->control, &status);
    struct full_message refusal =
        exchange->route
            ? exchange->api->refuse(admin, request)
            : exchange->api->complain(status, status == 404 ? "there is no such route"
                                                            : "the route has no such method");
    if (refusal.head)
        reply(exchange, refusal);
    else if (request->length > (int64_t)BODY_LIMIT)
        reply(exchange, exchange->api->complain(413, too_large));
    else
        channel_invite_body(channel);
}

static void on_proxy_failure(const struct proxy *proxy, const char *reason)
{
    admin_note(CONTAINER_OF(proxy->proxies, struct admin, proxies),
               "%s: its upstream %s failed: %s", proxy->name, proxy->upstream, reason);
}

struct admin *admin_new(struct testbed *testbed, const struct admin_options *options,
                        struct error *error)
{
    struct driver *driver = testbed->driver;
    struct admin *admin = NEW(struct admin);
    *admin = (struct admin){.stage.accept = admin_accept, .options = *options, .testbed = testbed};
    proxies_init(&admin->proxies, driver, testbed->options.seed, options->address);
    admin->proxies.on_failure = on_proxy_failure;
    admin->listener = driver->listen(driver, &options->address,
                                     &(struct transport){.is_control = true}, &admin->stage, error);
    if (!admin->listener) {
        free(admin);
        return NULL;
    }
    health_monitor_start(&admin->health, testbed);
    history_start(&admin->history, testbed);
    return admin;
}

void admin_free(struct admin *admin)
{
    admin->is_closing = true;
    signal_notify(&admin->history.grew);
    runtime_drain(&admin->testbed->driver->runtime);
    admin->listener->close(admin->listener);
    proxies_deinit(&admin->proxies);
    runtime_drain(&admin->testbed->driver->runtime);
    health_monitor_deinit(&admin->health);
    history_deinit(&admin->history);
    dashboard_routes_deinit(&admin->routes);
    if (admin->since_reset)
        window_free(admin->since_reset);
    free(admin->rules_checked);
    free(admin);
}
