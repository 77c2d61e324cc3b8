/* DNS over UDP. A reply leaves from the address that was asked, even on a wildcard. */
#pragma once

#include "net/dns/dns_exchange.h"
#include "net/io/loop.h"

/* NULL, with errno set, if the address cannot be had. */
struct dns_udp *dns_udp_new(struct live *live, const struct address *address,
                            struct dns_handler *handler);

/* Exchanges that are under way go on, and their replies are dropped. */
void dns_udp_free(struct dns_udp *udp);
