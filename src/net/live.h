/* The driver of real sockets and real time: one libuv loop, with no locks. */
#pragma once

#include "core/driver.h"

/* `dns_address` is where Squall's DNS server listens, or NULL for a free port on loopback. */
struct driver *live_driver_new(const struct address *dns_address, struct error *error);

/* The driver's `dial`, but with a socket even for a hop that needs none. */
struct upstream_conn *live_dial_socket(struct driver *driver, const struct address *address,
                                       const struct transport *transport,
                                       struct call_context *context, struct task *owner);

/* Fills any closed standard descriptor, ignores SIGPIPE and SIGXFSZ, and raises the limit on
 * descriptors as far as allowed. Call it once. */
void live_prepare_process(void);

struct address live_dns_address(const struct driver *driver);

/* Has the DNS server relay other names to `target`. Fails if that is the server itself. */
bool live_forward_dns(struct driver *driver, const struct address *target, struct error *error);

/* Uses the CA in `folder`, and first makes one there if need be. Call it before any TLS is served.
 */
bool live_keep_authority(struct driver *driver, const char *folder, struct error *error);

/* The cores that this process may run on. */
unsigned live_core_count(void);

/* A host's address, IPv4 if it has one. It blocks, so it is for before the loop runs. */
bool live_resolve_now(const char *host, struct address *address);
