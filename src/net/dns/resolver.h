/* Looks up real names through c-ares, which never blocks the loop. It follows the system's
 * settings, keeps no cache, and gives a server LOOKUP_TIMEOUT_NS for each try. */
#pragma once

#include "net/io/loop.h"

struct resolver *resolver_new(struct live *live);
void resolver_free(struct resolver *resolver);

void live_look_up(struct driver *driver, struct lookup *lookup);
/* The same, but of `server` in place of the system's, unless it has no port. */
void live_look_up_at(struct live *live, struct lookup *lookup, const struct address *server);
void live_cancel_lookup(struct driver *driver, struct lookup *lookup);
