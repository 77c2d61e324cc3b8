/* Squall's DNS server, over UDP and TCP on one port. A query for a known name is put to that name's
 * faults, which is how DNS faults become real replies. Other names are refused, or forwarded. */
#pragma once

#include "net/dns/dns_exchange.h"
#include "net/io/loop.h"

#define DNS_OWN_DOMAIN "squall.test"

struct dns_server *dns_server_new(struct live *live, const struct address *address,
                                  struct error *error);
void dns_server_free(struct dns_server *server);

struct address dns_server_address(const struct dns_server *server);

/* Takes over a query that came to another port. */
void dns_server_take(struct dns_server *server, struct dns_exchange *exchange, struct slice packet);

/* Whether it would refuse a name that is a published one with more labels after it. */
bool dns_server_refuses_searched(const struct dns_server *server, const char *text);

/* Has other names relayed to `target`, except those under squall.test. Call it at most once. It
 * fails if `target` is this server. */
bool dns_server_forward(struct dns_server *server, const struct address *target,
                        struct error *error);

/* Queries for the name `text` reach `lookup_faults`. The first to publish a name keeps it. */
void dns_server_publish(struct dns_server *server, const char *text, const struct address *address,
                        struct stage *lookup_faults);

/* Forgets every name, and cancels the queries that faults are holding. */
void dns_server_clear(struct dns_server *server);
