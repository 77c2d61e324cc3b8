/* Which keys have been seen, as 64-bit hashes. It forgets the older half when full, so
 * it always knows at least the last `memory` of them. With all else zeroed, a set is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KEY_SET_MEMORY 500000 /* In a scenario. */

struct key_generation {
    uint64_t *slots; /* Open addressing; 0 is free. */
    size_t capacity;
    size_t count;
};

struct key_set {
    size_t memory;
    bool has_forgotten;
    struct key_generation newer;
    struct key_generation older;
};

/* Returns true if the key was there already. */
bool key_set_add(struct key_set *set, uint64_t key);

/* Frees its memory, and leaves it empty and usable. */
void key_set_deinit(struct key_set *set);
