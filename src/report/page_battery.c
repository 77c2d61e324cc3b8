/* Today's breaker settings beside the best that the battery found. */

#include "plan/fields.h"
#include "report/remarks.h"
#include "report/settings.h"
#include "report/text.h"

/* Today's, and the first few of the rest. */
#define COLUMN_LIMIT 4

/* As a share of ordinary attempts. */
#define NOTABLE_TIMEOUTS 0.005

static const struct {
    const char *title;
    const char *record;
    const char *limit; /* For a time, the record of how long the trial waited for it. */
} measures[] = {
    {"time to open in an outage", "time_to_open", "outage_length"},
    {"calls wasted in that outage", "calls_wasted", NULL},
    {"time to open in a slowdown", "time_to_open_when_slow", "slowdown_length"},
    {"time to close after recovery", "time_to_close", "recovery_limit"},
    {"flapping: opens at 50% errors", "flaps", NULL},
};

static const json_t *record_of(const json_t *setting, const char *name)
{
    return json_object_get(json_object_get(setting, "records"), name);
}

static void add_false_opens(struct grid *grid, const json_t *setting)
{
    const json_t *opens = record_of(setting, "false_opens_per_day"),
                 *interval = json_object_get(opens, "interval");
    grid_cell(grid, "%s (%.0f-%.0f)", mean_text(opens).text,
              floor(json_number_value(json_array_get(interval, 0))),
              ceil(json_number_value(json_array_get(interval, 1))));
}

/* A mean of only the seeds on which it happened would flatter. */
static void add_time(struct grid *grid, const json_t *setting, const json_t *figures,
                     const json_t *limit)
{
    double count = number_at(figures, "count"), seeds = number_at(setting, "seeds");
    if (number_at(limit, "count") == 0)
        grid_cell(grid, "-");
    else if (count == 0)
        grid_cell(grid, "not in %s", time_at(limit, "mean").text);
    else if (count < seeds)
        grid_cell(grid, "%s on %.0f of %.0f", time_at(figures, "mean").text, count, seeds);
    else
        grid_cell(grid, "%s", time_at(figures, "mean").text);
}

static void add_row(struct grid *grid, const char *title, const json_t *columns,
                    void (*add)(struct grid *grid, const json_t *setting))
{
    grid_cell(grid, "%s", title);
    for (size_t i = 0; i < json_array_size(columns); i++)
        add(grid, json_array_get(columns, i));
}

static void add_measures(struct grid *grid, const json_t *columns)
{
    add_row(grid, "false opens a day (95% interval)", columns, add_false_opens);
    for (size_t row = 0; row < COUNT_OF(measures); row++) {
        grid_cell(grid, "%s", measures[row].title);
        for (size_t i = 0; i < json_array_size(columns); i++) {
            const json_t *setting = json_array_get(columns, i),
                         *figures = record_of(setting, measures[row].record);
            if (measures[row].limit)
                add_time(grid, setting, figures, record_of(setting, measures[row].limit));
            else
                grid_cell(grid, "%s", mean_text(figures).text);
        }
    }
    add_row(grid, "seeds passed (95% interval)", columns, setting_cell_of_passes);
    add_row(grid, "fresh seeds", columns, setting_cell_of_fresh_seeds);
}

static void add_table(const struct page *page, const json_t *columns, const json_t *best)
{
    struct grid grid = {0};
    grid_heading(&grid, "", false);
    for (size_t i = 0; i < json_array_size(columns); i++)
        grid_heading(&grid,
                     !i                                   ? "today"
                     : json_array_get(columns, i) == best ? "best"
                                                          : "other",
                     true);
    json_t *differences = settings_differences(columns), *value;
    const char *key;
    json_object_foreach (differences, key, value) {
        grid_cell(&grid, "%s", key);
        for (size_t i = 0; i < json_array_size(columns); i++)
            setting_cell_of_param(&grid, json_array_get(columns, i), key);
    }
    json_decref(differences);
    for (size_t i = 0; i < grid.columns; i++)
        grid_cell(&grid, "%s", "");
    add_measures(&grid, columns);
    page_grid(page, &grid);
}

