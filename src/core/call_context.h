/* What Squall knows about a call beyond its bytes. A context travels with its call, across Squall's
 * own sockets too, where it is matched by connection and never by header. */
#pragma once

#include "base/list.h"
#include "base/text/units.h"
#include "core/call_result.h"
#include "core/runtime.h"

enum outcome { OUTCOME_OK, OUTCOME_FAILED, OUTCOME_REJECTED, OUTCOME_FALLBACK, OUTCOME_UNFINISHED };
#define OUTCOME_COUNT (OUTCOME_UNFINISHED + 1)

/* Things that happen to a request and are counted. */
enum event {
    EVENT_ATTEMPT,
    EVENT_RETRY,
    EVENT_TIMEOUT,
    EVENT_RETRY_DENIED,
    EVENT_REPLAYED,
    EVENT_INJECTED,
    EVENT_FORWARDED,
    EVENT_DUPLICATE,
    EVENT_RESENT,     /* Sent once more, because a pooled connection had gone stale. */
    EVENT_REAL_ERROR, /* The upstream failed or answered 5xx, and no fault made it. */
    EVENT_LAGGED,     /* Squall's own lag may have changed the request's fate. */
    EVENT_REFRESH,    /* Of a stale response, behind its caller's back. */
    EVENT_QUEUED,
    EVENT_DELIVERED,
    EVENT_UNDELIVERABLE, /* A queued write was rejected for good. */
    EVENT_FAILURE,       /* The first of NETWORK_FAILURE_KINDS: add the kind. */
};
#define EVENT_COUNT (EVENT_FAILURE + NETWORK_FAILURE_KINDS)

/* Both end in NULL. Events are named as their statistics are, up to EVENT_FAILURE. */
extern const char *const outcome_names[];
extern const char *const event_names[];

struct request_state;

/* Takes the counts of one dependency's requests. */
struct observer {
    void (*on_event)(struct observer *observer, struct request_state *request_state,
                     enum event event);
    void (*on_hold)(struct observer *observer, struct request_state *request_state, bool is_held);
    /* An attempt at one of several endpoints has ended. It is RESULT_NONE if it was cancelled. */
    void (*on_endpoint_result)(struct observer *observer, struct request_state *request_state,
                               uint16_t endpoint, const struct call_result *result,
                               int64_t started_ns);
    /* A context for a call that is no one's request. It counts in the phase in which it starts. */
    struct call_context *(*begin_background_call)(struct observer *observer,
                                                  const struct head *request);
    uint64_t queue_depth;  /* Writes that are waiting to be delivered. */
    struct tracer *tracer; /* NULL unless its requests are traced. See core/trace.h. */
    const char *name;      /* The dependency's, for the trace. */
};

/* Whether the caller's slowness explains how an attempt failed. */
enum caller_fault {
    CALLER_FAULT_NONE,
    CALLER_FAULT_POSSIBLE, /* The dependency gave up on a transfer that the caller had held up. */
    CALLER_FAULT_CERTAIN,  /* It said so, with a 408. */
};

/* A caller that has kept its request waiting this long in all is slow. */
#define SLOW_CALLER_NS (500 * MILLISECOND)

/* One request to one dependency, over all its attempts. */
struct request_state {
    size_t references;
    struct observer *observer;
    struct request_state *parent; /* The request of the layer above, or NULL. */
    uint64_t serial;          /* Of the topmost request, in the order due. It decides the phase. */
    uint64_t log_number;      /* In its meter's log of requests, or 0. */
    int64_t deadline_ns;      /* When the engine's total time runs out. */
    int64_t own_deadline_ns;  /* The same, before a caller's budget lowers it. */
    int64_t lost_ns;          /* The part of Squall's own lag that held up one of its steps. */
    int64_t lag_at_step_ns;   /* The total of that lag at its latest step. */
    int64_t caller_wait_ns;   /* Spent waiting for the caller to send or to read. */
    int64_t paused_ns;        /* Since when such a wait has been going on uncounted, or NEVER. */
    int64_t stream_hold_ns;   /* How long the response's head was held before it proved a stream. */
    int64_t forwarded_ns;     /* Since when the upstream has had an attempt unanswered; or 0. */
    struct failure failure;   /* Of the last attempt. */
    uint64_t tried_endpoints; /* A bit for each. Those that are 64 apart share one. */
    uint16_t endpoint;        /* Of the attempt under way, from 1; or 0. */
    uint16_t events[EVENT_COUNT];
    uint16_t throttles; /* The faults, here or below, that are pacing the response's body now. */
    uint8_t doublings;  /* Of the timeouts, for a delivery whose earlier tries ran out of time. */
    enum caller_fault caller_fault : 8; /* Of the last attempt. */
    bool budget_is_callers;             /* `deadline_ns` was lowered to what the caller has left. */
    bool is_in_flight;                  /* It is a request, and has not ended. */
    bool is_probe;
    bool is_rejected;
    bool was_sent; /* Some attempt may have reached the dependency. */
    bool in_doubt; /* Some attempt, here or below, was sent and never answered. */
    bool tried_alternate;
    bool alternate_served;
    bool queue_refused;
    bool is_queued; /* Its response is a receipt from this dependency's own queue. */
};

