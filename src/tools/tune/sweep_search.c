#include "tools/tune/sweep_search.h"

#include <stdlib.h>

#include "sim/simulate.h"
#include "tools/tune/sweep_choice.h"
#include "tools/tune/sweep_entry.h"
#include "tools/tune/sweep_fresh.h"
#include "tools/tune/sweep_stage.h"
#include "json/fields.h"

/* One setting in this many shows which scenarios fail most, up to the limit. */
#define SETTINGS_PER_SAMPLE 16
#define SAMPLE_LIMIT 32

struct search {
    struct sweep *sweep;
    struct candidate *candidates; /* This shard's, by number. */
    size_t count;
    struct candidate **chosen; /* For the next stage. */
    size_t chosen_count;
    json_t *mistake;
};

static bool goes_on(const struct search *search)
{
    return !search->mistake && !*search->sweep->pool.interrupt;
}

/* A value that no setting can take is a slip of the pen, and should not wait for a whole sweep. */
static json_t *try_value(const struct sweep *sweep, const char *name, const json_t *value)
{
    json_t *problem = NULL;
    for (uint64_t number = 0; number < sweep->setting_count && !*sweep->pool.interrupt; number++) {
        json_t *params = sweep_setting(sweep, number);
        bool is_sound = false;
        if (json_equal(json_object_get(params, name), value)) {
            struct script_options options = sweep_options(sweep, params, 0);
            json_t *outline = simulate_top_level(&options, sweep->pool.interrupt);
            is_sound = !json_object_get(outline, "error");
            problem = problem ? problem : json_incref(json_object_get(outline, "error"));
            json_decref(outline);
            json_decref(options.params);
        }
        json_decref(params);
        if (is_sound) {
            json_decref(problem);
            return NULL;
        }
    }
    return problem;
}

static json_t *try_values(const struct sweep *sweep)
{
    const char *name;
    json_t *values, *problem = NULL;
    json_object_foreach (sweep->vary, name, values)
        for (size_t i = 0; i < LESSER(json_array_size(values), 100) && !problem; i++)
            problem = try_value(sweep, name, json_array_get(values, i));
    return problem;
}

struct sample {
    const struct sweep *sweep;
    uint64_t stride;
    json_t *runs[SAMPLE_LIMIT];
};

static bool run_sample(void *context, size_t index)
{
    struct sample *sample = context;
    /* A constant stride could give every sample the same value of the last axis. */
    uint64_t number = index * sample->stride + random_derive(0, index) % sample->stride;
    json_t *params = sweep_setting(sample->sweep, number);
    sweep_seed_run(sample->sweep, params, 0, SWEEP_IN_FULL, sample->runs[index] = json_array());
    json_decref(params);
    return true;
}

/* The scenarios' places, from the one that a sample of settings fails most; or NULL for the file's
 * order. The sample is of the whole sweep, so that every shard meets the same failure first. */
static size_t *order_by_failures(struct sweep *sweep)
{
    size_t scenarios = json_array_size(sweep->scenarios),
           count = LESSER(sweep->setting_count / SETTINGS_PER_SAMPLE, SAMPLE_LIMIT);
    if (!count || scenarios < 2 || sweep->is_exhaustive || sweep->is_deferred)
        return NULL;
    struct sample sample = {sweep, .stride = sweep->setting_count / count};
    sweep->stage = "sampling";
    sweep->runs_in_stage = count;
    pool_run(&sweep->pool, count, run_sample, &sample);
    size_t *failures = xcalloc(scenarios, sizeof(size_t)),
           *order = xcalloc(scenarios, sizeof(size_t)), length = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t place = 0; place < scenarios; place++)
            failures[place] += !flag_at(json_array_get(sample.runs[i], place), "passed");
        json_decref(sample.runs[i]);
    }
    for (size_t passes = 0; passes <= count; passes++)
        for (size_t place = 0; place < scenarios; place++)
            if (failures[place] == count - passes)
                order[length++] = place;
    free(failures);
    return order;
}

