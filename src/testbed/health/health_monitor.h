/* Keeps the health of each of a testbed's dependencies up to date, and tells the event log of each
 * outage and recovery. It also follows the destinations that are no dependency because no
 * connection to them has ever got through. */
#pragma once

#include "testbed/health/health.h"
#include "testbed/testbed.h"

struct monitored {
    struct health health;

    /* The totals at the last reading. */
    uint64_t counts[VITAL_COUNT];
    uint64_t bytes_out, gate_hits;
    uint64_t unreachable, turned_away, connections; /* Of its destination. */

    uint64_t spare_connections; /* Lately made, and not yet set against one that failed. */
    bool had_fault, had_gate_fault;
    enum health_state told[CAUSE_COUNT]; /* The worst that the log has heard of each trouble. */
};

struct monitored_list {
    struct monitored *items;
    size_t count;
    size_t capacity;
};

struct health_monitor {
    struct testbed *testbed;
    struct task task;
    struct timer timer;
    int64_t due_ns; /* Of the next reading. */
    struct monitored_list dependencies, destinations;
};

void health_monitor_start(struct health_monitor *monitor, struct testbed *testbed);
void health_monitor_deinit(struct health_monitor *monitor);

/* Each is valid until the runtime next runs. That of "*" is the health of the lookups that its
 * faults hit. */
const struct health *health_of_dependency(const struct health_monitor *monitor, size_t index);
/* By `destinations_at`. NULL if it has a dependency, whose health covers its connections too. */
const struct health *health_of_destination(const struct health_monitor *monitor, size_t index);
