#include "stats/timeline.h"

#define FIRST_WIDTH_NS (100 * MILLISECOND)

int64_t timeline_width(const struct timeline *timeline)
{
    return FIRST_WIDTH_NS << timeline->doublings;
}

static void halve(struct timeline *timeline)
{
    bool joins_previous[TIMELINE_BUCKET_LIMIT];
    for (size_t i = 0; i < TIMELINE_BUCKET_LIMIT; i++)
        joins_previous[i] = i % 2;
    packed_tallies_join(&timeline->buckets, joins_previous);
    timeline->count = timeline->buckets.count;
    timeline->doublings++;
}

static void open_bucket(struct timeline *timeline, int64_t at_ns)
{
    if (timeline->count)
        packed_tallies_add(&timeline->buckets, timeline->open_index, &timeline->open);
    tally_deinit(&timeline->open);
    while (at_ns >= timeline_width(timeline) * TIMELINE_BUCKET_LIMIT)
        halve(timeline);
    int64_t width_ns = timeline_width(timeline);
    timeline->open_index = (size_t)(at_ns / width_ns);
    timeline->open_from_ns = at_ns - at_ns % width_ns;
    timeline->open_until_ns = timeline->open_from_ns + width_ns;
    timeline->count = GREATER(timeline->count, timeline->open_index + 1);
}

struct tally *timeline_at(struct timeline *timeline, int64_t at_ns)
{
    if (at_ns < timeline->open_from_ns || at_ns >= timeline->open_until_ns)
        open_bucket(timeline, at_ns);
    return &timeline->open;
}

double timeline_sum(const struct timeline *timeline, size_t first, size_t end, struct tally *sum)
{
    if (first <= timeline->open_index && timeline->open_index < end)
        tally_merge(sum, &timeline->open);
    return packed_tallies_sum(&timeline->buckets, first, end, sum);
}

void timeline_deinit(struct timeline *timeline)
{
    tally_deinit(&timeline->open);
    packed_tallies_deinit(&timeline->buckets);
}
