/* The `fallback` table of a dependency's `resilience`. */
#pragma once

#include "engine/engine.h"
#include "plan/setting.h"

/* Sets `config->fallback`. The queue follows the retries' backoff and the keys' scope, so those
 * must have been read. */
void read_fallback(struct setting table, struct engine_config *config);

/* The path in "sqlite:PATH", or NULL for "memory" and by default. */
const char *read_store(struct setting store, const char *choices);
