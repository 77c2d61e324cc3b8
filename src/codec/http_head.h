/* The text of an HTTP/1 head, turned into a protocol-neutral one. It refuses what is malformed,
 * and what two servers could read differently. */
#pragma once

#include "core/message/head.h"

enum http_body { HTTP_BODY_NONE, HTTP_BODY_SIZED, HTTP_BODY_CHUNKED, HTTP_BODY_UNTIL_CLOSE };

/* What the head says about the connection, which the neutral head leaves out. */
struct http_framing {
    enum http_body body;
    bool is_http_1_0;
    bool keeps_alive;
    int64_t idle_limit_ns; /* From Keep-Alive's timeout; 0 if there is none. */
};

/* `text` runs from the first line to the blank one. `request` is the request being answered, or
 * NULL if this is one. On failure it returns NULL, and `problem` is a static text. */
struct head *http_parse_head(struct slice text, const struct head *request,
                             struct http_framing *framing, const char **problem);

/* The problem with the first line of `text`, which may stop short after that; or NULL. */
const char *http_check_first_line(struct slice text, const struct head *request);

/* Whether a field is about one connection or its framing, and so is never in a head. */
bool http_is_hop_by_hop(struct slice name);

/* Fields alone, each ending in CRLF. NULL if they are not sound. */
struct head *http_parse_trailers(struct slice text);
