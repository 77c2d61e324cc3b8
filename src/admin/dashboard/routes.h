/* Each dependency's requests by route. A destination counts its own from the start. Naming a route
 * costs time on every request, so those of the other dependencies are counted only once a dashboard
 * has been opened. A zeroed one counts nothing. */
#pragma once

#include "testbed/intercept/route_counter.h"
#include "testbed/testbed.h"

struct dashboard_routes {
    struct counted_dependency **counted; /* By dependency; NULL for a destination. */
    size_t count;
    size_t capacity;
};

/* {since_ms, count, busiest}: the last lists a few, those that failed most first. The first call
 * for a dependency starts the counting. */
json_t *dashboard_routes_of(struct dashboard_routes *routes, struct dependency *dependency);

/* Before the testbed is freed. */
void dashboard_routes_deinit(struct dashboard_routes *routes);
