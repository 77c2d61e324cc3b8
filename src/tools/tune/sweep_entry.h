/* A setting's entry in the result of a sweep; docs/reference/results.md lists its fields.
 *
 * How far a setting is run depends on its rivals, and a shard knows only some of those. So until
 * the whole sweep is concluded, an entry also keeps what it needs to be dropped later:
 * "dropped_at", if it once stopped at a failure, and "at_least", if it passed the screen. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* Takes over `params`. */
json_t *sweep_entry_new(uint64_t number, json_t *params, bool has_optional_scenarios);

/* Adds the runs of its next seed. `totals` is the sweep's. */
void sweep_entry_add(json_t *entry, const json_t *runs, uint64_t seed, const char *const *totals);

/* Turns the sums into means, once the last seed is in. */
void sweep_entry_complete(json_t *entry);

/* Notes that it stopped at a failure in `runs`, of the seed after those that it has passed. */
void sweep_entry_stop(json_t *entry, const json_t *runs);

/* These take every figure away. The first needs "dropped_at", and the second "at_least". */
void sweep_entry_drop_failed(json_t *entry);
void sweep_entry_drop_outranked(json_t *entry);

/* Gives a dropped entry each record of `model`, with no value, so that all have the same shape. */
void sweep_entry_name_records(json_t *entry, const json_t *model);

/* What `runs` failed and recorded, as the fields of "fresh". */
json_t *sweep_entry_describe_fresh_failure(const json_t *runs, uint64_t seed,
                                           const char *const *totals);
