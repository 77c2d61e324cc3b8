#include "tools/tune/sweep_stage.h"

#include <inttypes.h>
#include <stdlib.h>

#include "tools/tune/sweep_entry.h"
#include "json/fields.h"
#include "json/json_value.h"

/* Runs are kept until this many seeds are in, and then added up in order. So sums, which depend on
 * their order, are the same for any number of threads. */
#define BLOCK_SIZE 4096

/* With more candidates than this, the first seed alone keeps the threads busy. */
#define FEW_CANDIDATES 8

/* Each candidate in turn on `seeds` seeds from `first_seed`. A job is one of those pairs. */
struct round {
    struct sweep *sweep;
    struct candidate *const *candidates;
    enum sweep_depth depth;
    uint64_t first_seed;
    uint64_t seeds;
    size_t first_job; /* Of the block. */
    json_t *runs[BLOCK_SIZE];
};

static struct candidate *candidate_at(const struct round *round, size_t index)
{
    return round->candidates[(round->first_job + index) / round->seeds];
}

static uint64_t seed_at(const struct round *round, size_t index)
{
    return round->first_seed + (round->first_job + index) % round->seeds;
}

static void lower_failed_seed(struct candidate *candidate, uint64_t seed)
{
    uint64_t known = candidate->failed_seed;
    while (seed < known && !atomic_compare_exchange_weak(&candidate->failed_seed, &known, seed))
        continue;
}

static bool run_job(void *context, size_t index)
{
    struct round *round = context;
    struct candidate *candidate = candidate_at(round, index);
    uint64_t seed = seed_at(round, index);
    if (seed < candidate->next_seed || seed > candidate->failed_seed)
        return true;
    json_t *screened = json_array_get(candidate->screened, seed),
           *runs = round->runs[index] = screened ? json_copy(screened) : json_array();
    sweep_seed_run(round->sweep, json_object_get(candidate->entry, "params"), seed, round->depth,
                   runs);
    if (round->depth != SWEEP_IN_FULL && sweep_seed_failure(runs))
        lower_failed_seed(candidate, seed);
    return !sweep_seed_mistake(runs);
}

/* A copy of a mistake that says which run it was in. */
static json_t *describe_mistake(json_t *mistake, const json_t *entry, uint64_t seed)
{
    json_t *copy = json_copy(mistake);
    char *params = result_dump(json_object_get(entry, "params"), 0);
    json_object_set_new(copy, "message",
                        json_sprintf("%s (on seed %" PRIu64 ", with %s)",
                                     text_at(mistake, "message"), seed, params));
    free(params);
    return copy;
}

/* A thread may have begun a seed before an earlier one failed. Such runs are ignored. */
static json_t *add_job(const struct round *round, size_t index)
{
    const struct sweep *sweep = round->sweep;
    struct candidate *candidate = candidate_at(round, index);
    json_t *runs = round->runs[index];
    uint64_t seed = sweep->script.testbed.seed + seed_at(round, index);
    if (!runs || seed_at(round, index) != candidate->next_seed || sweep_seed_is_interrupted(runs))
        return NULL;
    if (sweep_seed_mistake(runs))
        return describe_mistake(sweep_seed_mistake(runs), candidate->entry, seed);
    if (round->depth != SWEEP_IN_FULL && sweep_seed_failure(runs)) {
        sweep_entry_stop(candidate->entry, runs);
        candidate->state = CANDIDATE_STOPPED;
        return NULL;
    }
    if (round->depth == SWEEP_SCREEN)
        json_array_append(candidate->screened, runs);
    else
        sweep_entry_add(candidate->entry, runs, seed, sweep->totals);
    if (++candidate->next_seed < sweep->seeds)
        return NULL;
    candidate->state = round->depth == SWEEP_SCREEN ? CANDIDATE_SCREENED : CANDIDATE_COMPLETE;
    if (candidate->state == CANDIDATE_COMPLETE)
        sweep_entry_complete(candidate->entry);
    return NULL;
}

static json_t *run_round(struct round *round, size_t candidates)
{
    struct sweep *sweep = round->sweep;
    size_t jobs = candidates * round->seeds;
    json_t *mistake = NULL;
    for (round->first_job = 0; round->first_job < jobs && !mistake && !*sweep->pool.interrupt;) {
        size_t count = LESSER(jobs - round->first_job, BLOCK_SIZE);
        sweep->runs_before = candidates * round->first_seed + round->first_job;
        /* The pool stops at a mistake. If that run is one to ignore, the next block begins there.
         */
        size_t done = pool_run(&sweep->pool, count, run_job, round) + 1;
        done = LESSER(done, count);
        for (size_t i = 0; i < count; i++) {
            mistake = mistake || i >= done ? mistake : add_job(round, i);
            json_decref(round->runs[i]);
            round->runs[i] = NULL;
        }
        round->first_job += done;
    }
    return mistake;
}

json_t *sweep_stage_run(struct sweep *sweep, struct candidate *const *candidates, size_t count,
                        enum sweep_depth depth)
{
    for (size_t i = 0; i < count; i++) {
        INVARIANT(candidates[i]->state != CANDIDATE_COMPLETE);
        candidates[i]->next_seed = (uint64_t)number_at(candidates[i]->entry, "seeds");
        candidates[i]->failed_seed = UINT64_MAX;
        if (depth == SWEEP_SCREEN)
            candidates[i]->screened = json_array();
    }
    sweep->runs_in_stage = count * sweep->seeds;
    /* Most settings that fail do so on the first seed, and no thread should have begun the next. */
    bool is_split = depth != SWEEP_IN_FULL && count > FEW_CANDIDATES;
    struct round *round = NEW(struct round);
    *round = (struct round){sweep, candidates, depth, .seeds = is_split ? 1 : sweep->seeds};
    json_t *mistake = run_round(round, count);
    round->first_seed = round->seeds;
    round->seeds = sweep->seeds - round->first_seed;
    mistake = mistake ? mistake : run_round(round, count);
    free(round);
    return mistake;
}
