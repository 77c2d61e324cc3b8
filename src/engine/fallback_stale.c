/* The last good answer: when a read fails, or with `fresh` at once, while a refresh runs behind. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/fallback.h"

/* Each entry has at most one, and this bounds them all. */
#define REFRESH_LIMIT 1000

struct stale_stage {
    struct fallback_stage base;
    struct stale_cache cache;
    struct stale_notes *notes;
    struct table refreshes;
    bool is_stopped;
};

struct refresh {
    struct errand errand;
    struct table_entry entry;
    struct digest id;
    struct stale_stage *stage;
    struct head *request;
    uint64_t generation; /* The cache's, when it began. */
};

struct reading {
    struct fallback_call call;
    struct tape copy;
    bool is_copying;
    uint64_t generation; /* The cache's, when it began. */
};

static struct stale_stage *stale_of(const struct stage *stage)
{
    return CONTAINER_OF(stage, struct stale_stage, base.stage);
}

static int64_t now_of(const struct stale_stage *stage)
{
    return stage->base.route.runtime->now_ns;
}

static bool is_get(const struct head *request)
{
    return slice_is(request->method, "GET");
}

static bool can_be_served(const struct head *request)
{
    return (is_get(request) || slice_is(request->method, "HEAD")) && !request->upgrade &&
           (request->length == LENGTH_NONE || request->length == 0);
}

/* An answer that is the truth about a resource, and cannot be kept, ends the one that was. */
static void refuse(struct stale_stage *stage, const struct head *request, const struct head *answer,
                   const char *why)
{
    int status = answer->status;
    bool is_about_resource = (status < 400 && status != 206 && status != 304) || status == 401 ||
                             status == 403 || status == 404 || status == 410;
    if (is_about_resource && !head_is_fallback(answer))
        stale_cache_drop(&stage->cache, request);
    if (status < 400 || !stage->notes->refusal)
        stage->notes->refusal = why;
}

static bool may_keep(struct stale_stage *stage, const struct head *request,
                     const struct head *answer, bool fits)
{
    const char *why = stale_refusal(request, answer);
    if (!why && !fits)
        why = "the answers were streams, or larger than 1 MiB";
    if (why)
        refuse(stage, request, answer, why);
    return !why;
}

static void keep(struct stale_stage *stage, const struct head *request, struct whole answer,
                 uint64_t generation)
{
    stage->notes->has_stored = true;
    stale_cache_put(&stage->cache, request, answer, generation, now_of(stage));
}

/* Age is never 0, which would say that the answer came from the origin just now. */
static void serve(const struct stale_stage *stage, struct port **port,
                  const struct stale_entry *entry)
{
    char age[24];
    int64_t age_s = 0;
    slice_to_integer(head_get(entry->answer.head, SLICE("Age")), &age_s);
    age_s = LESSER(age_s, INT32_MAX) + (now_of(stage) - entry->stored_ns) / SECOND;
    snprintf(age, sizeof(age), "%" PRId64, GREATER(age_s, 1));
    struct head *head = head_with(entry->answer.head, SLICE("Age"), slice_of(age));
    fallback_answer(port, (struct whole){head, entry->answer.body}, "stale");
    head_release(head);
}

static void refresh_free(struct stale_stage *stage, struct refresh *refresh)
{
    table_remove(&stage->refreshes, &refresh->entry);
    errand_reset(&refresh->errand);
    head_release(refresh->request);
    free(refresh);
}

static void on_refreshed(struct errand *errand)
{
    struct refresh *refresh = CONTAINER_OF(errand, struct refresh, errand);
    if (errand->answer.head &&
        may_keep(refresh->stage, refresh->request, errand->answer.head, errand->is_whole))
        keep(refresh->stage, refresh->request, whole_retain(errand->answer), refresh->generation);
    refresh_free(refresh->stage, refresh);
}

/* These would get a 304 or a 206, which cannot be kept. */
static bool is_condition(struct slice name, void *context)
{
    (void)context;
    return slice_starts_with(name, SLICE("If-")) || slice_matches(name, SLICE("Range"));
}

static void start_refresh(struct stale_stage *stage, const struct head *request, struct digest id)
{
    if (table_find(&stage->refreshes, KEY_OF(id)) ||
        table_count(&stage->refreshes) == REFRESH_LIMIT)
        return;
    struct head_draft draft;
    draft_init(&draft, request);
    draft.head.method = SLICE("GET");
    draft_remove_if(&draft, is_condition, NULL);
    struct refresh *refresh = xmalloc(sizeof(*refresh));
    *refresh = (struct refresh){
        .errand.on_done = on_refreshed,
        .id = id,
        .stage = stage,
        .request = head_build(&draft),
        .generation = stage->cache.generations,
    };
    table_add(&stage->refreshes, &refresh->entry, KEY_OF(refresh->id));
    errand_start(&refresh->errand, &stage->base.route, (struct whole){refresh->request, NULL});
    flight_count(refresh->errand.record->flight, EVENT_REFRESH);
}

