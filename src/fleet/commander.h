/* Gives one order to a fleet, and waits for the answers. */
#pragma once

#include <jansson.h>

#include "core/driver.h"
#include "core/redis_url.h"

struct order {
    const char *verb;       /* "status", "inject", "heal" or "stop". */
    const char *dependency; /* Only members that have it are picked. May be NULL. */
    const char *spec;       /* May be NULL. */
    json_t *select;         /* The labels that a member must have. */
};

/* Runs the driver. Returns NULL after an error, which it is if no member is picked. Else:
 *
 *   "verb"          the order's
 *   "members"       each with "name", "labels", "acknowledged", and its answer or its "error"
 *   "skipped"       how many members were malformed
 *   "dependencies"  for a status, the figures of them all
 *   "warnings"      about data that was skipped, or an error once the order may have been out
 */
json_t *fleet_order(struct driver *driver, const struct redis_url *url, const struct order *order,
                    struct error *error);
