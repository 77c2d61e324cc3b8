/* What happened when, in even buckets. When they run out, neighbours merge and the width doubles,
 * so a month has no more of them than a minute. A zeroed timeline is empty. */
#pragma once

#include "stats/packed_tallies.h"

#define TIMELINE_BUCKET_LIMIT 600

struct timeline {
    struct packed_tallies buckets;
    struct tally open; /* What has yet to be added to the bucket at `open_index`. */
    size_t open_index;
    int64_t open_from_ns, open_until_ns;
    size_t count;
    unsigned doublings;
};

int64_t timeline_width(const struct timeline *timeline);

/* The tally to add to for that time. It is valid until the next call. */
struct tally *timeline_at(struct timeline *timeline, int64_t at_ns);

/* As `packed_tallies_sum`, of its buckets. */
double timeline_sum(const struct timeline *timeline, size_t first, size_t end, struct tally *sum);

void timeline_deinit(struct timeline *timeline);