/* A lower layer's receipt or default has changed nothing, and comes just when the stale answers are
 * needed. */
static bool was_carried_out(const struct head *answer)
{
    return answer->status < 400 && !fallback_is(answer, "queue") && !fallback_is(answer, "default");
}

static void watch(struct reading *reading, const struct message *message)
{
    struct stale_stage *stage = stale_of(&reading->call.stage->stage);
    const struct head *request = port_request(reading->call.relay.caller);
    bool fits = tape_can_hold(&reading->copy, message, request);
    if (message->kind == MESSAGE_HEAD && !head_is_read(request)) {
        if (was_carried_out(message->head))
            stale_cache_invalidate(&stage->cache, request);
    } else if (message->kind == MESSAGE_HEAD) {
        reading->is_copying = is_get(request) && may_keep(stage, request, message->head, fits);
    } else if (reading->is_copying && !fits) {
        reading->is_copying = may_keep(stage, request, reading->copy.messages[0].head, false);
        tape_clear(&reading->copy);
    }
    if (reading->is_copying)
        tape_append(&reading->copy, message_retain(*message));
    if (reading->is_copying && message->kind == MESSAGE_END)
        keep(stage, request, tape_whole(&reading->copy, true), reading->generation);
}

static void on_reading(struct task *task)
{
    struct reading *reading = CONTAINER_OF(task, struct reading, call.relay.task);
    struct stale_stage *stage = stale_of(&reading->call.stage->stage);
    struct relay *relay = &reading->call.relay;
    relay_request(relay);
    if (fallback_await_failure(&reading->call)) {
        const struct head *request = port_request(relay->caller);
        const struct stale_entry *entry =
            can_be_served(request) ? stale_cache_get(&stage->cache, request, now_of(stage)) : NULL;
        reading->call.is_decided = true;
        stage->notes->was_needed |= can_be_served(request);
        if (entry)
            serve(stage, &relay->caller, entry);
    }
    struct message message;
    while (reading->call.is_decided && relay_next(relay, &message)) {
        watch(reading, &message);
        port_send(relay->caller, message);
    }
    if (!relay_is_over(relay))
        return;
    relay_deinit(relay);
    tape_clear(&reading->copy);
    free(reading);
}

static bool answer_at_once(struct stale_stage *stage, struct port *port)
{
    const struct head *request = port_request(port);
    const struct stale_entry *entry = stale_cache_get(&stage->cache, request, now_of(stage));
    if (!entry || head_has_token(request, SLICE("Cache-Control"), SLICE("no-cache")))
        return false;
    if (now_of(stage) - entry->stored_ns >= stage->cache.config->fresh_ns && !stage->is_stopped)
        start_refresh(stage, request, entry->id);
    serve(stage, &port, entry);
    return true;
}

static void stale_accept(struct stage *base, struct port *port)
{
    struct stale_stage *stage = stale_of(base);
    const struct head *request = port_request(port);
    bool revalidates = stage->cache.config->fresh_ns != NEVER;
    if (revalidates && can_be_served(request) && answer_at_once(stage, port))
        return;
    if (!can_be_served(request) && head_is_read(request)) {
        stage_accept(stage->base.route.stage, port);
        return;
    }
    struct reading *reading = xmalloc(sizeof(*reading));
    *reading = (struct reading){.copy.pool = stage->base.route.tapes,
                                .generation = stage->cache.generations};
    fallback_call_init(&reading->call, &stage->base, port, on_reading);
}

static void stale_stop(struct stage *base)
{
    struct stale_stage *stage = stale_of(base);
    stage->is_stopped = true;
    while (stage->refreshes.first)
        refresh_free(stage, CONTAINER_OF(stage->refreshes.first, struct refresh, entry));
}

static void stale_free(struct stage *base)
{
    stale_cache_deinit(&stale_of(base)->cache);
    free(stale_of(base));
}

struct stage *stale_stage_new(const struct fallback_stage *base, struct stale_notes *notes)
{
    struct stale_stage *stage = NEW(struct stale_stage);
    *stage = (struct stale_stage){.base = *base, .notes = notes};
    stage->base.stage = (struct stage){stale_accept, stale_stop, stale_free};
    stale_cache_init(&stage->cache, &base->config->stale);
    return &stage->base.stage;
}
