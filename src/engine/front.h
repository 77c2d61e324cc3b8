/* The engine's outermost stage. It starts the total timeout, turns a failure into the engine's own
 * error answer, and marks every answer with Squall-Outcome and Squall-Attempts. */
#pragma once

#include "core/call.h"
#include "engine/guard.h"

/* `guard` may be NULL. It gives the Retry-After of a rejection. */
struct stage *front_stage_new(struct runtime *runtime, int64_t total_ns, const struct guard *guard,
                              struct stage *next);
