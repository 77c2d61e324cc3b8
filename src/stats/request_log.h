/* A dependency's latest requests, one by one. A scenario names a route only after the traffic has
 * passed, so the figures of a route are added up from here. A log is empty with all but its
 * limit zeroed. */
#pragma once

#include "core/message/request_match.h"
#include "stats/run_stats.h"

#define REQUEST_LOG_LIMIT 100000 /* In a scenario. */
/* It keeps fewer if their methods and targets take more bytes than this on average. */
#define REQUEST_LOG_TEXT_EACH 168

struct logged_request;

struct request_log {
    size_t limit;
    struct logged_request *entries; /* A ring. */
    size_t capacity;
    uint64_t added; /* Also the number of the latest. */
    uint64_t dropped;
    size_t text_bytes;
    /* It has every request from this serial on, and all that has happened from this time on. */
    uint64_t whole_from_serial;
    int64_t whole_from_ns;
};

void request_log_deinit(struct request_log *log);

/* Returns the entry's number, from 1. A background call has events, and no completion. */
uint64_t request_log_add(struct request_log *log, const struct head *request, uint64_t serial,
                         bool is_background);

/* Notes a request that is left out. Its number is 0. */
static inline uint64_t request_log_skip(struct request_log *log, uint64_t serial)
{
    log->whole_from_serial = GREATER(log->whole_from_serial, serial + 1);
    return 0;
}

/* These three accept the number of a request that was left out, or has been dropped. */
void request_log_count(struct request_log *log, uint64_t number, enum event event, int64_t now_ns);
void request_log_finish(struct request_log *log, uint64_t number,
                        const struct completion *completion, int64_t now_ns);
void request_log_note_key(struct request_log *log, uint64_t number);

static inline bool request_log_has(const struct request_log *log, uint64_t number)
{
    return number > log->dropped;
}

/* How and when a request ended. NULL for a background call, and for one that is in flight. The log
 * must have that request, here and below. */
const struct completion *request_log_completion(const struct request_log *log, uint64_t number,
                                                int64_t *ended_ns);

bool request_log_matches(const struct request_log *log, uint64_t number,
                         const struct request_match *route);

/* Whether it has a request of the route; with `needs_key`, one forwarded with an idempotency key.
 */
bool request_log_has_route(const struct request_log *log, const struct request_match *route,
                           bool needs_key);

/* Both add to `sum`, and return false if the log lacks part of that time. The first takes the
 * route's requests that began in the window, and the second those that ended since `since_ns`. */
bool request_log_sum_window(const struct request_log *log, const struct request_match *route,
                            const struct window *window, bool with_unlagged, struct tally *sum);
bool request_log_sum_since(const struct request_log *log, const struct request_match *route,
                           int64_t since_ns, bool with_unlagged, struct tally *sum);
