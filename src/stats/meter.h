/* Measures one dependency: each request from when it was due until its response is whole. */
#pragma once

#include "stats/breaker_figures.h"
#include "stats/key_set.h"
#include "stats/recent.h"
#include "stats/request_log.h"
#include "stats/timeline.h"
#include "stats/vitals.h"

#define REAL_ERROR_KINDS 12

struct meter_config {
    size_t index; /* Of its tallies in the run's windows. */
    uint64_t key;
    uint32_t replicas;
    uint32_t
        ejectable; /* With outlier detection, its endpoints: each replica has that many breakers. */
    bool counts_attempts;   /* There is no engine to count them, so each request is one. */
    enum protocol protocol; /* On TCP, each request is a connection. */
    bool accepts_budget;    /* From outside callers, in Squall-Budget-Ms. */
};

/* A way in which the upstream failed with no fault to blame. */
struct real_error {
    const char *reason; /* NULL for a response with `status`. */
    int status;
    uint64_t count;
};

struct meter {
    /* Squall's own callers enter here, before they cross the socket to `from_listener`. */
    struct stage entry;
    struct stage *to_socket;
    /* The listener's stage. It measures the callers that have not been through `entry`. */
    struct stage from_listener;
    struct stage *inside;

    struct observer observer;
    struct run_stats *run_stats;
    struct meter_config config;
    uint64_t outside_requests;
    uint64_t from_above; /* Requests that another dependency passed on. */
    uint64_t background_calls;
    struct list in_flight; /* The oldest first. */
    size_t in_flight_count;
    int64_t latest_start_ns;
    struct timeline timeline;
    struct recent recent;
    struct request_log request_log;
    struct key_set forwarded_keys;
    struct key_set forwarded_writes;
    struct real_error real_errors[REAL_ERROR_KINDS];
    struct vitals vitals;

    struct breaker_census census;
    struct breaker_history breaker_history;
    struct breaker_history *endpoint_histories; /* Of each that is ejectable. */
    uint64_t times_entered[3];                  /* By the whole, for each state. */
    uint64_t transitions_to[3];                 /* By any replica. */
    struct signal state_changed;
};

static inline struct runtime *meter_runtime(const struct meter *meter)
{
    return &meter->run_stats->driver->runtime;
}

/* Set `to_socket` and `inside` before the first call. */
void meter_init(struct meter *meter, struct run_stats *run_stats,
                const struct meter_config *config);
void meter_deinit(struct meter *meter);

struct logged_transition meter_note_transition(struct meter *meter, uint32_t replica,
                                               const struct transition *transition);
void meter_note_forward(struct meter *meter, const struct call *call);
void meter_note_real_error(struct meter *meter, struct request_state *request_state,
                           const char *reason, int status);

/* Resets each HTTP request that has no response yet, or that a fault has hit. A sound stream and a
 * raw connection go on. Returns how many it reset. */
size_t meter_cancel_waiting(struct meter *meter);

/* When the oldest request in flight was due, or NEVER. */
int64_t meter_oldest_start(const struct meter *meter);

/* Whether any of the window's requests to this dependency is still in flight, or is being seen
 * through for a caller that has left. */
bool meter_is_busy_with(struct meter *meter, struct window *window);

/* A dependency's figures for a stretch of time. Requests still in flight are in it as unfinished,
 * at their age; but a raw connection only if its caller has long been waiting. */
struct statistics {
    int64_t start_ns, end_ns;
    struct tally tally;
    struct breaker_figures breaker;
    size_t in_flight;
    int64_t oldest_in_flight_ns;
    uint64_t queue_depth;
    bool is_partial; /* They are of a route, and the log of requests lacks part of the stretch. */
    bool lacks_transitions;        /* A server has forgotten some of those in the stretch. */
    struct recent_margins margins; /* Of a stretch that is not a window. */
};

struct meter_query {
    struct window *window; /* If NULL, the stretch is the last `span_ns`. */
    int64_t span_ns;
    const struct request_match *route; /* NULL for every request. */
    uint32_t
        endpoint; /* Unless 0, the attempts at that one count as the requests. It needs a window. */
    int64_t extra_age_ns; /* Added to the age of each request in flight. */
};

/* The breaker's figures and the queue's depth are the dependency's, whatever the route. */
struct statistics meter_read(struct meter *meter, const struct meter_query *query);

struct statistics meter_read_window(struct meter *meter, struct window *window);

/* The requests that ended in the last `span_ns`, and those in flight for all of it. */
struct statistics meter_read_last(struct meter *meter, int64_t span_ns);
/* Adds the same requests to `sum`, with no work on the breaker's figures. */
void meter_sum_since(struct meter *meter, int64_t since_ns, struct tally *sum);

/* Whether its stretch had no traffic, and a closed breaker throughout. */
bool statistics_are_idle(const struct statistics *statistics);

void statistics_deinit(struct statistics *statistics);
