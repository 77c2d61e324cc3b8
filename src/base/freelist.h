/* Memory for the small things that each request makes and drops. A thread keeps those that it has
 * dropped, up to a bound, and hands them out again at a tenth of what malloc and free cost. Under
 * AddressSanitizer it keeps none, so that a use after free still shows. */
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

#define FREELIST_STEP 8
#define FREELIST_SIZES 64
#ifdef __SANITIZE_ADDRESS__
#define FREELIST_LIMIT 0
#else
#define FREELIST_LIMIT 1024
#endif

/* An uninitialised `type`; and the way to give it back. */
#define FREELIST_TAKE(type) ((type *)freelist_take(sizeof(type)))
#define FREELIST_GIVE(pointer) freelist_give((pointer), sizeof(*(pointer)))

struct freelists {
    void *first; /* Each holds a pointer to the next. */
    int32_t count;
};

extern _Thread_local struct freelists thread_freelists[FREELIST_SIZES];

/* For things whose sizes vary: a size to take and give them with, so that they share few lists.
 * With the word that malloc adds, it is a multiple of 64. */
static inline size_t freelist_round(size_t size)
{
    return ((size + sizeof(size_t) + 63) & ~(size_t)63) - sizeof(size_t);
}

static inline void *freelist_take(size_t size)
{
    size_t step = (size - 1) / FREELIST_STEP;
    if (step >= FREELIST_SIZES || !FREELIST_LIMIT)
        return xmalloc(size);
    struct freelists *freelists = &thread_freelists[step];
    void *block = freelists->first;
    if (!block)
        return xmalloc((step + 1) * FREELIST_STEP);
    memcpy(&freelists->first, block, sizeof(void *));
    freelists->count--;
    return block;
}

/* `size` must be the one that it was taken with. */
static inline void freelist_give(void *block, size_t size)
{
    size_t step = (size - 1) / FREELIST_STEP;
    if (step >= FREELIST_SIZES || thread_freelists[step].count >= FREELIST_LIMIT) {
        free(block);
        return;
    }
    struct freelists *freelists = &thread_freelists[step];
    memcpy(block, &freelists->first, sizeof(void *));
    freelists->first = block;
    freelists->count++;
}

/* Frees all that this thread has kept. It must, before it ends. */
void freelists_free(void);
