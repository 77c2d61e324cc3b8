#include "stats/tally.h"

#include <stdlib.h>

__attribute__((cold, noinline)) static void insert_status(struct tally *tally,
                                                          struct status_count added)
{
    size_t at = 0;
    while (at < tally->status_count && tally->statuses[at].status < added.status)
        at++;
    RESERVE(tally->statuses, tally->status_count, tally->status_capacity);
    memmove(&tally->statuses[at + 1], &tally->statuses[at],
            (tally->status_count++ - at) * sizeof(added));
    tally->statuses[at] = added;
}

static inline void add_status(struct tally *tally, struct status_count added)
{
    for (size_t i = 0; i < tally->status_count; i++)
        if (tally->statuses[i].status == added.status) {
            tally->statuses[i].count += added.count;
            return;
        }
    insert_status(tally, added);
}

static void add_grpc_code(struct tally *tally, enum grpc_code code, uint64_t count)
{
    if (!tally->grpc_codes)
        tally->grpc_codes = xcalloc(GRPC_CODE_LIMIT, sizeof(*tally->grpc_codes));
    tally->grpc_codes[code] += count;
}

void tally_add(struct tally *tally, const struct completion *completion, bool with_unlagged)
{
    tally->outcomes[completion->outcome]++;
    if (completion->is_connection) {
        histogram_add(&tally->lifetime, completion->latency_ns);
        return;
    }
    if (completion->status)
        add_status(tally, (struct status_count){completion->status, 1});
    if (completion->grpc)
        add_grpc_code(tally, completion->grpc, 1);
    histogram_add(&tally->latency[completion->outcome], completion->latency_ns);
    tally->total_latency_ns += (double)completion->latency_ns;
    if (!with_unlagged)
        return;
    histogram_add(&tally->unlagged[completion->outcome],
                  completion->latency_ns - completion->lag_ns);
    histogram_add(&tally->unhindered[completion->outcome],
                  completion->latency_ns - completion->lost_ns);
}

void tally_merge(struct tally *into, const struct tally *from)
{
    into->started += from->started;
    into->total_latency_ns += from->total_latency_ns;
    into->held += from->held;
    histogram_merge(&into->lifetime, &from->lifetime);
    into->bytes[BYTES_IN] += from->bytes[BYTES_IN];
    into->bytes[BYTES_OUT] += from->bytes[BYTES_OUT];
    for (size_t i = 0; i < OUTCOME_COUNT; i++) {
        into->outcomes[i] += from->outcomes[i];
        histogram_merge(&into->latency[i], &from->latency[i]);
        histogram_merge(&into->unlagged[i], &from->unlagged[i]);
        histogram_merge(&into->unhindered[i], &from->unhindered[i]);
    }
    for (size_t i = 0; i < EVENT_COUNT; i++)
        into->events[i] += from->events[i];
    for (size_t i = 0; i < from->status_count; i++)
        add_status(into, from->statuses[i]);
    for (enum grpc_code code = GRPC_OK; from->grpc_codes && code < GRPC_CODE_LIMIT; code++)
        add_grpc_code(into, code, from->grpc_codes[code]);
}

struct tally *tally_of_endpoint(struct tally *tally, uint32_t endpoint)
{
    size_t had = tally->endpoint_count;
    if (endpoint > had) {
        tally->endpoints = array_reserve(tally->endpoints, endpoint, &tally->endpoint_count,
                                         sizeof(struct tally *));
        memset(&tally->endpoints[had], 0, (tally->endpoint_count - had) * sizeof(struct tally *));
    }
    if (!tally->endpoints[endpoint - 1])
        tally->endpoints[endpoint - 1] = NEW(struct tally);
    return tally->endpoints[endpoint - 1];
}

const struct tally *tally_read_endpoint(const struct tally *tally, uint32_t endpoint)
{
    return endpoint <= tally->endpoint_count ? tally->endpoints[endpoint - 1] : NULL;
}

void tally_pack(struct tally *tally)
{
    for (size_t i = 0; i < tally->endpoint_count; i++)
        if (tally->endpoints[i])
            tally_pack(tally->endpoints[i]);
    histogram_pack(&tally->lifetime);
    for (size_t i = 0; i < OUTCOME_COUNT; i++) {
        histogram_pack(&tally->latency[i]);
        histogram_pack(&tally->unlagged[i]);
        histogram_pack(&tally->unhindered[i]);
    }
}

void tally_deinit(struct tally *tally)
{
    for (size_t i = 0; i < OUTCOME_COUNT; i++) {
        histogram_deinit(&tally->latency[i]);
        histogram_deinit(&tally->unlagged[i]);
        histogram_deinit(&tally->unhindered[i]);
    }
    histogram_deinit(&tally->lifetime);
    for (size_t i = 0; i < tally->endpoint_count; i++) {
        if (tally->endpoints[i])
            tally_deinit(tally->endpoints[i]);
        free(tally->endpoints[i]);
    }
    free(tally->endpoints);
    free(tally->statuses);
    free(tally->grpc_codes);
    client_stats_free(tally->client_stats);
    *tally = (struct tally){0};
}

size_t tally_size(const struct tally *tally)
{
    size_t slots = histogram_slots(&tally->lifetime);
    for (size_t i = 0; i < OUTCOME_COUNT; i++)
        slots += histogram_slots(&tally->latency[i]) + histogram_slots(&tally->unlagged[i]) +
                 histogram_slots(&tally->unhindered[i]);
    return slots * sizeof(struct histogram_bucket);
}

uint64_t tally_requests(const struct tally *tally)
{
    return tally->outcomes[OUTCOME_OK] + tally->outcomes[OUTCOME_FALLBACK] + tally_errors(tally);
}

bool tally_is_busy(const struct tally *tally)
{
    return tally->started > tally_requests(tally) || tally->held > 0;
}

uint64_t tally_errors(const struct tally *tally)
{
    return tally->outcomes[OUTCOME_FAILED] + tally->outcomes[OUTCOME_REJECTED] +
           tally->outcomes[OUTCOME_UNFINISHED];
}

uint64_t tally_percentile(const struct histogram *histograms, int outcome, double percentile,
                          int64_t *value_ns)
{
    struct histogram merged = {0};
    for (int i = 0; i < OUTCOME_COUNT; i++)
        if (outcome == ANY_OUTCOME || outcome == i)
            histogram_merge(&merged, &histograms[i]);
    uint64_t samples = merged.samples;
    if (samples)
        *value_ns = histogram_percentile(&merged, percentile);
    histogram_deinit(&merged);
    return samples;
}
