/* What happened lately, for questions such as "the last 10 s". The newest thousands of entries are
 * kept one by one. Older ones are added up in slices that widen as they age, and the far edge of
 * any stretch is right to within 2% of its length. A server's slices are wider, at least 20 ms and
 * after a quarter of an hour 10%, so that it never has more than about
 * RECENT_SERVER_SLICES. A zeroed one is empty.
 */
#pragma once

#include "stats/packed_tallies.h"

#define RECENT_SERVER_SLICES 750

struct recent_entry;
struct recent_slice;

struct recent {
    bool with_unlagged;
    bool is_of_server;
    bool drops_old;   /* It makes no slices, for a run that may never ask. */
    int64_t known_ns; /* It has dropped nothing from this time on. */
    struct recent_entry *entries;
    size_t entry_count;
    size_t entry_capacity;
    struct recent_slice *slices;
    struct packed_tallies tallies; /* Of the slices. */
    size_t slice_capacity;
    size_t compacted_count;
};

/* A request that ends now, with all that has happened to it. */
void recent_add_completion(struct recent *recent, int64_t now_ns,
                           const struct completion *completion,
                           const struct request_state *request_state);

/* Something that happens now, and to no request in flight. */
void recent_add_event(struct recent *recent, int64_t now_ns, enum event event);
void recent_add_bytes(struct recent *recent, int64_t now_ns, enum traffic traffic, size_t count);

/* How far a sum may be from what was asked for. */
struct recent_margins {
    int64_t early_ns;        /* It reaches back this much further. */
    double latency_rounding; /* As `packed_tallies_sum` returns. */
};

static inline bool recent_reaches(const struct recent *recent, int64_t since_ns)
{
    return !recent->known_ns || since_ns >= recent->known_ns;
}

/* It must reach that far. */
struct recent_margins recent_sum(const struct recent *recent, int64_t since_ns, struct tally *sum);
void recent_deinit(struct recent *recent);
