/* One dependency's faults. A call meets the rules in the order they were injected, and each decides
 * when the call reaches it. */
#pragma once

#include "fault/rule.h"
#include "fault/toxic_set.h"

/* The most rules that one dependency may be given. Ended ones are kept for the report. */
#define RULE_LIMIT 10000

struct fault_wiring {
    struct runtime *runtime;
    uint64_t key;
    struct stage *next;       /* Takes the requests that no fault ends. */
    struct toxic_set *toxics; /* For raw connections, in place of `next`. */
    bool sees_dials;          /* An engine is in front, and asks before each dial. */
    bool is_dry;              /* Rules count their hits, and do no harm. */
    /* Told when a rule starts, ends, or turns on or off between bursts. */
    void (*on_change)(void *context, const struct rule *rule, bool was_on);
    void *context;
};

struct fault_entry {
    struct stage stage;
    struct fault_set *set;
    enum fault_point point;
};

struct fault_set {
    struct fault_entry entries[FAULT_POINT_COUNT];
    struct fault_wiring wiring;
    struct list live;
    struct rule **rules; /* All of them, in order. */
    size_t rule_count;
    size_t capacity;
};

void fault_set_init(struct fault_set *set, const struct fault_wiring *wiring);

/* No call may be left in it. */
void fault_set_deinit(struct fault_set *set);

/* The stage for one point. All but that for requests answer END to let one through. */
static inline struct stage *fault_set_stage(struct fault_set *set, enum fault_point point)
{
    return &set->entries[point].stage;
}

/* Takes over `config`. The rule's schedule counts from `at_ns`. */
struct rule *fault_set_inject(struct fault_set *set, struct rule_config *config, int64_t at_ns);

/* Delayed calls go on at once, and hung ones are reset. Does nothing to a rule that has ended. */
void rule_stop(struct rule *rule, int64_t at_ns);
void fault_set_heal(struct fault_set *set, int64_t at_ns);

/* How the listener must treat callers whose dials Squall cannot see. */
enum listener_mode fault_set_listener_mode(const struct fault_set *set);
