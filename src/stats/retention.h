/* How much history a server keeps, so that its memory stops growing. A scenario or a drill has an
 * end and a verdict, and keeps more. docs/reference/limits.md states these figures. */
#pragma once

#include <string.h>

#include "base/memory.h"

/* For each dependency. */
#define SERVER_ENDED_FAULTS 200
#define SERVER_LOGGED_REQUESTS 20000
#define SERVER_KEYS 32768            /* At least so many, and at most twice as many. */
#define SERVER_RECENT_ENTRIES 2048   /* At least half as many. */
#define SERVER_PACKED_TALLY_SIZE 512 /* In bytes, for each stretch of time. */

/* For all of them together. */
#define SERVER_TRANSITIONS ((size_t)1000) /* At least so many, and at most twice as many. */
#define SERVER_MARKS 1000

/* Gives a block its final size, and has the kernel back all of it. A slow history would otherwise
 * creep up to that size for hours, and nobody could tell it from a leak. */
static inline void *retention_claim(void *block, size_t used, size_t size)
{
    char *whole = xrealloc(block, size);
    explicit_bzero(whole + used, size - used);
    return whole;
}
