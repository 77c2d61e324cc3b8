/* One setting of a sweep on one seed. Any thread may call these. */
#pragma once

#include "tools/tune/sweep.h"

/* How much of a seed is run. */
enum sweep_depth {
    SWEEP_SCREEN,        /* The scenarios that are not deferred, until one fails. */
    SWEEP_UNTIL_FAILURE, /* Every scenario, until one fails. */
    SWEEP_IN_FULL,       /* Every scenario, to its end. */
};

/* Fills in `runs`, a list with an item for each of the sweep's scenarios, where it is empty or has
 * null. `seed` counts from 0. A run has a "name", "verdict", "passed" and "records"; one that did
 * not pass has its first "failure" and its "miss", and may have an "error". */
void sweep_seed_run(const struct sweep *sweep, const json_t *params, uint64_t seed,
                    enum sweep_depth depth, json_t *runs);

/* The first "failure" of a run that is not optional, or NULL if the seed passed. It is borrowed. */
json_t *sweep_seed_failure(const json_t *runs);

/* The "error" of a scenario that has a mistake, or NULL. It is borrowed. A top level that fails is
 * no mistake: it only rules its setting out. */
json_t *sweep_seed_mistake(const json_t *runs);

bool sweep_seed_is_interrupted(const json_t *runs);
