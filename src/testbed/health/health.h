/* Judges whether one dependency is broken, and whether a fault is the cause. It is a state machine
 * that is given a reading twice a second, and does no I/O. A zeroed one is idle.
 *
 * Trouble ends only on evidence. A dependency whose last call really failed is failing until one
 * succeeds, however seldom it is called, and whatever fault is injected in front of it. */
#pragma once

#include "stats/vitals.h"

#define HEALTH_READING_NS (500 * MILLISECOND)
#define HEALTH_WINDOW_READINGS 10

/* From best to worst. */
enum health_state {
    HEALTH_IDLE,
    HEALTH_HEALTHY,
    HEALTH_WAITING, /* It has calls, and has yet to answer one. */
    HEALTH_DEGRADED,
    HEALTH_FAILING,
};
extern const char *const health_state_names[];

enum cause { CAUSE_REAL, CAUSE_INJECTED };
#define CAUSE_COUNT (CAUSE_INJECTED + 1)
extern const char *const cause_names[];

struct health_counts {
    uint32_t of[VITAL_COUNT]; /* None is unexplained. */
};

struct health_reading {
    struct health_counts ended; /* Since the last reading. */
    struct pending_calls pending;
    size_t hung[CAUSE_COUNT];
    const char *real_reason; /* Of the latest real failure. Borrowed for the call. */
    int client_error;
    bool has_fault;
    bool is_port_shut; /* A fault has the kernel turn callers away, unseen. */
    bool is_breaker_open;
    bool is_breaker_tripped; /* Open or half-open. */
};

struct trouble {
    enum health_state state; /* Degraded or failing; or idle if there is none. */
    int64_t since_ns;
    int64_t seen_ns; /* The latest reading that had a sign of it. */
    char reason[128];
};

struct health {
    enum health_state state;
    struct trouble troubles[CAUSE_COUNT];
    int client_error;  /* The status that nearly every call gets; or 0. That is no outage. */
    int64_t active_ns; /* The latest reading with a call; or 0. */
    double rate;       /* Calls that ended, a second. */
    double
        error_rate; /* The share of those that failed, or of the calls that hang. NaN for none. */
    size_t hung;

    struct health_counts window[HEALTH_WINDOW_READINGS]; /* A ring. */
    uint64_t readings;
    bool was_breaker_tripped;
};

void health_judge(struct health *health, const struct health_reading *reading, int64_t now_ns);
