/* The settings of a scenario file that are to meet the same seeds, and how they are judged. */
#pragma once

#include "script/script.h"
#include "sim/thread_pool.h"

#define SWEEP_RUN_LIMIT 1000000
#define SWEEP_SETTING_LIMIT 100000

struct sweep {
    /* Set by the caller. The seed in `script` is the first, and its params are the fixed ones. */
    struct script_options script;
    const json_t *scenarios; /* Each has an index and a name. */
    uint64_t seeds;          /* 0 for the file's own number. */
    uint64_t shard;          /* It takes the settings whose number leaves this remainder... */
    uint64_t shards;         /* ...when divided by this. */
    struct pool pool;
    bool is_exhaustive; /* No setting is dropped. */
    bool has_baseline;  /* The first setting is the one in use, and is never dropped. */
    /* Records that are added up over a seed's scenarios, in a list that ends in NULL; or NULL. */
    const char *const *totals;
    /* If set, says by its name that a scenario is optional. To fail one is to rank lower, but not
     * to fail the seed; fresh seeds leave them out. */
    bool (*is_optional)(const char *scenario);
    /* If set, says by its name that a scenario is put off until a setting could be among the best.
     * Every optional one must be. It may record what is minimized only as a number from 0 up, and
     * only if that record is a total or its own. */
    bool (*is_deferred)(const char *scenario);
    /* If set, it may add to the settings' figures, and to `minimize`, before they are ranked. It
     * meets a setting at most once. */
    void (*judge)(void *context, struct sweep *sweep, json_t *settings);
    void *judge_context;

    json_t *vary; /* Names to lists of values. */
    json_t *list; /* Settings given one by one, each of which is crossed with `vary`. */
    json_t *minimize;
    uint64_t setting_count;
    size_t *order; /* Places in `scenarios`, in the order in which they run; or NULL for its own. */

    /* How far it has come, for `pool.on_progress`. */
    const char *stage;
    size_t runs_before;
    size_t runs_in_stage;
};

/* Reads what the file passed to `tune`, which may be NULL, with `vary` laid over it. `params` are
 * the names that the file declares. It must be deinitialised either way. */
bool sweep_read(struct sweep *sweep, json_t *tune, json_t *vary, const json_t *params,
                struct error *error);
void sweep_deinit(struct sweep *sweep);

/* The params of the setting with that number. */
json_t *sweep_setting(const struct sweep *sweep, uint64_t number);

/* How to run a setting's `params` on one of the seeds. The caller frees the options' params. */
struct script_options sweep_options(const struct sweep *sweep, const json_t *params, uint64_t seed);
