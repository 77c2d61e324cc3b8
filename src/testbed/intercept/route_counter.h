/* A stage that counts a dependency's requests by route, as core/message/route_name.h groups them.
 * It belongs behind the meter. A zeroed one may be deinitialised. */
#pragma once

#include "base/table.h"
#include "core/call.h"

/* Any more are counted together, as OTHER_ROUTES. */
#define ROUTE_COUNT_LIMIT 200
#define OTHER_ROUTES "(other routes)"

struct route_count {
    struct table_entry entry;
    char *name; /* A method and a path. */
    uint64_t requests;
    uint64_t failed; /* With a 5xx, with no response, or cut off. */
    uint64_t injected;
};

struct route_counter {
    struct stage stage;
    struct stage *next;
    struct runtime *runtime;
    struct table by_name;
    struct route_count **routes; /* In the order first called. */
    size_t count;
    size_t capacity;
};

void route_counter_init(struct route_counter *counter, struct runtime *runtime, struct stage *next);
/* No call may be left in it. */
void route_counter_deinit(struct route_counter *counter);

/* The request's route, which is added if it is new. A zeroed counter serves for this. */
struct route_count *route_counter_find(struct route_counter *counter, const struct head *request);