static void choose_all(struct search *search, enum candidate_state state)
{
    for (size_t i = 0; i < search->count; i++)
        if (search->candidates[i].state == state)
            search->chosen[search->chosen_count++] = &search->candidates[i];
}

static void run_chosen(struct search *search, const char *stage, enum sweep_depth depth)
{
    search->sweep->stage = stage;
    if (goes_on(search))
        search->mistake =
            sweep_stage_run(search->sweep, search->chosen, search->chosen_count, depth);
    search->chosen_count = 0;
}

/* Of the candidates in either state. */
static json_t *entries_in(const struct search *search, enum candidate_state one,
                          enum candidate_state other)
{
    json_t *entries = json_array();
    for (size_t i = 0; i < search->count; i++)
        if (search->candidates[i].state == one || search->candidates[i].state == other)
            json_array_append(entries, search->candidates[i].entry);
    return entries;
}

/* Takes over `entries`. */
static void judge(struct search *search, json_t *entries)
{
    struct sweep *sweep = search->sweep;
    if (sweep->judge && goes_on(search))
        sweep->judge(sweep->judge_context, sweep, entries);
    json_decref(entries);
}

/* The means of the screen and of the judge, which the deferred scenarios can only raise. */
static json_t *bounds_of(const struct sweep *sweep, const struct candidate *candidate)
{
    json_t *screen = sweep_entry_new(0, json_object(), false), *bounds = json_object(), *item;
    json_t *records = json_object_get(screen, "records");
    size_t i;
    json_array_foreach (candidate->screened, i, item)
        sweep_entry_add(screen, item, i, sweep->totals);
    sweep_entry_complete(screen);
    json_object_update(records, json_object_get(candidate->entry, "records"));
    json_array_foreach (sweep->minimize, i, item) {
        const char *name = json_string_value(item);
        json_t *mean = json_object_get(json_object_get(records, name), "mean");
        if (json_is_number(mean))
            json_object_set(bounds, name, mean);
    }
    json_decref(screen);
    return bounds;
}

static void run_shared_seeds(struct search *search)
{
    struct sweep *sweep = search->sweep;
    if (sweep->has_baseline && sweep->shard == 0 && !sweep->is_exhaustive) {
        search->chosen[search->chosen_count++] = &search->candidates[0];
        run_chosen(search, "trying today's setting", SWEEP_IN_FULL);
    }
    choose_all(search, CANDIDATE_WAITING);
    run_chosen(search, "sweeping",
               sweep->is_exhaustive ? SWEEP_IN_FULL
               : sweep->is_deferred ? SWEEP_SCREEN
                                    : SWEEP_UNTIL_FAILURE);
    judge(search, entries_in(search, CANDIDATE_SCREENED, CANDIDATE_COMPLETE));
    for (struct candidate *each = search->candidates; each < search->candidates + search->count;
         each++)
        if (each->state == CANDIDATE_SCREENED)
            json_object_set_new(each->entry, "at_least", bounds_of(sweep, each));
}

/* Goes down the ranks until it has the best and the runners-up, and confirms the settings on its
 * way. Those that have only a bound it chooses, up to `limit`, since their true ranks may be lower.
 * Returns whether it has found the best. */
static bool descend(struct search *search, const json_t *ranked, size_t limit)
{
    struct sweep *sweep = search->sweep;
    size_t runners_up = 0, i;
    bool has_best = false;
    json_t *entry;
    json_array_foreach (ranked, i, entry) {
        struct candidate *candidate =
            &search->candidates[(uint64_t)number_at(entry, "number") / sweep->shards];
        if (!goes_on(search) || search->chosen_count == limit || runners_up == SWEEP_RUNNERS_UP)
            break;
        runners_up += has_best && candidate->screened;
        if (candidate->state == CANDIDATE_SCREENED) {
            search->chosen[search->chosen_count++] = candidate;
        } else if (!has_best && !search->chosen_count && number_at(entry, "pass_rate") == 1) {
            if (!json_object_get(entry, "fresh"))
                sweep_fresh_confirm(sweep, entry);
            has_best = flag_at(json_object_get(entry, "fresh"), "passed");
        }
    }
    return has_best;
}

