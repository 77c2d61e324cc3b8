/* A list of tallies, one for each stretch of time, packed into a single block. As many small
 * allocations they would be strewn among the buffers of passing traffic, and each would keep a page
 * from going back to the kernel. A zeroed list is empty, and loses nothing.
 *
 * It keeps what `tally_merge` does, less `held`. Counts are always exact. */
#pragma once

#include "base/buffer.h"
#include "stats/tally.h"

struct packed_tallies {
    /* Unless 0, a tally that needs more bytes has its latencies rounded up until it fits. */
    size_t size_limit;
    size_t most_count; /* A limited list that is in real use claims the room for so many at once. */
    struct buffer bytes;
    size_t *ends; /* Of each tally's bytes. */
    size_t count;
    size_t capacity;
};

/* Adds to the tally at `index`, after making empty ones up to there. `tally` must not be packed. */
void packed_tallies_add(struct packed_tallies *list, size_t index, const struct tally *tally);

/* Adds those from `first` up to `end`, as far as they exist, to `sum`. Returns the share by which
 * rounding may have raised a latency among them. */
double packed_tallies_sum(const struct packed_tallies *list, size_t first, size_t end,
                          struct tally *sum);

/* Merges into the one before it each tally whose place in `joins_previous` is true. */
void packed_tallies_join(struct packed_tallies *list, const bool *joins_previous);

void packed_tallies_deinit(struct packed_tallies *list);
