#include "tools/tune/sweep_fresh.h"

#include <stdlib.h>

#include "tools/tune/sweep_entry.h"
#include "tools/tune/sweep_seed.h"
#include "json/fields.h"

/* For each of the shared seeds. */
#define FRESH_SEEDS_PER_SEED 10

struct trial {
    const struct sweep *sweep;
    const json_t *entry;
    uint64_t first_seed;
    json_t **failed_runs; /* By index, when confirming. */
    /* When counting: it stops once there are `enough`. */
    atomic_size_t failures;
    size_t enough;
};

static json_t *run_seed(const struct trial *trial, size_t index, enum sweep_depth depth)
{
    json_t *runs = json_array();
    sweep_seed_run(trial->sweep, json_object_get(trial->entry, "params"), trial->first_seed + index,
                   depth, runs);
    return runs;
}

static bool confirm_seed(void *context, size_t index)
{
    const struct trial *trial = context;
    json_t *runs = run_seed(trial, index, SWEEP_IN_FULL);
    if (sweep_seed_failure(runs))
        trial->failed_runs[index] = runs;
    else
        json_decref(runs);
    return !trial->failed_runs[index];
}

static size_t begin_stage(struct sweep *sweep, const char *stage, size_t seeds_before)
{
    sweep->stage = stage;
    sweep->runs_before = seeds_before;
    return sweep->runs_in_stage = sweep->seeds * FRESH_SEEDS_PER_SEED;
}

void sweep_fresh_confirm(struct sweep *sweep, json_t *entry)
{
    size_t count = begin_stage(sweep, "confirming on fresh seeds", 0);
    struct trial trial = {sweep, entry, sweep->seeds,
                          .failed_runs = xcalloc(count, sizeof(json_t *))};
    size_t passes = pool_run(&sweep->pool, count, confirm_seed, &trial);
    if (!*sweep->pool.interrupt) {
        json_t *fresh =
            json_pack("{sb sI}", "passed", passes == count, "passes", (json_int_t)passes);
        uint64_t seed = sweep->script.testbed.seed + sweep->seeds + passes;
        if (passes < count)
            json_object_update_new(fresh, sweep_entry_describe_fresh_failure(
                                              trial.failed_runs[passes], seed, sweep->totals));
        json_object_set_new(entry, "fresh", fresh);
    }
    for (size_t i = passes; i < count; i++)
        json_decref(trial.failed_runs[i]);
    free(trial.failed_runs);
}

static bool count_seed(void *context, size_t index)
{
    struct trial *trial = context;
    json_t *runs = run_seed(trial, index, SWEEP_UNTIL_FAILURE);
    trial->failures += sweep_seed_failure(runs) != NULL;
    json_decref(runs);
    return trial->failures < trial->enough;
}

/* The fresh seeds that it fails, or else some number from `enough` up. */
static size_t count_failures(struct sweep *sweep, const json_t *entry, size_t enough)
{
    size_t known = (size_t)number_at(json_object_get(entry, "fresh"), "passes") + 1,
           count = begin_stage(sweep, "finding the nearest", known);
    struct trial trial = {sweep, entry, sweep->seeds + known, .failures = 1, .enough = enough};
    if (trial.failures < enough)
        pool_run(&sweep->pool, count - known, count_seed, &trial);
    return trial.failures;
}

void sweep_fresh_find_nearest(struct sweep *sweep, const json_t *entries)
{
    json_t *nearest = NULL, *entry;
    size_t fewest = SIZE_MAX, i;
    json_array_foreach (entries, i, entry) {
        size_t failures = count_failures(sweep, entry, fewest);
        if (*sweep->pool.interrupt)
            return;
        nearest = failures < fewest ? entry : nearest;
        fewest = LESSER(failures, fewest);
    }
    if (nearest)
        json_object_update_new(json_object_get(nearest, "fresh"),
                               json_pack("{sI sI}", "seeds",
                                         (json_int_t)sweep->seeds * FRESH_SEEDS_PER_SEED,
                                         "seeds_failed", (json_int_t)fewest));
}
