#include "report/terminal/console.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/text/suggest.h"
#include "report/pages/page.h"
#include "report/remarks.h"
#include "report/tables.h"
#include "report/terminal/async_writer.h"
#include "report/text.h"
#include "json/fields.h"

#define INDENT "  "
#define ERASE_LINE "\r\033[K"
#define DEFAULT_WIDTH 80
#define LEAST_WIDTH 40
#define LOG_WIDTH 100 /* For tables that go to a pipe or a file. */

enum colour { DIM = 2, RED = 31, GREEN = 32, YELLOW = 33 };

struct console console_open(FILE *stream, const char *program, bool is_quiet)
{
    const char *no_colour = getenv("NO_COLOR");
    bool is_terminal = isatty(fileno(stream)) && !slice_is(slice_of(getenv("TERM")), "dumb");
    return (struct console){
        .stream = stream,
        .program = program,
        .is_terminal = is_terminal,
        .has_colour = is_terminal && !(no_colour && *no_colour),
        .is_quiet = is_quiet,
    };
}

void console_never_wait(struct console *console)
{
    console->async_writer =
        async_writer_new(fcntl(fileno(console->stream), F_DUPFD_CLOEXEC, 0),
                         "(lines were dropped here, since none was being read)\n");
}

void console_close(struct console *console)
{
    if (console->async_writer)
        async_writer_close(console->async_writer);
    console->async_writer = NULL;
}

void console_flush(struct console *console, struct buffer *text)
{
    char *all = xformat("%s%s", console->has_live_line ? ERASE_LINE : "", buffer_slice(text).data);
    if (console->async_writer) {
        async_writer_write(console->async_writer, slice_of(all));
    } else {
        fputs(all, console->stream);
        fflush(console->stream);
    }
    free(all);
    console->has_live_line = false;
    buffer_deinit(text);
}

void console_say(struct console *console, const char *format, ...)
{
    if (console->is_quiet)
        return;
    va_list arguments;
    va_start(arguments, format);
    char *text = xvformat(format, arguments);
    va_end(arguments);
    struct buffer line = {0};
    text_append_plain(&line, slice_of(text));
    buffer_append(&line, SLICE("\n"));
    console_flush(console, &line);
    free(text);
}

static size_t terminal_width(const struct console *console)
{
    struct winsize size = {0};
    ioctl(fileno(console->stream), TIOCGWINSZ, &size);
    return size.ws_col ? size.ws_col : DEFAULT_WIDTH;
}

void console_live_line(struct console *console, struct slice line)
{
    if (!console->is_terminal || console->is_quiet)
        return;
    struct buffer plain = {0}, out = {0};
    text_append_plain(&plain, line);
    buffer_append(&out, text_cut(buffer_slice(&plain), terminal_width(console) - 1));
    console_flush(console, &out);
    console->has_live_line = true;
    buffer_deinit(&plain);
}

void console_entry(struct console *console, const json_t *entry)
{
    /* These are sentences of Squall's. The rest are labels, which need their kind. */
    const char *const *sentences =
        NAMES("fault", "fault_end", "transition", "next", "proxy", "real_error", "trouble");
    const char *event = text_at(entry, "event");
    if (console->is_quiet && name_index(slice_of(event), NAMES("trouble", "pause", "abort")) < 0)
        return;
    struct buffer line = {0};
    buffer_format(&line, "%s  ", time_at(entry, "at_ms").text);
    if (name_index(slice_of(event), sentences) < 0)
        buffer_format(&line, "%s: ", event);
    text_append_plain(&line, slice_of(text_at(entry, "text")));
    buffer_append(&line, SLICE("\n"));
    console_flush(console, &line);
}

/* Empties `text`. */
static void paint(const struct console *console, struct buffer *out, enum colour colour,
                  struct buffer *text)
{
    if (console->has_colour && text->length)
        buffer_format(out, "\033[%dm%s\033[0m", colour, text->data);
    else
        buffer_append(out, buffer_slice(text));
    buffer_deinit(text);
}

