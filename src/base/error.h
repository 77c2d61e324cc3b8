/* An error to show to a person. The first one set stays, so a validator can run to its end and
 * check once. A zeroed error is no error. */
#pragma once

#include <stdbool.h>

#include "base/memory.h"

enum error_kind {
    ERROR_NONE,
    ERROR_INPUT,       /* The user's mistake: a command line, script or config. */
    ERROR_ENVIRONMENT, /* The machine's: a port is taken, descriptors ran out. */
};

struct error {
    enum error_kind kind;
    int line;        /* Of the file that the message names, or 0. */
    int system;      /* The errno behind it, where a caller needs that; or 0. */
    char field[160]; /* A path such as "resilience.retry.attempts", or empty. */
    char message[640];
};

/* Always returns false, for `return error_set(...)`. */
bool error_set(struct error *error, enum error_kind kind, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* If there is an error, says which setting it is about. Returns true if there is none. */
bool error_blame(struct error *error, const char *field);

/* The arguments for "%s%s%s": the message, after its field if it has one. */
#define ERROR_ARGS(error) (error)->field, *(error)->field ? ": " : "", (error)->message

static inline bool error_is_set(const struct error *error)
{
    return error->kind != ERROR_NONE;
}
