/* What one scenario's dependencies share: the order of their requests, the log of their breakers,
 * and the stretches of time that are being counted. */
#pragma once

#include "core/breaker_state.h"
#include "core/driver.h"
#include "stats/tally.h"

/* A scenario may log this many transitions. */
#define TRANSITION_LIMIT 200000

/* A point in a scenario. In virtual time much can happen at one instant, so a time alone could not
 * say what came before it. */
struct moment {
    int64_t ns;
    uint64_t requests;  /* Begun by then. */
    size_t transitions; /* Logged by then. */
};

/* A stretch of a scenario, with a tally for each dependency of the requests that began in it. */
struct window {
    struct list node; /* In the run_stats, while it can still gain counts. */
    char *name;       /* NULL unless it is a phase. */
    struct moment start;
    struct moment end;      /* As late as can be, until it is closed. */
    struct tally **tallies; /* NULL for a dependency with nothing to count. */
    size_t tally_count;
};

struct logged_transition {
    struct transition transition;
    size_t meter;
    uint32_t replica;
    enum breaker_state whole_from, whole_to; /* Of all its replicas together. */
};

struct run_stats {
    struct driver *driver;
    uint64_t requests;
    bool is_server; /* Old transitions are forgotten, and no verdict has to allow for lag. */
    struct window whole;
    struct list counting;
    struct signal request_ended; /* Notified when any request ends. */

    bool is_observing;     /* Attempt trackers watch the attempts, as they do in every scenario. */
    int64_t unobserved_ns; /* A server began observing late, and had had requests until then. */
    bool skips_loads;      /* Except for those of a load, which would double a simulation's cost. */
    bool has_skipped;
    bool skips_requests; /* Meters do not log them, which only a `route` needs. */
    bool wants_requests; /* A route was named after some had been skipped. */
    bool skips_history;  /* Meters keep only their newest entries for `last`. */
    bool wants_history;  /* A `last` reached further back than those. */
    /* Of the apps whose calls enter at the dependency that `entry` counts for. */
    struct activity (*read_activity)(const struct run_stats *run_stats,
                                     const struct observer *entry);
    struct noise_reading (*read_noise)(struct run_stats *run_stats, const struct observer *entry);

    struct window **phases;
    size_t phase_count;
    size_t phase_capacity;

    struct logged_transition *transitions;
    size_t transition_count;
    size_t transition_capacity;
    size_t transitions_forgotten; /* Before the first of those. Moments count them too. */
};

void run_stats_init(struct run_stats *run_stats, struct driver *driver);
void run_stats_deinit(struct run_stats *run_stats);

/* After everything that has happened. */
struct moment run_stats_now(const struct run_stats *run_stats, int64_t at_ns);

/* The same, but before any transition at `at_ns` or later: the end of a wait is not part of it. */
struct moment run_stats_on_reaching(const struct run_stats *run_stats, int64_t at_ns);

/* The phase stays the run's. To close it, set its `end`. */
struct window *run_stats_open_phase(struct run_stats *run_stats, const char *name,
                                    struct moment start);

/* A window from now on, which no result shows. Free it with `window_free`. */
struct window *run_stats_open_window(struct run_stats *run_stats);

/* A window from the start until `end`, which goes on counting the requests still in flight. Only
 * the tallies of `meter` are whole. Free it with `window_free`. */
struct window *run_stats_open_so_far(struct run_stats *run_stats, size_t meter, struct moment end);

void run_stats_log(struct run_stats *run_stats, const struct logged_transition *entry);

/* The tally to add to; and the one to read, which takes no memory if it is empty. */
struct tally *window_tally(struct window *window, size_t meter);
const struct tally *window_read(const struct window *window, size_t meter);

void window_free(struct window *window);

static inline bool window_covers(const struct window *window,
                                 const struct request_state *request_state)
{
    return request_state->serial >= window->start.requests &&
           request_state->serial < window->end.requests;
}
