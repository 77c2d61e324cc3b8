#include "report/pages/page.h"

#include <stdlib.h>

#include "report/fit.h"
#include "report/remarks.h"
#include "report/text.h"
#include "json/fields.h"

static bool is_builtin_suite(const json_t *result)
{
    return json_object_get(result, "battery") != NULL;
}

void page_of_settings(const struct page *page, const json_t *result)
{
    if (is_builtin_suite(result))
        page_of_trials(page, result);
    (is_builtin_suite(result) ? page_of_outcomes : page_of_ranks)(page, result);
}

void page_of_result(const struct page *page, const json_t *result)
{
    if (text_at_is(result, "mode", "audit"))
        page_of_audit(page, result);
    else if (text_at_is(result, "mode", "explore"))
        page_of_explore(page, result);
    else if (json_object_get(result, "findings"))
        page_of_findings(page, result);
    else if (json_object_get(result, "admitted"))
        page_of_replay(page, result);
    else if (text_at_is(result, "mode", "exec"))
        page_of_exec(page, result);
    else if (text_at_is(result, "mode", "serve"))
        page_of_serve(page, result);
    else
        (is_builtin_suite(result) ? page_of_builtin_suite : page_of_sweep)(page, result);
    if (is_builtin_suite(result) && page->style == PAGE_MARKDOWN)
        page_of_outcomes(page, result);
}

/* A blank line parts the blocks. */
static void begin_block(const struct page *page)
{
    struct slice text = buffer_slice(page->out);
    if (text.length > 1 && text.data[text.length - 2] != '\n')
        buffer_append(page->out, SLICE("\n"));
}

static void add_html(const struct page *page, const char *tag, struct slice text)
{
    buffer_format(page->out, "<%s>", tag);
    text_append_html(page->out, text);
    buffer_format(page->out, "</%s>", tag);
}

static void add_plain(const struct page *page, struct slice text)
{
    struct buffer plain = {0};
    text_append_plain(&plain, text);
    for (struct slice rest = buffer_slice(&plain); rest.length;) {
        buffer_append(page->out, fit_line(&rest, page->text_width ? page->text_width : SIZE_MAX));
        buffer_append(page->out, rest.length ? SLICE("\n") : SLICE(""));
    }
    buffer_deinit(&plain);
}

static void add_block(const struct page *page, bool is_heading, const char *format,
                      va_list arguments)
{
    char *text = xvformat(format, arguments);
    begin_block(page);
    if (page->style == PAGE_HTML) {
        add_html(page, is_heading ? "h2" : "p", slice_of(text));
    } else if (page->style == PAGE_MARKDOWN) {
        buffer_append(page->out, is_heading ? SLICE("### ") : SLICE(""));
        text_append_markdown(page->out, text);
    } else {
        add_plain(page, slice_of(text));
    }
    buffer_append(page->out, SLICE("\n"));
    free(text);
}

void page_say(const struct page *page, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_block(page, false, format, arguments);
    va_end(arguments);
}

void page_heading(const struct page *page, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_block(page, true, format, arguments);
    va_end(arguments);
}

void page_error(const struct page *page, const char *prefix, const json_t *error)
{
    struct buffer text = {0};
    const json_t *output = json_object_get(error, "output");
    page_say(page, "%s: %s", prefix, text_at(error, "message"));
    if (output)
        buffer_format(&text, "the command %s\n",
                      json_string_length(output) ? "last printed:" : "printed nothing");
    remarks_of_output(text_at(error, "output"), "", &text);
    page_code(page, buffer_slice(&text));
    buffer_deinit(&text);
}

void page_code(const struct page *page, struct slice lines)
{
    if (lines.length)
        begin_block(page);
    if (lines.length && page->style == PAGE_HTML)
        add_html(page, "pre", lines);
    while (lines.length && page->style != PAGE_HTML) {
        /* Indented code has no closing mark that a user's text could hold. */
        buffer_append(page->out, page->style == PAGE_MARKDOWN ? SLICE("    ") : SLICE(""));
        text_append_plain(page->out, slice_split(&lines, '\n'));
        buffer_append(page->out, SLICE("\n"));
    }
}

void page_append_command(const struct page *page, struct buffer *lines, const char *prefix,
                         const char *command)
{
    const char *arguments = strchr(command, ' ');
    if (!arguments)
        return;
    buffer_append(lines, slice_of(prefix));
    text_append_shell_word(lines, page->program ? page->program : "squall");
    buffer_format(lines, "%s\n", arguments);
}

void page_grid(const struct page *page, struct grid *grid)
{
    if (!page->is_brief && grid_has_rows(grid)) {
        begin_block(page);
        if (page->style == PAGE_PLAIN && page->table_width)
            fit_grid(grid, "  ", page->table_width, page->out);
        else if (page->style == PAGE_PLAIN)
            grid_write_plain(grid, "  ", page->out);
        else
            (page->style == PAGE_HTML ? grid_write_html : grid_write_markdown)(grid, page->out);
    }
    grid_deinit(grid);
}

void page_remarks(const struct page *page, const json_t *remarks)
{
    struct buffer text = {0};
    for (size_t i = 0; i < json_array_size(remarks); i++) {
        const json_t *remark = json_array_get(remarks, i);
        buffer_format(&text, "%s:%.0f: %s: %s: %s\n", text_at(remark, "file"),
                      number_at(remark, "line"), text_at(remark, "field"),
                      text_at_is(remark, "id", "assumption") ? "note" : "warning",
                      text_at(remark, "message"));
    }
    page_code(page, buffer_slice(&text));
    buffer_deinit(&text);
}
