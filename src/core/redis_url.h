/* Where a Redis server is, and keeping its password out of all that Squall shows. */
#pragma once

#include "base/buffer.h"
#include "core/address.h"

#define REDIS_PASSWORD_VARIABLE "SQUALL_REDIS_PASSWORD"

struct redis_url {
    char host[256];
    uint16_t port;
    bool has_tls;
    int64_t database;
    char user[256];
    char password[1024];
    char text[320]; /* With neither of those two. */
};

/* Whether it is meant for one, however badly. */
bool redis_url_is_meant(struct slice text);

/* redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], or rediss:// for TLS. An error never quotes it.
 */
bool redis_url_parse(struct slice text, struct redis_url *url, struct error *error);

/* Appends `text` with *** in place of the credentials and the query of each such URL in it. */
void redis_append_masked(struct buffer *out, struct slice text);
