#include "fault/fault_set.h"

#include <stdlib.h>

static bool was_selected(struct offer offer, const struct rule *rule)
{
    for (size_t at = 0; offer.selectors && at < offer.selectors->length; at += sizeof(rule->number))
        if (memcmp(offer.selectors->data + at, &rule->number, sizeof(rule->number)) == 0)
            return true;
    return false;
}

/* Offers the call to each live rule whose number is above `after`. */
static void pass(struct fault_set *set, enum fault_point point, uint64_t after, struct offer offer)
{
    LIST_EACH (node, &set->live) {
        struct rule *rule = CONTAINER_OF(node, struct rule, node);
        if (rule->number > after && rule->point == point &&
            rule_is_for(rule, offer.channel->call) &&
            rule_picks(rule, offer.channel->call, was_selected(offer, rule))) {
            rule->config.fault.kind->apply(rule, offer);
            return;
        }
    }
    if (point == FAULT_AT_REQUEST) {
        stage_accept(set->wiring.next, offer.channel);
    } else {
        channel_send_end(offer.channel, NULL);
        channel_close(&offer.channel);
    }
}

static void pass_on(struct rule *rule, struct offer offer)
{
    pass(rule->set, rule->point, rule->number, offer);
}

/* Shows the call to every rule that selects on arrival, and only then to the first fault. */
static void arrive(struct fault_set *set, enum fault_point point, struct channel *channel,
                   struct slice body, bool is_whole)
{
    struct buffer numbers = {0};
    LIST_EACH (node, &set->live) {
        struct rule *rule = CONTAINER_OF(node, struct rule, node);
        if (rule->point == point && rule_is_for(rule, channel->call) &&
            rule_selects(rule, channel->call, body, is_whole))
            buffer_append(&numbers, (struct slice){(char *)&rule->number, sizeof(rule->number)});
    }
    struct blob *selectors = numbers.length ? blob_new(buffer_slice(&numbers)) : NULL;
    buffer_deinit(&numbers);
    pass(set, point, 0, (struct offer){channel, selectors});
    blob_release(selectors);
}

static void on_body_read(struct body_reader *reader, struct channel *channel, struct slice read,
                         bool is_whole)
{
    arrive(CONTAINER_OF(reader, struct fault_set, body_reader), FAULT_AT_REQUEST, channel, read,
           is_whole);
}

static bool wants_body(struct fault_set *set, const struct call *call)
{
    LIST_EACH (node, &set->live) {
        const struct rule *rule = CONTAINER_OF(node, struct rule, node);
        const struct request_match *match = &rule->config.when.match;
        if (match->body && rule->is_on && rule_is_for(rule, call) &&
            request_match_head(match, call->request))
            return true;
    }
    return false;
}

/* A glob is written for the text, so it can say nothing of compressed bytes. */
static bool is_encoded(const struct head *request)
{
    struct slice coding = head_get(request, SLICE("Content-Encoding"));
    return coding.length && !slice_matches(coding, SLICE("identity"));
}

static void accept_request(struct fault_set *set, struct channel *channel)
{
    const struct head *request = channel_request(channel);
    bool has_body = request->length > 0 || (request->length == LENGTH_UNKNOWN && !request->upgrade);
    if (has_body && wants_body(set, channel->call) && !is_encoded(request))
        stage_accept(&set->body_reader.stage, channel);
    else
        arrive(set, FAULT_AT_REQUEST, channel, NO_SLICE, !has_body);
}

static void entry_accept(struct stage *stage, struct channel *channel)
{
    struct fault_entry *entry = CONTAINER_OF(stage, struct fault_entry, stage);
    struct fault_set *set = entry->set;
    if (entry->point == FAULT_AT_REQUEST && set->wiring.toxics && !set->wiring.is_bound_for)
        stage_accept(&set->wiring.toxics->stage, channel);
    else if (!set->selecting_rules)
        pass(set, entry->point, 0, (struct offer){channel, NULL});
    else if (entry->point == FAULT_AT_REQUEST)
        accept_request(set, channel);
    else
        arrive(set, entry->point, channel, NO_SLICE, false);
}

void fault_set_init(struct fault_set *set, const struct fault_wiring *wiring)
{
    *set = (struct fault_set){.wiring = *wiring};
    list_init(&set->live);
    body_reader_init(&set->body_reader, wiring->runtime, on_body_read);
    for (enum fault_point point = 0; point < FAULT_POINT_COUNT; point++)
        set->entries[point] = (struct fault_entry){{.accept = entry_accept}, set, point};
}

static void rule_free(struct rule *rule)
{
    INVARIANT(list_is_empty(&rule->held_calls));
    timer_stop(&rule->timer);
    task_cancel(&rule->task);
    rule_config_deinit(&rule->config);
    free(rule);
}

void fault_set_deinit(struct fault_set *set)
{
    for (size_t i = 0; i < set->rule_count; i++)
        rule_free(set->rules[i]);
    free(set->rules);
    free(set->forgotten);
}

struct rule *fault_set_find(const struct fault_set *set, uint64_t number)
{
    for (size_t i = set->rule_count; i-- > 0;)
        if (set->rules[i]->number == number)
            return set->rules[i];
    return NULL;
}

static void keep_hits(struct fault_set *set, const struct rule *rule)
{
    size_t at = 0;
    while (at < set->forgotten_kinds && set->forgotten[at].kind_name != rule->config.kind_name)
        at++;
    if (at == set->forgotten_kinds) {
        RESERVE(set->forgotten, set->forgotten_kinds, set->forgotten_capacity);
        set->forgotten[set->forgotten_kinds++] = (struct kind_hits){rule->config.kind_name, 0};
    }
    set->forgotten[at].hits += rule->hits;
}