#define DOUBLED_TIMEOUT_LIMIT_NS (30 * SECOND)

/* A timeout as it applies to this request. */
static inline int64_t request_state_timeout(const struct request_state *request_state,
                                            int64_t timeout_ns)
{
    for (int i = 0; i < request_state->doublings && timeout_ns < DOUBLED_TIMEOUT_LIMIT_NS; i++)
        timeout_ns = LESSER(2 * timeout_ns, DOUBLED_TIMEOUT_LIMIT_NS);
    return timeout_ns;
}

/* The part of an engine's attempt that each connection pool on its way consults. */
struct dialing {
    int64_t left_ns; /* Of the connect timeout. */
    int64_t ended_ns;
    bool in_progress;
};

struct call_context {
    size_t references;
    struct call_context *parent;
    struct request_state *request_state; /* NULL until the call has entered a dependency. */
    struct dialing *dialing; /* Of the nearest attempt, this one or an ancestor; or NULL. */
    struct dialing own_dialing;
    uint64_t key;        /* Every random draw for this call derives from it. */
    int64_t due_ns;      /* When it should have started. */
    int64_t deadline_ns; /* When its caller will give up, or NEVER. */
    uint64_t write_id;   /* The same for each attempt at one write, whatever its key; or 0. */
    uint64_t write_key;  /* A hash of its idempotency key, wherever the request has that; or 0. */
    const char *fault_kind;   /* Of the last fault to hit it, or NULL. Static text. */
    uint32_t fault_id;        /* The number of that fault's rule. */
    uint16_t upstream_status; /* What the upstream answered, whatever became of that; or 0. */
    uint16_t endpoint;        /* That a balancer picked, from 1; or 0. */
    bool deadline_pauses; /* It is an engine's, and does not run during a wait for the caller. */
    bool touched;         /* By a fault. */
    bool forwarded;
    bool is_from_load;    /* A load never sends a request again. */
    bool is_from_outside; /* It is the request of a caller that is not Squall. */
};

struct call_context *call_context_new(uint64_t key, int64_t due_ns);

/* A context for work done on behalf of `parent`, told from its siblings by `part`. */
struct call_context *call_context_new_child(struct call_context *parent, uint64_t part,
                                            int64_t now_ns);

/* Gives the context the state of a new request, which is part of the one that it had. */
void call_context_begin_request(struct call_context *context, struct observer *observer,
                                uint64_t serial);

/* These two accept NULL. */
struct call_context *call_context_retain(struct call_context *context);
void call_context_release(struct call_context *context);

/* Starts a wait for the caller, during which the dependency's timeouts do not run; or ends it. */
void call_context_pause(struct call_context *context, bool is_paused, int64_t now_ns);

/* Counts such a wait up to now, and moves the request's deadline by as much. Returns how far
 * `caller_wait_ns` is ahead of `*seen_ns`, for a stage to move its own deadlines by, and brings
 * `*seen_ns` up to it. */
int64_t call_context_catch_up(struct call_context *context, int64_t *seen_ns, int64_t now_ns);

/* When to wake for a deadline that a wait for the caller may be moving. */
int64_t request_state_wake_time(const struct request_state *request_state, int64_t deadline_ns,
                                int64_t now_ns);

static inline bool request_state_has_slow_caller(const struct request_state *request_state)
{
    return request_state->caller_wait_ns >= SLOW_CALLER_NS;
}

/* Notes, on the request and those above it, that a fault starts or stops pacing the response. */
void request_state_throttle(struct request_state *request_state, bool is_throttled);

/* How a request with that result is counted. */
enum outcome request_state_outcome(const struct request_state *request_state,
                                   const struct call_result *result);

void request_state_count(struct request_state *request_state, enum event event);

/* Notes that the request, and those above it, move on now. Lag that came and went while they were
 * waiting for something else has cost them nothing. */
void request_state_note_step(struct request_state *request_state, const struct lag *lag);

/* Brackets work that goes on even if the caller leaves. Until it ends, the counts are not final. */
void request_state_hold(struct request_state *request_state, bool is_held);

/* Notes that an attempt ended in `failure`, and counts it. */
void request_state_fail_attempt(struct request_state *request_state, struct failure failure);

/* Marks the request, and those above it, as having reached a dependency. */
void request_state_note_sent(struct request_state *request_state);

/* Marks the request, and those above it, as having an attempt whose outcome nobody knows. */
void request_state_doubt(struct request_state *request_state);
