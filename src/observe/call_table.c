#include "observe/call_table.h"

#include <stdlib.h>

/* A failed call that is younger than this, or than twice the longest wait, may well be retried. */
#define LIKELY_WAIT_NS (10 * SECOND)

enum { BY_KEY, BY_TAG, BY_PAYLOAD, BY_ROUTE };

const char *const doubt_reasons[DOUBT_COUNT] = {
    [DOUBT_NO_ID] = "identical requests overlapped, so a retry cannot be told from a new call; "
                    "give each call an X-Request-Id, or make one call at a time",
    [DOUBT_NEW_ID] =
        "identical writes overlapped and none was seen to keep its key or id, so a "
        "retry with a new one cannot be told from a new call; make one write at a time",
    [DOUBT_LOOKALIKE] = "a request followed a failed one to its path with another id, query or "
                        "body; give the dependency group_by = \"path\" if that is a retry, or "
                        "group_by = \"request\" if it is a new call",
    [DOUBT_FORGOTTEN] = "more calls failed in a short time than Squall can follow; lower the rate",
};

bool is_client_error(int status)
{
    return status == 400 || status == 401 || status == 403 || status == 404 || status == 422;
}

static struct seen_call *find(const struct call_table *table, uint64_t hash)
{
    struct table_entry *entry = hash ? table_find(&table->aliases, KEY_OF(hash)) : NULL;
    return entry ? CONTAINER_OF(entry, struct call_alias, entry)->call : NULL;
}

/* The latest call to claim a hash has it. A hash of 0 only gives up the old one. */
static void claim(struct call_table *table, struct seen_call *call, int kind, uint64_t hash)
{
    struct call_alias *alias = &call->aliases[kind];
    if (alias->call)
        table_remove(&table->aliases, &alias->entry);
    alias->call = NULL;
    if (!hash)
        return;
    struct table_entry *held = table_find(&table->aliases, KEY_OF(hash));
    if (held) {
        table_remove(&table->aliases, held);
        CONTAINER_OF(held, struct call_alias, entry)->call = NULL;
    }
    *alias = (struct call_alias){.hash = hash, .call = call};
    table_add(&table->aliases, &alias->entry, KEY_OF(alias->hash));
}

static void claim_all(struct call_table *table, struct seen_call *call, bool is_open)
{
    const struct call_fingerprint *fingerprint = &call->fingerprint;
    claim(table, call, BY_KEY, fingerprint->is_named ? fingerprint->key : 0);
    claim(table, call, BY_TAG, is_open ? fingerprint->tag : 0);
    claim(table, call, BY_PAYLOAD, is_open && !fingerprint->is_certain ? fingerprint->payload : 0);
    claim(table, call, BY_ROUTE, is_open && !call->under_way ? fingerprint->route : 0);
}

static void forget(struct call_table *table, struct seen_call *call)
{
    for (int kind = BY_KEY; kind <= BY_ROUTE; kind++)
        claim(table, call, kind, 0);
    list_remove(&call->node);
    table->count--;
    free(call);
}

static struct seen_call *oldest(struct list *list)
{
    return list_is_empty(list) ? NULL : CONTAINER_OF(list->next, struct seen_call, node);
}

static bool is_over(const struct seen_call *call, int64_t now_ns)
{
    return !call->under_way &&
           now_ns - call->ended_ns > CALL_MEMORY_NS + GREATER(call->retry_after_ns, 0);
}

static void forget_those_over(struct call_table *table, struct list *calls, int64_t now_ns)
{
    for (struct seen_call *call; (call = oldest(calls)) && is_over(call, now_ns);)
        forget(table, call);
}

/* Returns false if that lost a call which may well be retried. */
static bool make_room(struct call_table *table, int64_t now_ns)
{
    forget_those_over(table, &table->failed, now_ns);
    forget_those_over(table, &table->settled, now_ns);
    if (table->count < CALL_TABLE_LIMIT)
        return true;
    struct seen_call *call =
        oldest(list_is_empty(&table->settled) ? &table->failed : &table->settled);
    if (!call)
        return true;
    int64_t likely_ns = GREATER(LIKELY_WAIT_NS, 2 * table->longest_wait_ns);
    bool is_harmless = !call->has_failed || now_ns - call->ended_ns > likely_ns;
    forget(table, call);
    return is_harmless;
}

static struct seen_call *find_by_id(const struct call_table *table,
                                    const struct call_fingerprint *fingerprint)
{
    struct seen_call *call = fingerprint->is_named ? find(table, fingerprint->key) : NULL;
    if (call || !(call = find(table, fingerprint->tag)))
        return call;
    /* One trace may hold many calls to one target. */
    bool is_another = call->under_way ? call->fingerprint.payload != fingerprint->payload
                                      : call->keeps_id && call->fingerprint.key != fingerprint->key;
    return is_another && !fingerprint->is_certain ? NULL : call;
}

static bool has_one_source(const struct seen_call *call, const struct activity *activity)
{
    return !call->has_company && activity->latest_start_ns <= call->first_ns;
}

/* Where each call has had a payload of its own, a repeat is a retry while the work that could have
 * begun the call is still under way. */
static bool is_told_by_payload(const struct call_table *table, const struct seen_call *call,
                               const struct activity *activity)
{
    return table->calls_begun > 1 && !table->has_equal_calls && activity->under_way &&
           activity->oldest_start_ns <= call->first_ns;
}

