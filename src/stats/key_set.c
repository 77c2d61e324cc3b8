#include "stats/key_set.h"

#include <stdlib.h>

#include "base/memory.h"

/* The slot that holds `hash`, or the free one where it would go. */
static uint64_t *slot_of(const struct key_generation *keys, uint64_t hash)
{
    size_t at = (hash >> 1) & (keys->capacity - 1);
    while (keys->slots[at] && keys->slots[at] != hash)
        at = (at + 1) & (keys->capacity - 1);
    return &keys->slots[at];
}

static bool holds(const struct key_generation *keys, uint64_t hash)
{
    return keys->count && *slot_of(keys, hash);
}

static void grow(struct key_generation *keys)
{
    struct key_generation old = *keys;
    keys->capacity = GREATER(old.capacity * 2, 64);
    keys->slots = xcalloc(keys->capacity, sizeof(*keys->slots));
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i])
            *slot_of(keys, old.slots[i]) = old.slots[i];
    free(old.slots);
}

bool key_set_add(struct key_set *set, uint64_t key)
{
    uint64_t hash = key | 1;
    if (holds(&set->newer, hash) || holds(&set->older, hash))
        return true;
    if (set->newer.count == set->memory) {
        set->has_forgotten |= set->older.count > 0;
        free(set->older.slots);
        set->older = set->newer;
        set->newer = (struct key_generation){0};
    }
    if (set->newer.count * 2 >= set->newer.capacity)
        grow(&set->newer);
    *slot_of(&set->newer, hash) = hash;
    set->newer.count++;
    return false;
}

void key_set_deinit(struct key_set *set)
{
    free(set->newer.slots);
    free(set->older.slots);
    *set = (struct key_set){.memory = set->memory};
}
