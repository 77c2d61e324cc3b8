/* A listening socket that can refuse or stall connections as a broken host would.
 */
#pragma once

#include "net/io/hop.h"
#include "net/io/socket.h"

struct listener *live_listen(struct driver *driver, const struct address *address,
                             const struct transport *transport, struct stage *stage,
                             struct error *error);

/* Serves a connection that came another way, in the listener's protocol but without its TLS.
 * `unread` has been read from it already. */
void listener_adopt(struct listener *listener, struct socket *socket, struct slice unread);

/* Gives each connection that it accepts to `take`, and serves none itself. */
void listener_divert(struct listener *listener, void (*take)(void *context, struct socket *socket),
                     void *context);

/* For a server that `take` starts, so that the listener counts, disconnects and closes it. */
struct list *listener_servers(struct listener *listener);

/* What it was made with. */
struct stage *listener_stage(const struct listener *listener);
const struct transport *listener_transport(const struct listener *listener);

/* Which of Squall's own listeners a dial of `target` would reach, or NULL. */
struct listener *listener_at(const struct live *live, const struct address *target);

static inline bool listener_is_own(const struct live *live, const struct address *target)
{
    return listener_at(live, target) != NULL;
}

/* A hop to the listener at `target` that has no socket. NULL if a fault needs the kernel or a TLS
 * handshake to turn it away, or if that listener's connections are raw. */
struct upstream_conn *listener_dial_in_memory(struct live *live, const struct address *target,
                                              struct task *owner);

/* If `target` is one of Squall's own listeners, tells it to expect `socket`, which has just dialled
 * it for `context`. Otherwise, or with no context, returns NULL. */
struct hop *listener_expect(const struct socket *socket, const struct address *target,
                            struct call_context *context);

/* Ends that as the socket closes, so that whoever next has its port is not taken for Squall. Takes
 * over `hop`, which may be NULL. */
void listener_stop_expecting(struct hop *hop, bool was_used);