static void note_new_call(struct call_table *table, const struct call_fingerprint *fingerprint,
                          const struct activity *activity, struct attempt_start *attempt_start)
{
    const struct seen_call *failed = activity->under_way ? find(table, fingerprint->route) : NULL;
    if (!attempt_start->doubt && failed && !failed->keeps_id && has_one_source(failed, activity))
        attempt_start->doubt = DOUBT_LOOKALIKE;
    for (size_t i = 0; i < COUNT_OF(table->latest_payloads); i++)
        table->has_equal_calls |= table->latest_payloads[i] == fingerprint->payload;
    table->latest_payloads[table->calls_begun++ % COUNT_OF(table->latest_payloads)] =
        fingerprint->payload;
}

/* A request with nothing to tie it to an earlier one is a retry if it repeats one that failed, and
 * nothing else could have sent it. */
static struct seen_call *find_by_payload(const struct call_table *table,
                                         const struct call_fingerprint *fingerprint,
                                         const struct activity *activity, bool *has_twin,
                                         enum doubt *doubt, int64_t now_ns)
{
    struct seen_call *call = fingerprint->is_certain ? NULL : find(table, fingerprint->payload);
    if (!call || is_over(call, now_ns))
        return NULL;
    bool is_named = fingerprint->is_named || call->fingerprint.is_named;
    if (is_named && (!fingerprint->is_write || call->keeps_id))
        return NULL;
    if (call->under_way) {
        call->has_company = *has_twin = true;
        return NULL;
    }
    if (has_one_source(call, activity) || is_told_by_payload(table, call, activity) ||
        (fingerprint->says_retry && !table->has_equal_calls))
        return call;
    bool is_new_work = activity->under_way && activity->oldest_start_ns > call->latest_ns;
    if (!is_new_work)
        *doubt = is_named ? DOUBT_NEW_ID : DOUBT_NO_ID;
    return NULL;
}

static void judge_retry(const struct seen_call *call, const struct call_fingerprint *fingerprint,
                        int64_t at_ns, struct attempt_start *attempt_start)
{
    bool keeps_key = fingerprint->key && fingerprint->key == call->fingerprint.key;
    attempt_start->keeps_id = fingerprint->key
                                  ? keeps_key
                                  : fingerprint->tag && fingerprint->tag == call->fingerprint.tag;
    attempt_start->keeps_id |= fingerprint->says_retry;
    attempt_start->is_unsafe = fingerprint->is_write && !keeps_key;
    if (call->under_way || !call->has_failed)
        return;
    attempt_start->wait_ns = GREATER(at_ns - call->ended_ns, 0);
    attempt_start->was_told_to_wait = call->retry_after_ns > 0;
    attempt_start->early_by_ns = call->retry_after_ns - attempt_start->wait_ns;
    /* With other credentials it is another request, as after a token's renewal. */
    attempt_start->is_needless =
        is_client_error(call->status) && fingerprint->credentials == call->fingerprint.credentials;
}

struct seen_call *call_table_begin(struct call_table *table,
                                   const struct call_fingerprint *fingerprint,
                                   const struct activity *activity, int64_t at_ns,
                                   struct attempt_start *attempt_start)
{
    *attempt_start = (struct attempt_start){.wait_ns = -1, .is_write = fingerprint->is_write};
    bool has_twin = false;
    struct seen_call *call = find_by_id(table, fingerprint);
    if (!call || is_over(call, at_ns))
        call =
            find_by_payload(table, fingerprint, activity, &has_twin, &attempt_start->doubt, at_ns);
    if (call) {
        judge_retry(call, fingerprint, at_ns, attempt_start);
        call->keeps_id |= attempt_start->keeps_id;
        table->longest_wait_ns = GREATER(table->longest_wait_ns, attempt_start->wait_ns);
        list_remove(&call->node);
    } else {
        note_new_call(table, fingerprint, activity, attempt_start);
        if (!make_room(table, at_ns))
            attempt_start->doubt = DOUBT_FORGOTTEN;
        call = NEW(struct seen_call);
        call->number = table->calls_begun;
        call->first_ns = at_ns;
        call->has_company = has_twin || activity->under_way > 1;
        table->count++;
    }
    call->fingerprint = *fingerprint;
    call->latest_ns = at_ns;
    call->under_way++;
    attempt_start->number = ++call->attempts;
    claim_all(table, call, true);
    return call;
}

void call_table_end(struct call_table *table, struct seen_call *call,
                    const struct attempt_end *attempt_end)
{
    call->ended_ns = attempt_end->at_ns;
    call->status = attempt_end->status;
    call->retry_after_ns = attempt_end->retry_after_ns;
    call->has_failed = attempt_end->has_failed;
    if (--call->under_way)
        return;
    if (!call->has_failed && !(call->fingerprint.is_named && call->fingerprint.key)) {
        forget(table, call);
        return;
    }
    claim_all(table, call, call->has_failed);
    list_append(call->has_failed ? &table->failed : &table->settled, &call->node);
}

void call_table_init(struct call_table *table)
{
    *table = (struct call_table){0};
    list_init(&table->failed);
    list_init(&table->settled);
}

void call_table_clear(struct call_table *table)
{
    LIST_EACH (node, &table->failed)
        forget(table, CONTAINER_OF(node, struct seen_call, node));
    LIST_EACH (node, &table->settled)
        forget(table, CONTAINER_OF(node, struct seen_call, node));
}

void call_table_deinit(struct call_table *table)
{
    call_table_clear(table);
    INVARIANT(table->count == 0);
}
