/* What the pages of a sweep share. */
#pragma once

#include "base/text/units.h"
#include "report/pages/page.h"

/* The result's settings in the order of their ranks. */
json_t *settings_by_rank(const json_t *result);

/* The names of the params that differ among a list of settings, as an object's keys. */
json_t *settings_differences(const json_t *settings);

/* It passed every seed that it met. */
bool setting_holds(const json_t *setting);

/* Cells about one setting. */
void setting_cell_of_param(struct grid *grid, const json_t *setting, const char *name);
void setting_cell_of_passes(struct grid *grid, const json_t *setting);
void setting_cell_of_fresh_seeds(struct grid *grid, const json_t *setting);

/* A mean to three figures, or from 100 up as a whole number; "-" if there is none. */
struct short_text mean_text(const json_t *figures);

/* Whether a record is in milliseconds: it says so, or has a name such as "time_to_open". */
bool record_is_time(const char *name, const json_t *figures);

/* Its first failure, on a shared seed or else a fresh one; or NULL. */
const json_t *setting_failure(const json_t *setting);

/* Appends "LABEL: expected A, got B", or the failure's message. */
void failure_append_reason(struct buffer *out, const json_t *failure);

/* Appends "NAME=VALUE, ..." for the params in `names`, an object. */
void setting_append_name(struct buffer *out, const json_t *setting, json_t *names);

/* Appends a sentence on how many of the shared and the fresh seeds it passed. */
void setting_append_passes(struct buffer *out, const json_t *result, const json_t *setting);

/* Says which scenarios the setting failed, and on how many seeds. */
void page_failures_of(const struct page *page, const char *subject, const json_t *setting);

/* Shows its first failure, if the result has it, and the command that repeats that. */
void page_first_failure_of(const struct page *page, const json_t *setting);

/* If the result is of a part of a sweep, says so and returns true. */
bool page_of_part(const struct page *page, const json_t *result);

/* How many settings were dropped for that reason. */
size_t settings_dropped(const json_t *result, const char *reason);
