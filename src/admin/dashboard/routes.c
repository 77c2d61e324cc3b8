#include "admin/dashboard/routes.h"

#include <stdlib.h>

#include "testbed/intercept/endpoint.h"
#include "json/json_value.h"

#define SHOWN_LIMIT 10
#define NAME_LIMIT 200

struct counted_dependency {
    struct route_counter counter;
    struct vitals *vitals;
    int64_t since_ns;
};

static void on_request(void *context, const struct head *request, bool has_failed, bool was_hit)
{
    struct route_count *route = route_counter_find(context, request);
    route->requests++;
    route->failed += has_failed;
    route->injected += was_hit;
}

static struct counted_dependency *start_counting(struct dashboard_routes *routes,
                                                 struct dependency *dependency)
{
    size_t index = dependency->meter.config.index;
    while (routes->count <= index) {
        routes->counted = array_reserve(routes->counted, routes->count + 1, &routes->capacity,
                                        sizeof(struct counted_dependency *));
        routes->counted[routes->count++] = NULL;
    }
    if (!routes->counted[index]) {
        struct counted_dependency *counted = routes->counted[index] =
            NEW(struct counted_dependency);
        counted->since_ns = dependency->driver->runtime.now_ns;
        counted->vitals = &dependency->meter.vitals;
        counted->vitals->on_request = on_request;
        counted->vitals->context = &counted->counter;
    }
    return routes->counted[index];
}

static int compare_routes(const void *left, const void *right)
{
    const struct route_count *a = *(struct route_count *const *)left,
                             *b = *(struct route_count *const *)right;
    if (a->failed != b->failed)
        return a->failed > b->failed ? -1 : 1;
    if (a->requests != b->requests)
        return a->requests > b->requests ? -1 : 1;
    return strcmp(a->name, b->name);
}

static json_t *routes_json(const struct route_counter *counter, int64_t since_ns)
{
    const struct route_count *sorted[ROUTE_COUNT_LIMIT + 1];
    INVARIANT(counter->count <= COUNT_OF(sorted));
    for (size_t i = 0; i < counter->count; i++)
        sorted[i] = counter->routes[i];
    qsort(sorted, counter->count, sizeof(struct route_count *), compare_routes);
    json_t *busiest = json_array();
    for (size_t i = 0; i < LESSER(counter->count, SHOWN_LIMIT); i++)
        json_array_append_new(
            busiest,
            json_pack("{so sI sI sI}", "name",
                      result_text(slice_first(slice_of(sorted[i]->name), NAME_LIMIT)), "calls",
                      (json_int_t)sorted[i]->requests, "failed", (json_int_t)sorted[i]->failed,
                      "injected", (json_int_t)sorted[i]->injected));
    return json_pack("{so sI so}", "since_ms", result_time(since_ns), "count",
                     (json_int_t)counter->count, "busiest", busiest);
}

json_t *dashboard_routes_of(struct dashboard_routes *routes, struct dependency *dependency)
{
    if (dependency->origin)
        return routes_json(&CONTAINER_OF(dependency->origin, struct carrier, origin)->routes, 0);
    const struct counted_dependency *counted = start_counting(routes, dependency);
    return routes_json(&counted->counter, counted->since_ns);
}

void dashboard_routes_deinit(struct dashboard_routes *routes)
{
    for (size_t i = 0; i < routes->count; i++) {
        if (!routes->counted[i])
            continue;
        routes->counted[i]->vitals->on_request = NULL;
        route_counter_deinit(&routes->counted[i]->counter);
        free(routes->counted[i]);
    }
    free(routes->counted);
}