static enum colour colour_of(enum verdict verdict)
{
    return verdict == VERDICT_PASSED                               ? GREEN
           : verdict == VERDICT_FAILED || verdict == VERDICT_ERROR ? RED
                                                                   : YELLOW;
}

void console_expect(struct console *console, size_t scenario_count)
{
    console->folds_passes = scenario_count > UNFOLDED_LIMIT;
}

static void add_repeat(const struct console *console, const json_t *scenario, struct buffer *out)
{
    const char *arguments = strchr(text_at(scenario, "repeat"), ' ');
    if (!arguments)
        return;
    buffer_append(out, SLICE(INDENT "repeat: "));
    text_append_shell_word(out, console->program);
    text_append_plain(out, slice_of(arguments));
    buffer_append(out, SLICE("\n"));
}

void console_details(struct console *console, const json_t *scenario)
{
    bool has_passed = verdict_of(scenario) == VERDICT_PASSED;
    struct buffer out = {0}, part = {0};
    remarks_of_problems(scenario, INDENT, &part);
    paint(console, &out, RED, &part);
    remarks_of_warnings(scenario, INDENT, &part);
    paint(console, &out, YELLOW, &part);
    if (!has_passed)
        add_repeat(console, scenario, &out);

    if (!console->is_quiet) {
        remarks_of_assumptions(scenario, INDENT, &part);
        /* Of many seeds that all passed, no one is worth its tables. */
        if (number_at(scenario, "pass_rate") < 1)
            tables_each(scenario, TABLE_ROW_LIMIT, tables_write_indented, &part);
    }
    if (has_passed && console->folds_passes)
        console->has_folded |= part.length > 0;
    else
        buffer_append(&out, buffer_slice(&part));
    buffer_deinit(&part);
    if (out.length)
        buffer_append(&out, SLICE("\n"));
    console_flush(console, &out);
}

void console_scenario(struct console *console, const json_t *scenario)
{
    enum verdict verdict = verdict_of(scenario);
    struct buffer out = {0}, part = {0};
    remarks_of_warnings(scenario, "", &part);
    bool is_notable = verdict != VERDICT_PASSED || part.length;
    buffer_deinit(&part);
    if (console->is_quiet && !is_notable)
        return;

    buffer_append(&part, slice_of(verdict_label(verdict)));
    paint(console, &out, colour_of(verdict), &part);
    buffer_append(&out, SLICE("  "));
    text_append_plain(&out, slice_of(scenario_title(scenario)));
    size_t count = json_array_size(json_object_get(scenario, "expectations"));
    if (json_object_get(scenario, "seeds"))
        buffer_format(&part, "  (passed %s)", seeds_passed(scenario).text);
    else if (verdict != VERDICT_ERROR)
        buffer_format(&part, "  (%zu expectation%s, %s)", count, plural((double)count),
                      time_at(scenario, "duration_ms").text);
    paint(console, &out, DIM, &part);
    buffer_append(&out, SLICE("\n"));
    console_flush(console, &out);
    console_details(console, scenario);
}

void console_totals(struct console *console, const json_t *result)
{
    struct buffer out = {0}, totals = {0};
    if (console->has_folded)
        buffer_append(&totals, SLICE("For the details of a scenario that passed, run it alone with "
                                     "--filter, or use --html.\n"));
    paint(console, &out, DIM, &totals);
    remarks_of_totals(result, &totals);
    paint(console, &out, flag_at(result, "passed") ? GREEN : RED, &totals);
    buffer_format(&out, " (%s)\n", seeds_used(result).text);
    console_flush(console, &out);
}

void console_page(struct console *console, const json_t *result)
{
    struct buffer out = {0};
    struct page page = {.out = &out, .is_brief = console->is_quiet, .program = console->program};
    /* A sweep's tables have as many columns as the user has params. In a log, a paragraph stays one
     * line, so that it can be searched. */
    if (json_object_get(result, "settings")) {
        size_t width = terminal_width(console);
        page.text_width = console->is_terminal ? GREATER(width, LEAST_WIDTH) : 0;
        page.table_width = console->is_terminal ? page.text_width : LOG_WIDTH;
    }
    page_of_result(&page, result);
    console_flush(console, &out);
}
