#include "stats/packed_tallies.h"

#include <stdlib.h>

#include "base/math/varint.h"
#include "stats/retention.h"

/* A tally's precision is the number of bits that its latencies keep after their first. */
#define FINEST_ROUNDING 6
#define UNROUNDED (FINEST_ROUNDING + 1)
#define GRADE_LIMIT (64 << FINEST_ROUNDING)

/* A list that has not reached this size may belong to a destination that was called once. */
#define IN_REAL_USE (16 * KIB)

#define HISTOGRAM_COUNT (3 * OUTCOME_COUNT + 1)
#define FIXED_NUMBERS (8 + OUTCOME_COUNT + EVENT_COUNT + GRPC_CODE_LIMIT + HISTOGRAM_COUNT)

#define HISTOGRAM_AT(tally, index)                                                                 \
    ((index) < OUTCOME_COUNT       ? &(tally)->latency[index]                                      \
     : (index) < 2 * OUTCOME_COUNT ? &(tally)->unlagged[(index) % OUTCOME_COUNT]                   \
     : (index) < 3 * OUTCOME_COUNT ? &(tally)->unhindered[(index) % OUTCOME_COUNT]                 \
                                   : &(tally)->lifetime)

/* Values that round to the same one have the same grade, and grades have no gaps. */
static size_t grade_of(int64_t sample, unsigned precision)
{
    uint64_t value = (uint64_t)sample;
    unsigned shift = 63 - (unsigned)__builtin_clzll(value | 1U << precision) - precision;
    return ((size_t)shift << precision) + (value >> shift);
}

static int64_t top_of(size_t grade, unsigned precision)
{
    size_t shift = GREATER(grade >> precision, 1) - 1;
    return (int64_t)(((uint64_t)(grade - (shift << precision) + 1) << shift) - 1);
}

static uint8_t *put_unrounded(uint8_t *at, const struct histogram *histogram)
{
    for (size_t i = 0, slots = histogram_slots(histogram); i < slots; i++)
        if (histogram->buckets[i].count)
            at = varint_put(varint_put(at, histogram->buckets[i].count),
                            (uint64_t)histogram->buckets[i].largest);
    return at;
}

/* The largest sample, and then each grade's count. A 0 is followed by how many grades are empty. */
static uint8_t *put_rounded(uint8_t *at, const struct histogram *histogram, unsigned precision)
{
    size_t slots = histogram_slots(histogram);
    int64_t largest = 0;
    for (size_t i = 0; i < slots; i++)
        largest = GREATER(largest, histogram->buckets[i].largest);
    size_t last = grade_of(largest, precision), next = 0;
    uint64_t counts[GRADE_LIMIT];
    memset(counts, 0, (last + 1) * sizeof(*counts));
    for (size_t i = 0; i < slots; i++)
        counts[grade_of(histogram->buckets[i].largest, precision)] += histogram->buckets[i].count;
    at = varint_put(at, (uint64_t)largest);
    for (size_t grade = 0; grade <= last; grade++) {
        if (!counts[grade])
            continue;
        if (grade > next)
            at = varint_put(varint_put(at, 0), grade - next);
        at = varint_put(at, counts[grade]);
        next = grade + 1;
    }
    return at;
}

static uint8_t *put_histograms(uint8_t *at, const struct tally *tally, unsigned precision)
{
    at = varint_put(at, precision);
    for (size_t i = 0; i < HISTOGRAM_COUNT; i++) {
        const struct histogram *histogram = HISTOGRAM_AT(tally, i);
        at = varint_put(at, histogram->samples);
        if (histogram->samples)
            at = precision == UNROUNDED ? put_unrounded(at, histogram)
                                        : put_rounded(at, histogram, precision);
    }
    return at;
}

static void take_histogram(const uint8_t **at, unsigned precision, struct histogram *sum)
{
    uint64_t left = varint_take(at);
    int64_t largest = left && precision != UNROUNDED ? (int64_t)varint_take(at) : 0;
    for (size_t grade = 0; left;) {
        uint64_t count = varint_take(at);
        if (precision == UNROUNDED) {
            histogram_add_many(sum, (int64_t)varint_take(at), count);
        } else if (count) {
            histogram_add_many(sum, LESSER(top_of(grade, precision), largest), count);
            grade++;
        } else {
            grade += varint_take(at);
        }
        left -= count;
    }
}

static uint8_t *put_each(uint8_t *at, const uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        at = varint_put(at, numbers[i]);
    return at;
}

static void take_each(const uint8_t **at, uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        numbers[i] = varint_take(at);
}

static uint8_t *put_counts(uint8_t *at, const struct tally *tally)
{
    memcpy(at, &tally->total_latency_ns, sizeof(double));
    at = varint_put(at + sizeof(double), tally->started);
    at = put_each(at, tally->outcomes, OUTCOME_COUNT);
    at = put_each(at, tally->events, EVENT_COUNT);
    at = put_each(at, tally->bytes, COUNT_OF(tally->bytes));
    size_t code_count = tally->grpc_codes ? GRPC_CODE_LIMIT : 0;
    at = put_each(varint_put(at, code_count), tally->grpc_codes, code_count);
    at = varint_put(at, tally->status_count);
    for (size_t i = 0; i < tally->status_count; i++)
        at = varint_put(varint_put(at, (uint64_t)tally->statuses[i].status),
                        tally->statuses[i].count);
    return at;
}

