/* Runs some of a sweep's settings on the shared seeds, on every thread. What becomes of each is the
 * same for any number of threads. */
#pragma once

#include "tools/tune/sweep_seed.h"

enum candidate_state {
    CANDIDATE_WAITING,
    CANDIDATE_SCREENED, /* It passed the screen on every seed. */
    CANDIDATE_STOPPED,  /* At its first failure. */
    CANDIDATE_COMPLETE,
};

struct candidate {
    json_t *entry;
    enum candidate_state state;
    json_t *screened; /* The runs of each seed's screen, which a later stage goes on from. */
    /* During a stage: the seed whose runs are added next, and the lowest that is known to fail. */
    uint64_t next_seed;
    _Atomic uint64_t failed_seed;
};

/* Each candidate goes on from the last seed that its entry has. If a scenario has a mistake,
 * returns a description of it. */
json_t *sweep_stage_run(struct sweep *sweep, struct candidate *const *candidates, size_t count,
                        enum sweep_depth depth);