/* Ranks are worked out again after each batch, so batches grow to keep that from being quadratic.
 */
static bool find_best(struct search *search)
{
    for (size_t finished = 0;;) {
        json_t *entries = entries_in(search, CANDIDATE_SCREENED, CANDIDATE_COMPLETE),
               *ranked = sweep_rank(entries, search->sweep->minimize);
        bool has_best = descend(search, ranked, 1 + SWEEP_RUNNERS_UP + finished / 4);
        json_decref(ranked);
        json_decref(entries);
        if (!search->chosen_count)
            return has_best;
        finished += search->chosen_count;
        run_chosen(search, "trying the leaders in full", SWEEP_UNTIL_FAILURE);
    }
}

static void find_nearest(struct search *search)
{
    json_t *unjudged = json_array();
    choose_all(search, CANDIDATE_STOPPED);
    for (size_t i = 0; i < search->chosen_count; i++)
        if (!json_object_get(search->chosen[i]->entry, "at_least"))
            json_array_append(unjudged, search->chosen[i]->entry);
    run_chosen(search, "none holds; finishing the rest", SWEEP_IN_FULL);
    judge(search, unjudged);

    json_t *entries = entries_in(search, CANDIDATE_COMPLETE, CANDIDATE_COMPLETE),
           *nearest = sweep_rank_by_nearness(entries, search->sweep->minimize);
    for (size_t i = json_array_size(nearest); i-- > 0;)
        if (!json_object_get(json_array_get(nearest, i), "fresh"))
            json_array_remove(nearest, i);
    if (goes_on(search))
        sweep_fresh_find_nearest(search->sweep, nearest);
    json_decref(nearest);
    json_decref(entries);
}

/* Lists the settings whose fate is known, and frees the candidates. */
static json_t *take_entries(struct search *search)
{
    json_t *entries = json_array();
    for (struct candidate *each = search->candidates; each < search->candidates + search->count;
         each++) {
        if (each->state == CANDIDATE_STOPPED)
            sweep_entry_drop_failed(each->entry);
        else if (each->state == CANDIDATE_SCREENED && goes_on(search))
            sweep_entry_drop_outranked(each->entry);
        if (json_object_get(each->entry, "pass_rate"))
            json_array_append(entries, each->entry);
        json_decref(each->entry);
        json_decref(each->screened);
    }
    free(search->candidates);
    free(search->chosen);
    return entries;
}

json_t *sweep_search(struct sweep *sweep, json_t *result)
{
    struct search search = {sweep, .mistake = try_values(sweep)};
    if (search.mistake)
        return search.mistake;
    size_t room = sweep->setting_count / sweep->shards + 1;
    search.candidates = xcalloc(room, sizeof(struct candidate));
    search.chosen = xcalloc(room, sizeof(struct candidate *));
    for (uint64_t number = sweep->shard; number < sweep->setting_count; number += sweep->shards)
        search.candidates[search.count++].entry =
            sweep_entry_new(number, sweep_setting(sweep, number), sweep->is_optional);
    sweep->order = order_by_failures(sweep);

    run_shared_seeds(&search);
    if (!find_best(&search) && goes_on(&search))
        find_nearest(&search);
    json_object_update_new(result, json_pack("{sI sO sI so}", "seeds", (json_int_t)sweep->seeds,
                                             "minimize", sweep->minimize, "setting_count",
                                             (json_int_t)sweep->setting_count, "settings",
                                             take_entries(&search)));
    return search.mistake;
}
