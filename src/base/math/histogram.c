#include "base/math/histogram.h"

#include <math.h>
#include <stdlib.h>

#include "base/math/varint.h"
#include "base/memory.h"

#define PRECISION_BITS 7
#define FIRST_BITS 2

/* How many of a sample's low bits its bucket ignores. */
static unsigned shift_of(int64_t sample)
{
    return 63 - (unsigned)__builtin_clzll((uint64_t)sample | 1U << PRECISION_BITS) - PRECISION_BITS;
}

static uint32_t index_of(int64_t sample)
{
    return (shift_of(sample) << PRECISION_BITS) + (uint32_t)(sample >> shift_of(sample));
}

/* The least sample of the bucket after that of `sample`. */
static int64_t next_bucket(int64_t sample)
{
    return ((sample >> shift_of(sample)) + 1) << shift_of(sample);
}

static size_t slots_of(const struct histogram *histogram)
{
    return histogram->bits ? (size_t)1 << histogram->bits : 0;
}

size_t histogram_slots(const struct histogram *histogram)
{
    INVARIANT(histogram->bits || !histogram->used);
    return slots_of(histogram);
}

/* The bucket of that sample, or the empty slot where it belongs. Multiplying by the golden ratio
 * spreads a run of neighbouring indexes evenly, so they hardly ever collide. */
static inline struct histogram_bucket *slot_for(const struct histogram *histogram, int64_t sample)
{
    size_t mask = ((size_t)1 << histogram->bits) - 1;
    size_t slot = index_of(sample) * UINT32_C(0x9e3779b9) >> (32 - histogram->bits);
    /* One branch, which is rarely taken: whether a slot is empty cannot be predicted. */
    while ((histogram->buckets[slot].count != 0) &
           ((histogram->buckets[slot].largest ^ sample) >> shift_of(sample) != 0))
        slot = (slot + 1) & mask;
    return &histogram->buckets[slot];
}

static struct histogram_bucket take_bucket(const uint8_t **at)
{
    uint64_t count = varint_take(at);
    return (struct histogram_bucket){count, (int64_t)varint_take(at)};
}

void histogram_pack(struct histogram *histogram)
{
    if (!histogram->bits)
        return;
    uint8_t *packed = xmalloc((size_t)histogram->used * 2 * VARINT_LONGEST), *end = packed;
    for (size_t i = 0; i < slots_of(histogram); i++)
        if (histogram->buckets[i].count)
            end = varint_put(varint_put(end, histogram->buckets[i].count),
                             (uint64_t)histogram->buckets[i].largest);
    free(histogram->buckets);
    histogram->packed = xrealloc(packed, GREATER((size_t)(end - packed), 1));
    histogram->bits = 0;
}

/* Makes it a table with room for that many buckets. */
static void grow(struct histogram *histogram, size_t wanted)
{
    struct histogram old = *histogram;
    histogram->bits = FIRST_BITS;
    while (slots_of(histogram) / 2 < wanted)
        histogram->bits += histogram->bits < 8 ? 2 : 1;
    histogram->buckets = xcalloc(slots_of(histogram), sizeof(*histogram->buckets));
    for (size_t i = 0; i < slots_of(&old); i++)
        if (old.buckets[i].count)
            *slot_for(histogram, old.buckets[i].largest) = old.buckets[i];
    const uint8_t *at = old.packed;
    for (size_t i = 0; !old.bits && i < old.used; i++) {
        struct histogram_bucket bucket = take_bucket(&at);
        *slot_for(histogram, bucket.largest) = bucket;
    }
    free(old.buckets);
}

static inline void add_bucket(struct histogram *histogram, struct histogram_bucket added)
{
    if (histogram->used >= slots_of(histogram) / 2)
        grow(histogram, histogram->used + 1);
    struct histogram_bucket *bucket = slot_for(histogram, added.largest);
    histogram->used += !bucket->count;
    histogram->samples += added.count;
    bucket->count += added.count;
    bucket->largest = GREATER(bucket->largest, added.largest);
}

void histogram_add(struct histogram *histogram, int64_t value)
{
    add_bucket(histogram, (struct histogram_bucket){1, GREATER(value, 0)});
}

void histogram_add_many(struct histogram *histogram, int64_t value, uint64_t count)
{
    add_bucket(histogram, (struct histogram_bucket){count, GREATER(value, 0)});
}

void histogram_merge(struct histogram *into, const struct histogram *from)
{
    /* Slots are in the order of their hashes, which would pile up in a table that is too small. */
    if (slots_of(into) / 2 < from->used)
        grow(into, GREATER(into->used, from->used));
    for (size_t i = 0; i < slots_of(from); i++)
        if (from->buckets[i].count)
            add_bucket(into, from->buckets[i]);
    const uint8_t *at = from->packed;
    for (size_t i = 0; !from->bits && i < from->used; i++)
        add_bucket(into, take_bucket(&at));
}

int64_t histogram_percentile(const struct histogram *histogram, double percentile)
{
    INVARIANT(histogram->samples > 0);
    /* The allowance keeps 99.9% of 1,000 from rounding up to the 1,000th. */
    double rank = ceil(percentile * (double)histogram->samples / 100 - 1e-7);
    uint64_t wanted = (uint64_t)fmin(fmax(rank, 1), (double)histogram->samples);
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < histogram_slots(histogram); i++)
        if (histogram->buckets[i].count)
            least = LESSER(least, histogram->buckets[i].largest);
    uint64_t seen = 0;
    for (int64_t sample = least;; sample = next_bucket(sample)) {
        const struct histogram_bucket *bucket = slot_for(histogram, sample);
        if ((seen += bucket->count) >= wanted)
            return bucket->largest;
    }
}

uint64_t histogram_count_up_to(const struct histogram *histogram, int64_t value)
{
    uint64_t count = 0;
    for (size_t i = 0; i < histogram_slots(histogram); i++)
        if (index_of(histogram->buckets[i].largest) <= index_of(value))
            count += histogram->buckets[i].count;
    return count;
}

void histogram_deinit(struct histogram *histogram)
{
    free(histogram->buckets);
    *histogram = (struct histogram){0};
}
