/* What intercepted programs called, and how far a run that they passed can be trusted. The testbed
 * must have destinations. Those that take a list add sentences to it. */
#pragma once

#include "testbed/intercept/endpoint.h"

/* Each destination with its routes, in the order first called. */
json_t *result_destinations(const struct testbed *testbed);

/* The ways in which Squall itself changed, or missed, what the program did. */
void destinations_add_doubts(const struct testbed *testbed, json_t *doubts);

/* Appends why a fault of "*" has not fired. */
void destinations_explain_idleness(const struct testbed *testbed, const struct rule *rule,
                                   struct buffer *why);

/* The faults of "*" that tested nothing, or less than they were asked to, and why. */
void destinations_add_idle_faults(const struct testbed *testbed, json_t *failures);

/* The destinations that were refused, and those that a fault which fired elsewhere could not reach.
 */
void destinations_add_warnings(const struct testbed *testbed, json_t *warnings);

/* The variable that names the endpoint as the program's own proxy, or NULL. */
const char *proxy_variable_of(const struct endpoint *endpoint);
