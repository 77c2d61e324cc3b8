/* Plain text that is no wider than a terminal. */
#pragma once

#include "report/grid.h"

/* Takes from `text` the words that fit in `width` columns, or the start of one that does not. */
struct slice fit_line(struct slice *text, size_t width);

/* As `grid_write_plain`, if that fits in `width` columns. Otherwise a last column of prose goes
 * under its row, and cells wrap between words. If that is not enough either, the columns are dealt
 * into several tables, each of which repeats the first. */
void fit_grid(const struct grid *grid, const char *indent, size_t width, struct buffer *out);
