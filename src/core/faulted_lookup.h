/* A lookup that has `lookup_faults`. Their verdict is all that Squall's DNS server would reply, so
 * both drivers ask them directly, and no resolver's own timeouts or cache can change the outcome.
 * A lookup with no answer fails after LOOKUP_TIMEOUT_NS. */
#pragma once

#include "core/driver.h"

/* They keep the contracts of a driver's `look_up` and `cancel_lookup`. */
void faulted_lookup_start(struct driver *driver, struct lookup *lookup);
void faulted_lookup_cancel(struct driver *driver, struct lookup *lookup);
