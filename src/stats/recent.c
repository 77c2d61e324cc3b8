#include "stats/recent.h"

#include <stdlib.h>

#include "stats/retention.h"

#define ENTRY_LIMIT 8192
#define AGE_PER_WIDTH 50
#define COMPACT_EVERY 256
#define SERVER_COMPACT_EVERY 64
#define SERVER_LEAST_WIDTH_NS (20 * MILLISECOND)
#define SERVER_OLD_AGE_NS (15 * MINUTE)
#define SERVER_OLD_AGE_PER_WIDTH 10
#define BYTES_GRAIN_NS MILLISECOND /* Bytes that pass this close together share an entry. */

struct recent_entry {
    int64_t at_ns;
    union {
        struct completion completion;
        uint64_t bytes[2];
    };
    uint16_t events[EVENT_COUNT];
    bool is_completion;
};

struct recent_slice {
    int64_t first_ns;
    int64_t last_ns;
};

static bool may_reach(const struct recent *recent, const struct recent_slice *slice,
                      int64_t last_ns, int64_t now_ns)
{
    int64_t age_ns = now_ns - last_ns, width_ns = last_ns - slice->first_ns;
    if (!recent->is_of_server)
        return width_ns <= age_ns / AGE_PER_WIDTH;
    return width_ns <= SERVER_LEAST_WIDTH_NS ||
           width_ns <=
               age_ns / (age_ns > SERVER_OLD_AGE_NS ? SERVER_OLD_AGE_PER_WIDTH : AGE_PER_WIDTH);
}

static void compact(struct recent *recent, int64_t now_ns)
{
    bool *joins_previous = xcalloc(recent->tallies.count, sizeof(bool));
    struct recent_slice *kept = recent->slices;
    for (size_t i = 1; i < recent->tallies.count; i++) {
        joins_previous[i] = may_reach(recent, kept, recent->slices[i].last_ns, now_ns);
        if (joins_previous[i])
            kept->last_ns = recent->slices[i].last_ns;
        else
            *++kept = recent->slices[i];
    }
    packed_tallies_join(&recent->tallies, joins_previous);
    recent->compacted_count = recent->tallies.count;
    free(joins_previous);
}

static void count_entry(const struct recent *recent, const struct recent_entry *entry,
                        struct tally *tally)
{
    if (entry->is_completion) {
        tally_add(tally, &entry->completion, recent->with_unlagged);
    } else {
        tally->bytes[BYTES_IN] += entry->bytes[BYTES_IN];
        tally->bytes[BYTES_OUT] += entry->bytes[BYTES_OUT];
    }
    for (size_t i = 0; i < EVENT_COUNT; i++)
        tally->events[i] += entry->events[i];
}

/* Adds as many of the entries as belong together to the latest slice, or to a new one. Returns the
 * first of the rest. */
static const struct recent_entry *fold_some(struct recent *recent, const struct recent_entry *entry,
                                            const struct recent_entry *end, int64_t now_ns)
{
    size_t count = recent->tallies.count;
    if (!count || !may_reach(recent, &recent->slices[count - 1], entry->at_ns, now_ns)) {
        RESERVE(recent->slices, count, recent->slice_capacity);
        recent->slices[count++].first_ns = entry->at_ns;
    }
    struct recent_slice *slice = &recent->slices[count - 1];
    struct tally tally = {0};
    do {
        slice->last_ns = entry->at_ns;
        count_entry(recent, entry++, &tally);
    } while (entry < end && may_reach(recent, slice, entry->at_ns, now_ns));
    packed_tallies_add(&recent->tallies, count - 1, &tally);
    tally_deinit(&tally);
    return entry;
}

/* Moves the older half of the entries into slices. */
static void fold(struct recent *recent, int64_t now_ns)
{
    size_t count = recent->entry_count / 2;
    const struct recent_entry *entry = recent->entries, *end = entry + count;
    if (recent->drops_old)
        recent->known_ns = end[-1].at_ns + 1;
    while (!recent->drops_old && entry < end)
        entry = fold_some(recent, entry, end, now_ns);
    recent->entry_count -= count;
    memmove(recent->entries, recent->entries + count,
            recent->entry_count * sizeof(*recent->entries));
    if (recent->tallies.count >=
        recent->compacted_count + (recent->is_of_server ? SERVER_COMPACT_EVERY : COMPACT_EVERY))
        compact(recent, now_ns);
}

static struct recent_entry *new_entry(struct recent *recent, int64_t now_ns)
{
    if (recent->entry_count == (recent->is_of_server ? SERVER_RECENT_ENTRIES : ENTRY_LIMIT))
        fold(recent, now_ns);
    RESERVE(recent->entries, recent->entry_count, recent->entry_capacity);
    return &recent->entries[recent->entry_count++];
}

void recent_add_completion(struct recent *recent, int64_t now_ns,
                           const struct completion *completion,
                           const struct request_state *request_state)
{
    struct recent_entry *entry = new_entry(recent, now_ns);
    entry->at_ns = now_ns;
    entry->completion = *completion;
    entry->is_completion = true;
    memcpy(entry->events, request_state->events, sizeof(entry->events));
}

void recent_add_event(struct recent *recent, int64_t now_ns, enum event event)
{
    struct recent_entry *entry = new_entry(recent, now_ns);
    *entry = (struct recent_entry){.at_ns = now_ns, .bytes = {0}};
    entry->events[event] = 1;
}

static bool takes_bytes(const struct recent_entry *entry, int64_t now_ns)
{
    return !entry->is_completion && now_ns - entry->at_ns < BYTES_GRAIN_NS;
}

void recent_add_bytes(struct recent *recent, int64_t now_ns, enum traffic traffic, size_t count)
{
    if (!recent->entry_count || !takes_bytes(&recent->entries[recent->entry_count - 1], now_ns))
        *new_entry(recent, now_ns) = (struct recent_entry){.at_ns = now_ns, .bytes = {0}};
    recent->entries[recent->entry_count - 1].bytes[traffic] += count;
}

struct recent_margins recent_sum(const struct recent *recent, int64_t since_ns, struct tally *sum)
{
    INVARIANT(recent_reaches(recent, since_ns));
    for (size_t i = recent->entry_count; i > 0 && recent->entries[i - 1].at_ns >= since_ns; i--)
        count_entry(recent, &recent->entries[i - 1], sum);
    size_t end = recent->tallies.count, first = end;
    while (first > 0 && recent->slices[first - 1].last_ns >= since_ns)
        first--;
    return (struct recent_margins){
        .early_ns = first < end ? GREATER(since_ns - recent->slices[first].first_ns, 0) : 0,
        .latency_rounding = packed_tallies_sum(&recent->tallies, first, end, sum),
    };
}

void recent_deinit(struct recent *recent)
{
    packed_tallies_deinit(&recent->tallies);
    free(recent->slices);
    free(recent->entries);
}
