/* The in-process side of a socket from Squall to one of its own listeners. The bytes really cross
 * the socket; the call's context, its caller's connection and the true cause of a failure cross
 * here. Most hops need no socket; see memory_hop.h. */
#pragma once

#include "base/table.h"
#include "core/address.h"
#include "core/call_context.h"
#include "core/downstream.h"

/* Both ends of a connection, since a source port alone can be in use towards two addresses. */
struct hop_ends {
    struct address source, target;
};

struct hop {
    struct table_entry entry;
    struct table *awaited_in; /* The listener's table, until it accepts the connection. */
    struct hop_ends ends;
    size_t references;
    struct call_context *context;  /* Of the call being carried. */
    struct downstream *downstream; /* Of the same call; may be NULL. */
    struct failure failure;        /* Why the server is breaking the connection. */
};

/* Returns the dialler's reference. The table keeps one of its own. */
struct hop *hop_announce(struct table *awaited, const struct hop_ends *ends);

/* Returns the table's reference, or NULL if the connection is from outside. */
struct hop *hop_claim(struct table *awaited, const struct hop_ends *ends);

/* For a connection that will never be accepted. */
void hop_withdraw(struct hop *hop);
void hop_withdraw_all(struct table *awaited);

/* Either may be NULL. */
void hop_set_call(struct hop *hop, struct call_context *context, struct downstream *downstream);

/* Accepts NULL. */
void hop_release(struct hop *hop);
