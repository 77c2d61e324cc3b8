/* What to run, and how. */
#pragma once

#include "script/script_cache.h"
#include "testbed/testbed.h"

/* Of a scenario file or a module. */
#define SOURCE_LIMIT (4 * MIB)

/* Everything in it is borrowed for as long as the script lives. */
struct script_options {
    const char *path;
    struct slice source;
    json_t *params; /* Values for `param`, by name. May be NULL. */
    struct testbed_options testbed;
    bool is_simulation;  /* What `simulated()` says. A rehearsal for a live run is not one. */
    bool has_operator;   /* `pause` waits for one. */
    bool skips_loads;    /* Their attempts are not watched; see `script_needs_what_was_skipped`. */
    bool skips_history;  /* The same, for all but the newest requests that `last` could ask for. */
    bool allows_for_lag; /* Its own rules do, so it may compute with times that lag has changed. */
    bool stops_at_failure; /* The first expectation that fails ends the scenario. */
    int64_t time_limit_ns;
    void (*on_print)(void *context, struct slice line); /* NULL drops what the script prints. */
    void *context;
    struct script_cache *cache; /* May be NULL. */
    /* If not 0, the number from 1 of the scenario that will run. The others are only counted, and
     * the outline lacks them and its "inputs". */
    size_t only_scenario;
};
