#include "testbed/intercept/route_counter.h"

#include <stdlib.h>

#include "core/message/route_name.h"
#include "core/relay.h"

/* A longer statement ends in a star. */
#define SHAPE_LIMIT 200

struct counted_call {
    struct relay relay;
    struct route_count *route;
    struct head *response;
    bool was_injected;
    bool has_ended;
};

static struct route_count *route_named(struct route_counter *counter, struct slice name)
{
    if (counter->count >= ROUTE_COUNT_LIMIT && !table_find(&counter->by_name, name))
        name = SLICE(OTHER_ROUTES);
    struct table_entry *entry = table_find(&counter->by_name, name);
    if (entry)
        return CONTAINER_OF(entry, struct route_count, entry);
    struct route_count *route = NEW(struct route_count);
    route->name = slice_copy(name);
    table_add(&counter->by_name, &route->entry, slice_of(route->name));
    counter->routes = array_reserve(counter->routes, counter->count + 1, &counter->capacity,
                                    sizeof(struct route_count *));
    return counter->routes[counter->count++] = route;
}

struct route_count *route_counter_find(struct route_counter *counter, const struct head *request)
{
    struct buffer name = {0};
    if (!head_is_statement(request))
        buffer_format(&name, "%.*s ", SLICE_ARGS(request->method));
    if (head_is_statement(request))
        buffer_format(&name, "%.*s%s", SLICE_ARGS(slice_first(request->target, SHAPE_LIMIT)),
                      request->target.length > SHAPE_LIMIT ? "*" : "");
    else if (request->is_grpc)
        buffer_append(&name, request->target);
    else
        route_name_append(&name, request->target);
    struct route_count *route = route_named(counter, buffer_slice(&name));
    buffer_deinit(&name);
    return route;
}

/* A 4xx is often an answer like any other, but a gRPC client raises every status except OK, and a
 * database's every error. */
static bool has_failed(const struct counted_call *call, struct call_result result)
{
    if (!result.response || result.kind == RESULT_FAILURE)
        return true;
    if (head_is_statement(channel_request(call->relay.caller)) ||
        (result.trailers && result.trailers->status))
        return result.kind != RESULT_SUCCESS;
    return result.response->is_grpc ? result.grpc != GRPC_OK : result.kind == RESULT_SERVER_ERROR;
}

static void watch(struct counted_call *call, const struct message *message)
{
    if (message_is_final_head(message))
        call->response = head_retain(message->head);
    if (!message_is_last(message))
        return;
    call->has_ended = true;
    call->route->failed += has_failed(call, message_result(message, call->response));
}

static void on_call(struct task *task)
{
    struct counted_call *call = CONTAINER_OF(task, struct counted_call, relay.task);
    struct relay *relay = &call->relay;
    relay_request(relay);
    for (struct message *message; (message = relay_peek(relay)); relay_pass(relay))
        watch(call, message);
    if (!call->was_injected && channel_request_state(relay->caller)->events[EVENT_INJECTED]) {
        call->was_injected = true;
        call->route->injected++;
    }
    if (!relay_is_over(relay))
        return;
    /* A client may leave a stream, or any body that it has no use for. */
    if (!call->has_ended)
        call->route->failed += has_failed(call, call_result_of(call->response, NULL, NULL));
    relay_deinit(relay);
    head_release(call->response);
    free(call);
}

static void counter_accept(struct stage *stage, struct channel *channel)
{
    struct route_counter *counter = CONTAINER_OF(stage, struct route_counter, stage);
    struct counted_call *call = NEW(struct counted_call);
    call->route = route_counter_find(counter, channel_request(channel));
    call->route->requests++;
    relay_init(&call->relay, counter->runtime, channel, on_call);
    relay_open(&call->relay, counter->next);
}

void route_counter_init(struct route_counter *counter, struct runtime *runtime, struct stage *next)
{
    *counter =
        (struct route_counter){.stage.accept = counter_accept, .next = next, .runtime = runtime};
}

void route_counter_deinit(struct route_counter *counter)
{
    table_clear(&counter->by_name);
    for (size_t i = 0; i < counter->count; i++) {
        free(counter->routes[i]->name);
        free(counter->routes[i]);
    }
    free(counter->routes);
}
