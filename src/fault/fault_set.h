/* One dependency's faults. A call meets the rules in the order they were injected. A rule with
 * `nth` or a body to match selects its calls as they arrive, before any fault sees them. All else
 * is decided when the call reaches the rule. */
#pragma once

#include "fault/body_reader.h"
#include "fault/rule.h"
#include "fault/tcp/toxic_set.h"

/* The most rules that one dependency may hold. Ended ones are kept for the report. */
#define RULE_LIMIT 10000

struct fault_entry {
    struct stage stage;
    struct fault_set *set;
    enum fault_point point;
};

struct kind_hits {
    const char *kind_name;
    uint64_t hits;
};

struct fault_set {
    struct fault_entry entries[FAULT_POINT_COUNT];
    struct fault_wiring wiring;
    struct body_reader body_reader;
    struct list live;
    size_t selecting_rules; /* How many of those select on arrival. */
    struct rule **rules;    /* In order, less those that were forgotten. */
    size_t rule_count;
    size_t capacity;
    uint64_t injected; /* The number of the latest rule. */
    /* The number of the last rule to put the listener in each mode. */
    uint64_t mode_rules[LISTENER_MODE_COUNT];
    struct kind_hits *forgotten;
    size_t forgotten_kinds;
    size_t forgotten_capacity;
    uint64_t forgotten_unfired;        /* Those that never fired, and were not optional. */
    uint64_t latest_forgotten_unfired; /* The highest number among those. */
    int64_t forgotten_barred_until_ns; /* The latest end of one that barred callers. */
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

/* NULL if there is no rule with that number, or it was forgotten. */
struct rule *fault_set_find(const struct fault_set *set, uint64_t number);

/* Whether it may have stopped attempts before they became requests. */
static inline bool rule_has_barred(const struct rule *rule)
{
    return rule->config.fault.kind->point != FAULT_AT_REQUEST && (rule->hits || !rule->counts_hits);
}

/* Frees an operator's ended rules, but for the latest `kept` and those that still hold a call. */
void fault_set_forget(struct fault_set *set, size_t kept);

/* The hits of every rule of one kind, forgotten or not. */
uint64_t fault_set_hits(const struct fault_set *set, const char *kind_name);

/* Delayed calls go on at once, and hung ones are reset. Does nothing to a rule that has ended. */
void rule_stop(struct rule *rule, int64_t at_ns);
void fault_set_heal(struct fault_set *set, int64_t at_ns);

/* The rule that says how the listener must treat callers whose dials Squall cannot see, or NULL. */
const struct rule *fault_set_listener_rule(const struct fault_set *set);
