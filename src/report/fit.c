#include "report/fit.h"

#include <stdlib.h>

#include "report/text.h"

#define GAP 2

struct slice fit_line(struct slice *text, size_t width)
{
    struct slice line = text_cut(*text, GREATER(width, 2));
    size_t end = line.length;
    while (end && line.length < text->length && text->data[end] != ' ')
        end--;
    line.length = end ? end : line.length;
    *text = slice_trim(slice_skip(*text, line.length));
    return line;
}

/* Columns that are written side by side. */
struct band {
    const struct grid *grid;
    const size_t *cell_widths;
    size_t columns[GRID_COLUMN_LIMIT];
    size_t widths[GRID_COLUMN_LIMIT];
    size_t least_widths[GRID_COLUMN_LIMIT];
    size_t count;
};

static size_t span(const size_t *widths, size_t count)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += widths[i] + (i ? GAP : 0);
    return total;
}

/* A column may shrink to its longest word, and a word is cut if it would take half of the room. */
static void add_column(struct band *band, size_t column, size_t room)
{
    size_t width = 0, least = 0;
    for (size_t i = column; i < band->grid->count; i += band->grid->columns) {
        width = GREATER(width, band->cell_widths[i]);
        for (struct slice rest = slice_of(band->grid->cells[i]); rest.length;) {
            size_t word = text_width(slice_split(&rest, ' '));
            least = GREATER(least, word);
        }
    }
    band->columns[band->count] = column;
    band->widths[band->count] = width;
    band->least_widths[band->count++] = LESSER(least, (room - GAP) / 2);
}

/* Each step narrows the column in which fewest cells would have to wrap. */
static void shrink(struct band *band, size_t room)
{
    while (span(band->widths, band->count) > room) {
        size_t chosen = 0, fewest = SIZE_MAX;
        for (size_t i = 0; i < band->count; i++) {
            size_t wrapped = 0;
            for (size_t cell = band->columns[i]; cell < band->grid->count;
                 cell += band->grid->columns)
                wrapped += band->cell_widths[cell] >= band->widths[i];
            if (band->widths[i] > band->least_widths[i] && wrapped < fewest) {
                chosen = i;
                fewest = wrapped;
            }
        }
        INVARIANT(fewest != SIZE_MAX);
        band->widths[chosen]--;
    }
}

static void end_line(struct buffer *out)
{
    while (out->length && out->data[out->length - 1] == ' ')
        out->length--;
    buffer_append(out, SLICE("\n"));
}

static void write_row(const struct band *band, char *const *cells, const char *indent,
                      struct buffer *out)
{
    struct slice rests[GRID_COLUMN_LIMIT];
    for (size_t i = 0; i < band->count; i++)
        rests[i] = slice_of(cells[band->columns[i]]);
    for (bool has_more = true; has_more; end_line(out)) {
        has_more = false;
        for (size_t i = 0; i < band->count; i++) {
            struct slice line = fit_line(&rests[i], band->widths[i]);
            size_t width = text_width(line);
            int gap = (int)(GREATER(band->widths[i], width) - width),
                before = band->grid->is_numeric[band->columns[i]] ? gap : 0;
            buffer_format(out, "%s%*s%.*s%*s", i ? "  " : indent, before, "", (int)line.length,
                          line.data, gap - before, "");
            has_more |= rests[i].length > 0;
        }
    }
}

static void write_band(const struct band *band, bool has_prose, const char *indent, size_t room,
                       struct buffer *out)
{
    const struct grid *grid = band->grid;
    size_t margin = band->widths[0] + GAP;
    margin = LESSER(margin, room / 4);
    for (size_t first = 0; first < grid->count; first += grid->columns) {
        write_row(band, &grid->cells[first], indent, out);
        struct slice prose =
            slice_of(has_prose && first ? grid->cells[first + grid->columns - 1] : "");
        while (prose.length) {
            buffer_format(out, "%s%*s", indent, (int)margin, "");
            buffer_append(out, fit_line(&prose, room - margin));
            end_line(out);
        }
    }
}

static void write_bands(struct band band, const char *indent, size_t room, struct buffer *out)
{
    const struct grid *grid = band.grid;
    bool has_prose = grid->columns > 1 && !grid->is_numeric[grid->columns - 1];
    size_t columns = grid->columns - has_prose, next = 1;
    do {
        band.count = 0;
        add_column(&band, 0, room);
        for (; next < columns; next++) {
            add_column(&band, next, room);
            if (span(band.least_widths, band.count) > room) {
                band.count--;
                break;
            }
        }
        shrink(&band, room);
        write_band(&band, has_prose && next == columns, indent, room, out);
        buffer_append(out, next < columns ? SLICE("\n") : SLICE(""));
    } while (next < columns);
}

void fit_grid(const struct grid *grid, const char *indent, size_t width, struct buffer *out)
{
    INVARIANT(width >= strlen(indent) + 4 * GAP);
    if (!grid_has_rows(grid))
        return;
    size_t *cell_widths = xcalloc(grid->count, sizeof(size_t)), room = width - strlen(indent);
    for (size_t i = 0; i < grid->count; i++)
        cell_widths[i] = text_width(slice_of(grid->cells[i]));
    struct band whole = {grid, .cell_widths = cell_widths};
    while (whole.count < grid->columns)
        add_column(&whole, whole.count, room);
    if (span(whole.widths, whole.count) <= room)
        grid_write_plain(grid, indent, out);
    else
        write_bands(whole, indent, room, out);
    free(cell_widths);
}
