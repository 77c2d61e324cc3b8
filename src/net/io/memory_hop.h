/* A connection from Squall to one of its own HTTP listeners, with no socket. It is both ends at
 * once: a connection to its pool, and a server to its listener.
 *
 * A scenario must not be able to tell it from a socket. So unlike a simulated connection, which
 * hands a call over as it is, it gives each message the form that the codec would. Like that one,
 * it is used again after any whole response. A socket is too, unless the response overtakes an
 * upload, which is a race. */
#pragma once

#include "net/io/server.h"

/* It is idle at once. `config` has no socket and no hop. */
struct upstream_conn *memory_hop_new(struct live *live, const struct server_config *config,
                                     struct task *owner);

/* Gives each call that is waiting to its listener's stage. The loop does this once a turn, so a
 * script that asks again and again cannot keep it from its timers and sockets. */
void memory_hops_deliver(struct live *live);
