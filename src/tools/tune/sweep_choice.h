/* What a sweep's figures say. It reads the result's JSON alone, so merged shards say the same. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* After the best, this many settings that were screened are run in full too, for comparison. */
#define SWEEP_RUNNERS_UP 2

/* A list of entries from best to worst: first those that passed every seed, by their optional
 * failures and then the means of `minimize` in order; then the rest, by how near they came. One
 * that has only been screened stands where it would if its bounds were its means. */
json_t *sweep_rank(const json_t *entries, const json_t *minimize);

/* The same list from the nearest to holding: by the seeds passed, shared and then fresh; then by
 * the scenarios failed; then by how far the expectations were from their bounds. */
json_t *sweep_rank_by_nearness(const json_t *entries, const json_t *minimize);

/* Gives each setting its "rank" and "on_front", and the result its "best", "passed" and "nearest".
 * A part of a sweep has no best. A whole one drops the same settings however it was split, and
 * fails if no scenario records a name that is to be minimized. */
bool sweep_conclude(json_t *result, struct error *error);

/* Joins a list of shards' results, which it changes. Returns NULL unless they are all of one sweep.
 */
json_t *sweep_merge(const json_t *shards, struct error *error);
