#include "plan/fields.h"
#include "report/page.h"
#include "report/text.h"

void page_of_transitions(const struct page *page, const json_t *result)
{
    struct grid grid = {0};
    const json_t *entry;
    size_t count = json_array_size(json_object_get(result, "transitions"));
    grid_heading(&grid, "at", true);
    grid_heading(&grid, "became", false);
    grid_heading(&grid, "reason", false);
    EACH_AT (entry, result, "transitions") {
        if (grid_is_full(&grid, PAGE_ROW_LIMIT, count))
            break;
        grid_cell(&grid, "%s",
                  *text_at(entry, "time") ? text_at(entry, "time") : time_at(entry, "at_ms").text);
        grid_cell(&grid, "%s", text_at(entry, "to"));
        grid_cell(&grid, "%s", text_at(entry, "reason"));
    }
    page_grid(page, &grid);
}

void page_of_replay(const struct page *page, const json_t *result)
{
    const json_t *summary = json_object_get(result, "summary");
    double calls = number_at(summary, "calls"), opens = number_at(summary, "opens"),
           refused = number_at(summary, "refused");
    double skipped = number_at(result, "skipped_lines"), timeouts = number_at(summary, "timeouts");
    page_remarks(page, json_object_get(result, "remarks"));
    page_of_transitions(page, result);
    if (flag_at(result, "interrupted"))
        page_say(page, "Interrupted: this is only the start of the file.");
    const json_t *note;
    EACH_AT (note, result, "notes")
        page_say(page, "warning: %s.", json_is_string(note) ? json_string_value(note) : "");
    if (skipped > 0)
        page_say(page, "warning: %.0f line%s could not be read, and %s left out.", skipped,
                 plural(skipped), skipped == 1 ? "was" : "were");
    /* In a trace, which has no dates, these are the errors that it marks as ignored. */
    double abandoned = *text_at(summary, "start") ? number_at(summary, "abandoned") : 0;
    if (abandoned > 0)
        page_say(page,
                 "warning: the caller left %.0f call%s before the answer, which is not taken for a "
                 "failure. If it timed out, add 499 to the breaker's failures, or set a timeout "
                 "just below its own.",
                 abandoned, plural(abandoned));

    struct buffer text = {0};
    buffer_format(&text, "%.0f call%s in %s%s%s, of which %.0f failed", calls, plural(calls),
                  time_at(summary, "duration_ms").text, *text_at(summary, "start") ? " from " : "",
                  text_at(summary, "start"), number_at(summary, "failures"));
    if (timeouts > 0)
        buffer_format(&text, " (%.0f by the config's timeout)", timeouts);
    page_say(page, "%s.", text.data);
    buffer_deinit(&text);
    if (opens > 0 || refused > 0)
        page_say(page,
                 "The breaker would have opened %.0f time%s, for %s in all, and refused %.0f "
                 "call%s, %.0f of them good.",
                 opens, plural(opens), time_at(summary, "open_time").text, refused, plural(refused),
                 number_at(summary, "good_refused"));
    else
        page_say(page, "The breaker would never have opened.");
}