/* The best comes next to today's, and those that failed their fresh seeds are passed over. */
static json_t *columns_of(const json_t *result, json_t *today)
{
    json_t *ranked = settings_by_rank(result), *columns = json_pack("[O]", today);
    size_t first = (size_t)fmax(number_at(json_object_get(result, "best"), "rank") - 1, 0);
    for (size_t i = first; i < json_array_size(ranked) && json_array_size(columns) < COLUMN_LIMIT;
         i++)
        if (json_array_get(ranked, i) != today)
            json_array_append(columns, json_array_get(ranked, i));
    json_decref(ranked);
    return columns;
}

static void add_traffic(const struct page *page, const json_t *battery)
{
    struct buffer latency = {0};
    json_t *delay = json_object_get(battery, "latency"), *value;
    const char *key;
    buffer_append(&latency, slice_of(text_at(battery, "latency")));
    json_object_foreach (delay, key, value)
        buffer_format(&latency, "%s%s %s", latency.length ? ", " : "", key, text_at(delay, key));
    double replicas = number_at(battery, "replicas");
    page_say(
        page,
        "%s%s%s at %g requests a second on %.0f replica%s, with %s errors and a latency of %s:",
        text_at(battery, "instance"), *text_at(battery, "profile") ? " under the profile " : "",
        text_at(battery, "profile"), number_at(battery, "rate"), replicas, plural(replicas),
        share_text(number_at(battery, "error_rate")).text, buffer_slice(&latency).data);
    buffer_deinit(&latency);
}

static void add_basis(const struct page *page, const json_t *today)
{
    double timeouts = number_at(record_of(today, "ordinary_timeouts"), "mean");
    page_say(page,
             "False opens are extrapolated from %.3g ordinary hours of each setting, and from the "
             "fresh seeds of one that passed them. The outage lasts %s, and 50%% errors last %s.",
             number_at(record_of(today, "ordinary_hours"), "mean") * number_at(today, "seeds"),
             time_at(record_of(today, "outage_length"), "mean").text,
             time_at(record_of(today, "partial_length"), "mean").text);
    if (timeouts >= NOTABLE_TIMEOUTS)
        page_say(page,
                 "warning: the time limiter cuts off %s of ordinary calls, and the breaker counts "
                 "them as failures.",
                 share_text(timeouts).text);
}

void page_of_trials(const struct page *page, const json_t *result)
{
    json_t *today = json_object_get(result, "today"), *columns = columns_of(result, today);
    add_traffic(page, json_object_get(result, "battery"));
    add_table(page, columns, json_object_get(result, "best"));
    add_basis(page, today);
    json_decref(columns);
}

void page_of_battery(const struct page *page, const json_t *result)
{
    const json_t *battery = json_object_get(result, "battery"),
                 *best = json_object_get(result, "best");
    json_t *today = json_object_get(result, "today"), *columns = columns_of(result, today);
    page_remarks(page, json_object_get(battery, "remarks"));
    if (!page->is_brief)
        page_of_trials(page, result);
    page_failures_of(page, "Today's setting", today);
    if (best == today) {
        page_say(page, "Today's setting is the best of the %.0f that were tried.",
                 number_at(result, "setting_count"));
    } else if (json_is_object(best)) {
        if (number_at(today, "pass_rate") == 1 && !json_object_get(today, "fresh"))
            page_say(page, "Today's setting passed every trial too, on %s.",
                     seeds_used(result).text);
        page_say(page, "The best of the %.0f that were tried, to paste over the same keys%s:",
                 number_at(result, "setting_count"),
                 *text_at(battery, "profile") ? " in that profile's document" : "");
        page_code(page, slice_of(text_at(result, "yaml")));
        if (*text_at(result, "properties")) {
            page_say(page, "Or as properties:");
            page_code(page, slice_of(text_at(result, "properties")));
        }
    } else {
        page_failures_of(page, "The nearest other", json_array_get(columns, 1));
        page_say(page,
                 "No setting held in every trial. --vary KEY=A,B,C tries values of your own.");
    }
    json_decref(columns);
}