static void keep_doubts(struct fault_set *set, const struct rule *rule)
{
    if (rule_has_barred(rule))
        set->forgotten_barred_until_ns = GREATER(set->forgotten_barred_until_ns, rule->ends_ns);
    if (rule_has_fired(rule) || rule->config.when.is_optional)
        return;
    set->forgotten_unfired++;
    set->latest_forgotten_unfired = GREATER(set->latest_forgotten_unfired, rule->number);
}

void fault_set_forget(struct fault_set *set, size_t kept)
{
    size_t ended = 0, count = 0;
    for (size_t i = set->rule_count; i-- > 0;) {
        struct rule *rule = set->rules[i];
        if (rule->config.is_by_hand && rule->has_ended && ++ended > kept &&
            list_is_empty(&rule->held_calls)) {
            keep_hits(set, rule);
            keep_doubts(set, rule);
            rule_free(rule);
            set->rules[i] = NULL;
        }
    }
    for (size_t i = 0; i < set->rule_count; i++)
        if (set->rules[i])
            set->rules[count++] = set->rules[i];
    set->rule_count = count;
}

uint64_t fault_set_hits(const struct fault_set *set, const char *kind_name)
{
    uint64_t hits = 0;
    for (size_t i = 0; i < set->forgotten_kinds; i++)
        hits += set->forgotten[i].kind_name == kind_name ? set->forgotten[i].hits : 0;
    for (size_t i = 0; i < set->rule_count; i++)
        hits += set->rules[i]->config.kind_name == kind_name ? set->rules[i]->hits : 0;
    return hits;
}

static void turn(struct rule *rule, bool is_on)
{
    bool was_on = rule->is_on;
    rule->is_on = is_on;
    if (rule->toxic.kind && is_on != was_on)
        (is_on ? toxic_set_apply : toxic_set_remove)(rule->wiring->toxics, &rule->toxic);
    if (is_on != was_on || rule->has_ended)
        rule->wiring->on_change(rule->wiring->context, rule, was_on);
}

void rule_stop(struct rule *rule, int64_t at_ns)
{
    if (rule->has_ended)
        return;
    rule->has_ended = true;
    rule->ends_ns = at_ns;
    list_remove(&rule->node);
    rule->set->selecting_rules -= rule_selects_on_arrival(rule);
    timer_stop(&rule->timer);
    task_cancel(&rule->task);
    signal_notify(&rule->ended);
    turn(rule, false);
}

static void follow_schedule(struct rule *rule, int64_t now_ns)
{
    if (now_ns >= rule->ends_ns) {
        rule->was_cut_short = rule->config.has_imposed_end;
        rule_stop(rule, rule->ends_ns);
        return;
    }
    int64_t next_ns;
    turn(rule, rule_schedule(rule, now_ns, &next_ns));
    timer_start(&rule->timer, &rule->task, next_ns);
}

static void on_timer(struct task *task)
{
    follow_schedule(CONTAINER_OF(task, struct rule, task), task_now(task));
}

struct rule *fault_set_inject(struct fault_set *set, struct rule_config *config, int64_t at_ns)
{
    struct rule *rule = NEW(struct rule);
    rule->set = set;
    rule->wiring = &set->wiring;
    rule->pass_on = pass_on;
    list_init(&rule->held_calls);
    rule->config = *config;
    *config = (struct rule_config){0};

    const struct fault_when *when = &rule->config.when;
    rule->starts_ns = at_ns + when->after_ns;
    rule->ends_ns = when->duration_ns ? rule->starts_ns + when->duration_ns : NEVER;
    /* A dry run closes no connections, so it counts the calls that would have needed a new one. */
    bool is_moved = set->wiring.is_dry && rule->config.fault.disconnect != DISCONNECT_NONE;
    rule->point = is_moved ? FAULT_AT_REQUEST : rule->config.fault.kind->point;
    rule->counts_hits = set->wiring.sees_dials || rule->point != FAULT_AT_DIAL;
    signal_init(&rule->ended);
    task_init(&rule->task, set->wiring.runtime, on_timer);

    set->rules =
        array_reserve(set->rules, set->rule_count + 1, &set->capacity, sizeof(struct rule *));
    set->rules[set->rule_count++] = rule;
    rule->number = ++set->injected;
    bool is_for_http =
        set->wiring.is_bound_for &&
        (when->match.head || !fault_as_toxic(&rule->config.fault, &(struct toxic){0}));
    if (set->wiring.toxics && rule->point == FAULT_AT_REQUEST && !is_for_http) {
        if (set->wiring.is_dry || !fault_as_toxic(&rule->config.fault, &rule->toxic))
            rule->toxic = (struct toxic){.kind = &toxic_noop};
        rule->toxic.rule = rule;
        rule->toxic.number = rule->number;
    }
    list_append(&set->live, &rule->node);
    set->selecting_rules += rule_selects_on_arrival(rule);
    follow_schedule(rule, at_ns);
    return rule;
}

void fault_set_heal(struct fault_set *set, int64_t at_ns)
{
    LIST_EACH (node, &set->live)
        rule_stop(CONTAINER_OF(node, struct rule, node), at_ns);
}

const struct rule *fault_set_listener_rule(const struct fault_set *set)
{
    LIST_EACH (node, &set->live) {
        const struct rule *rule = CONTAINER_OF(node, struct rule, node);
        if (rule->is_on && !rule->counts_hits)
            return rule;
    }
    return NULL;
}
