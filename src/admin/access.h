/* Who may use the control port. Each returns the response to a request that may not go on, or an
 * absent one. */
#pragma once

#include "admin/admin.h"

/* Keeps out web pages of other origins. */
struct full_message refuse_other_origins(const struct admin *admin, const struct head *request);

/* The same, and whoever lacks the token. */
struct full_message refuse_unknown_caller(const struct admin *admin, const struct head *request);

/* A link cannot carry the token, so the one to a drill's report carries this. It opens nothing
 * else, and only whoever may use /v1 is told it. */
struct report_key {
    char text[33];
};
struct report_key report_key(const struct admin *admin);

/* Keeps out whoever has neither that key nor the right to use /v1. */
struct full_message refuse_unknown_reader(const struct admin *admin, const struct head *request,
                                          struct slice key);
