/* What a dependency's calls say of its health: how each one ended, and what was to blame. Unlike a
 * tally, it takes a 404 for an answer and a fallback for a failure, and it tells injected failures
 * from real ones. A zeroed one is empty. */
#pragma once

#include "core/call_context.h"

/* A call that has had nothing for this long is hanging. */
#define HANG_NS (3 * SECOND)

enum vital {
    /* The upstream answered. */
    VITAL_SOUND,
    VITAL_CLIENT_ERROR,
    VITAL_HINDERED, /* Though a fault hit the call. */
    VITAL_RETRIED,  /* Though it had really failed an earlier attempt. */
    /* The call failed. */
    VITAL_INJECTED,
    VITAL_REAL,
    VITAL_UNEXPLAINED, /* No fault hit it here, but one may have in a layer below. */
    VITAL_REJECTED,
    /* It says nothing of the upstream: the engine made no attempt, or Squall itself stalled. */
    VITAL_UNSENT,
};
#define VITAL_COUNT (VITAL_UNSENT + 1)

static inline bool vital_is_failure(enum vital vital)
{
    return vital >= VITAL_INJECTED && vital <= VITAL_REJECTED;
}

/* A way of going wrong: static text, or else a response's status. */
struct call_error {
    const char *reason;
    int status;
};

struct vitals {
    uint64_t counts[VITAL_COUNT];
    struct call_error latest; /* Of the failures that no fault is known to have caused. */
    int latest_client_error;  /* A status. */
    /* Optional. Told of each request as it ends, but not of raw connections. */
    void (*on_request)(void *context, const struct head *request, bool has_failed, bool was_hit);
    void *context;
};

struct metered_call;

void vitals_count_call(struct vitals *vitals, const struct metered_call *call, enum outcome outcome,
                       const struct call_result *result);
void vitals_count_real_error(struct vitals *vitals, const struct request_state *request_state,
                             struct call_error error);

/* The calls that are in flight. */
struct pending_calls {
    size_t open;          /* Streams and raw connections that are owed nothing. */
    size_t waiting;       /* The rest, those that hang included. */
    size_t hit;           /* By a fault. */
    size_t hung_injected; /* A fault has hit them, and the upstream is not what they wait for. */
    size_t hung_unexplained;
    int64_t longest_wait_ns;
};

/* `in_flight` is a meter's list. */
struct pending_calls vitals_read_pending(const struct list *in_flight);