static void take_counts(const uint8_t **at, struct tally *sum)
{
    struct tally counts = {0};
    uint64_t codes[GRPC_CODE_LIMIT];
    memcpy(&counts.total_latency_ns, *at, sizeof(double));
    *at += sizeof(double);
    counts.started = varint_take(at);
    take_each(at, counts.outcomes, OUTCOME_COUNT);
    take_each(at, counts.events, EVENT_COUNT);
    take_each(at, counts.bytes, COUNT_OF(counts.bytes));
    size_t code_count = varint_take(at);
    take_each(at, codes, code_count);
    counts.grpc_codes = code_count ? codes : NULL;
    counts.status_count = varint_take(at);
    counts.statuses = xcalloc(counts.status_count, sizeof(*counts.statuses));
    for (size_t i = 0; i < counts.status_count; i++) {
        counts.statuses[i].status = (int)varint_take(at);
        counts.statuses[i].count = varint_take(at);
    }
    tally_merge(sum, &counts);
    free(counts.statuses);
}

/* Appends the tally to `out`, with at most that precision. */
static void pack(const struct tally *tally, unsigned precision, size_t size_limit,
                 struct buffer *out)
{
    size_t numbers = FIXED_NUMBERS + 2 * tally->status_count;
    for (size_t i = 0; i < HISTOGRAM_COUNT; i++)
        numbers += 1 + 3 * (size_t)HISTOGRAM_AT(tally, i)->used;
    uint8_t *start = xmalloc(numbers * VARINT_LONGEST), *counted = put_counts(start, tally), *end;
    do
        end = put_histograms(counted, tally, precision);
    while (size_limit && (size_t)(end - start) > size_limit && precision-- > 0);
    buffer_append(out, (struct slice){(char *)start, (size_t)(end - start)});
    free(start);
}

static size_t start_of(const struct packed_tallies *list, size_t index)
{
    return index ? list->ends[index - 1] : 0;
}

static struct slice bytes_of(const struct packed_tallies *list, size_t first, size_t end)
{
    return slice_skip(slice_first(buffer_slice(&list->bytes), start_of(list, end)),
                      start_of(list, first));
}

/* Adds every tally in `bytes` to `sum`, and returns the lowest precision among them. */
static unsigned unpack(struct slice bytes, struct tally *sum)
{
    unsigned lowest = UNROUNDED;
    for (const uint8_t *at = (const uint8_t *)bytes.data, *end = at + bytes.length; at < end;) {
        take_counts(&at, sum);
        unsigned precision = (unsigned)varint_take(&at);
        for (size_t i = 0; i < HISTOGRAM_COUNT; i++)
            take_histogram(&at, precision, HISTOGRAM_AT(sum, i));
        lowest = LESSER(lowest, precision);
    }
    return lowest;
}

/* Appends to `out` one tally for those in `bytes`, and `more` unless that is NULL. */
static void repack(struct slice bytes, const struct tally *more, size_t size_limit,
                   struct buffer *out)
{
    struct tally sum = {0};
    unsigned precision = unpack(bytes, &sum);
    if (more)
        tally_merge(&sum, more);
    pack(&sum, precision, size_limit, out);
    tally_deinit(&sum);
}

/* The list keeps its block, so that what it has once needed is not given up and taken again. */
static void replace_from(struct packed_tallies *list, size_t offset, struct buffer *bytes)
{
    list->bytes.length = offset;
    buffer_append(&list->bytes, buffer_slice(bytes));
    buffer_deinit(bytes);
}

static void claim_room(struct packed_tallies *list)
{
    struct buffer *bytes = &list->bytes;
    size_t size = list->most_count * list->size_limit + 1;
    if (bytes->length < IN_REAL_USE || bytes->capacity >= size)
        return;
    bytes->data = retention_claim(bytes->data, bytes->length, size);
    bytes->capacity = size;
}

void packed_tallies_add(struct packed_tallies *list, size_t index, const struct tally *tally)
{
    bool is_new = index >= list->count;
    while (list->count <= index) {
        RESERVE(list->ends, list->count, list->capacity);
        list->ends[list->count++] = list->bytes.length;
    }
    size_t old_length = list->bytes.length;
    if (is_new) {
        pack(tally, UNROUNDED, list->size_limit, &list->bytes);
    } else {
        struct buffer rest = {0};
        repack(bytes_of(list, index, index + 1), tally, list->size_limit, &rest);
        buffer_append(&rest, bytes_of(list, index + 1, list->count));
        replace_from(list, start_of(list, index), &rest);
    }
    for (size_t i = index; i < list->count; i++)
        list->ends[i] = list->ends[i] + list->bytes.length - old_length;
    claim_room(list);
}

double packed_tallies_sum(const struct packed_tallies *list, size_t first, size_t end,
                          struct tally *sum)
{
    end = LESSER(end, list->count);
    unsigned precision = unpack(bytes_of(list, LESSER(first, end), end), sum);
    return precision == UNROUNDED ? 0 : 1.0 / (1U << precision);
}

void packed_tallies_join(struct packed_tallies *list, const bool *joins_previous)
{
    struct buffer joined = {0};
    struct slice rest = buffer_slice(&list->bytes);
    size_t count = 0, passed = 0;
    for (size_t first = 0, end; first < list->count; first = end) {
        for (end = first + 1; end < list->count && joins_previous[end];)
            end++;
        struct slice group = slice_skip(slice_first(rest, list->ends[end - 1]), passed);
        if (end - first > 1 && group.length)
            repack(group, NULL, list->size_limit, &joined);
        else
            buffer_append(&joined, group);
        passed = list->ends[end - 1];
        list->ends[count++] = joined.length;
    }
    list->count = count;
    replace_from(list, 0, &joined);
}

void packed_tallies_deinit(struct packed_tallies *list)
{
    buffer_deinit(&list->bytes);
    free(list->ends);
}
