/* The commands that repeat the failures of a sweep. */
#pragma once

#include "base/buffer.h"
#include "cli/options.h"

/* Append what all of a sweep's commands begin with. That of a config spells out `traffic`, so that
 * it needs no log. */
void tune_repeat_of_scenario(struct buffer *start, const struct options *options);
void tune_repeat_of_config(struct buffer *start, const struct options *options,
                           const struct usual_traffic *traffic);

/* Gives each "failure" in the result its "repeat". */
void tune_repeat_add(json_t *result, const struct sweep *sweep, struct slice start);
