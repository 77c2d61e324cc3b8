/* What a rig measured, as the JSON that scenarios read and every report is made from. Times are in
 * milliseconds, and a figure with no samples is null. */
#pragma once

#include "plan/rig.h"

#define RESULT_FORMAT 1

/* A string of valid UTF-8, whatever the bytes are, so that no user's text can lose a report. */
json_t *result_text(struct slice text);
/* Takes the password out of each Redis URL in any string of `json`. Returns `json`. */
json_t *result_mask(json_t *json);
/* Null for NEVER. */
json_t *result_time(int64_t time_ns);

/* JSON text, for the caller to free. `flags` are jansson's. */
char *result_dump(const json_t *json, size_t flags);

json_t *result_statistics(const struct statistics *statistics);
json_t *result_fault(const struct dependency *dependency, const struct rule *rule);
json_t *result_transition(const struct dependency *dependency,
                          const struct logged_transition *entry);

/* Adds the duration, Squall's own lag, notes, marks, and the dependencies, phases, transitions,
 * faults and timeline to `result`. */
void result_add_measurements(json_t *result, struct rig *rig);
