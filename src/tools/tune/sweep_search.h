/* Finds a sweep's best setting with as few runs as give the same answer as all of them would.
 *
 * A setting stops at its first failure. If the sweep defers scenarios, the others are a *screen*
 * that gives a lower bound on each mean, and only the settings whose bounds could put them at the
 * top go on to the rest. If no setting holds, all are finished, since any may be the nearest. */
#pragma once

#include "tools/tune/sweep.h"

/* Adds the settings' entries to `result`, and confirms the best of them. If a scenario has a
 * mistake, returns a description of it. */
json_t *sweep_search(struct sweep *sweep, json_t *result);
