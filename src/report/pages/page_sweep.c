#include "report/pages/sweep_settings.h"
#include "report/remarks.h"
#include "report/shell.h"
#include "report/text.h"
#include "json/fields.h"

/* Of params, and again of records. */
#define COLUMN_LIMIT 12

/* The records to show, as an object's keys: those that are minimized, or else all. */
static json_t *records_shown(const json_t *result)
{
    json_t *names = json_object(), *item;
    EACH_AT (item, result, "minimize")
        json_object_set_new(names, json_string_value(item), json_null());
    if (!json_object_size(names))
        EACH_AT (item, result, "settings")
            json_object_update(names, json_object_get(item, "records"));
    return names;
}

static size_t list_keys(json_t *object, const char *keys[COLUMN_LIMIT])
{
    const char *key;
    json_t *value;
    size_t count = 0;
    json_object_foreach (object, key, value)
        if (count < COLUMN_LIMIT)
            keys[count++] = key;
    return count;
}

/* A time that was 0 on every seed of one setting has its unit from the others. */
static bool is_time(const json_t *result, const char *record)
{
    const json_t *setting;
    EACH_AT (setting, result, "settings")
        if (record_is_time(record, json_object_get(json_object_get(setting, "records"), record)))
            return true;
    return false;
}

/* A mean of only the seeds that gave a value would flatter, unless it says so. */
static void add_mean(struct grid *grid, const json_t *setting, const char *record, bool has_unit)
{
    const json_t *figures = json_object_get(json_object_get(setting, "records"), record);
    double count = number_at(figures, "count"), seeds = number_at(setting, "seeds"),
           mean_ms = number_at(figures, "mean");
    bool is_duration = has_unit && mean_ms >= 0 && mean_ms <= to_milliseconds(DURATION_MAX);
    struct short_text mean = is_duration ? time_at(figures, "mean") : mean_text(figures);
    const char *unit = has_unit && !is_duration ? "ms" : "";
    if (count > 0 && count < seeds)
        grid_cell(grid, "%s%s on %.0f of %.0f", mean.text, unit, count, seeds);
    else
        grid_cell(grid, "%s%s", mean.text, unit);
}

/* The scenarios in the object at `key`, but for the one that `shown` is of. */
static void append_other_failures(struct buffer *text, const json_t *holder, const char *key,
                                  const json_t *shown)
{
    const char *name;
    json_t *count;
    json_object_foreach (json_object_get(holder, key), name, count)
        if (!text_at_is(shown, "scenario", name))
            buffer_format(text, "%s\"%s\"", text->length ? "; also " : "failed ", name);
}

static void add_outcome(struct grid *grid, const json_t *setting)
{
    const json_t *failure = setting_failure(setting), *fresh = json_object_get(setting, "fresh"),
                 *error = json_object_get(setting, "error");
    struct buffer text = {0};
    if (error) {
        buffer_append(&text, SLICE("cannot be set up: "));
        failure_append_reason(&text, error);
    } else if (failure) {
        buffer_format(&text, "failed \"%s\" on %sseed %" JSON_INTEGER_FORMAT ": ",
                      text_at(failure, "scenario"), fresh ? "fresh " : "",
                      json_integer_value(json_object_get(failure, "seed")));
        failure_append_reason(&text, failure);
    } else if (flag_at(fresh, "passed")) {
        buffer_format(&text, "the best: passed all %.0f fresh seeds", number_at(fresh, "passes"));
    } else if (fresh) {
        buffer_format(&text, "failed fresh seed %.0f", number_at(fresh, "failed_seed"));
    } else if (text_at_is(setting, "dropped", "outranked")) {
        buffer_append(&text, SLICE("dropped: outranked after the short trials"));
    }
    append_other_failures(&text, fresh ? fresh : setting, "failures", failure);
    if (!text.length && json_object_get(setting, "rates"))
        buffer_format(&text, "passed %.0f seed%s", number_at(setting, "passes"),
                      plural(number_at(setting, "passes")));
    struct buffer optional = {0};
    append_other_failures(&optional, setting, "optional_failures", NULL);
    grid_cell(grid, "%s%s%s", buffer_slice(&text).data, optional.length ? "; " : "",
              buffer_slice(&optional).data);
    buffer_deinit(&optional);
    buffer_deinit(&text);
}

/* Settings that were dropped have no figures, so they go in a table of their own. A table that
 * repeats rows only names their outcomes. */
static void add_table(const struct page *page, const json_t *result, const json_t *settings,
                      bool is_repeat)
{
    json_t *differences = settings_differences(json_object_get(result, "settings")),
           *shown = records_shown(result);
    const char *params[COLUMN_LIMIT], *records[COLUMN_LIMIT];
    bool has_figures = !json_object_get(json_array_get(settings, 0), "dropped"),
         has_unit[COLUMN_LIMIT];
    size_t param_count = list_keys(differences, params),
           record_count = has_figures ? list_keys(shown, records) : 0;
    struct grid grid = {0};
    grid_heading(&grid, "rank", true);
    for (size_t i = 0; i < param_count; i++)
        grid_heading(&grid, params[i], true);
    if (has_figures)
        grid_heading(&grid, "passed (95% interval)", true);
    for (size_t i = 0; i < record_count; i++) {
        grid_heading(&grid, records[i], true);
        has_unit[i] = is_time(result, records[i]);
    }
    grid_heading(&grid, "outcome", false);
    for (size_t row = 0; row < json_array_size(settings) &&
                         !grid_is_full(&grid, PAGE_ROW_LIMIT, json_array_size(settings));
         row++) {
        const json_t *setting = json_array_get(settings, row);
        grid_cell(&grid, "%.0f", number_at(setting, "rank"));
        for (size_t i = 0; i < param_count; i++)
            setting_cell_of_param(&grid, setting, params[i]);
        if (has_figures)
            setting_cell_of_passes(&grid, setting);
        for (size_t i = 0; i < record_count; i++)
            add_mean(&grid, setting, records[i], has_unit[i]);
        if (is_repeat)
            grid_cell(&grid, "%s", setting_holds(setting) ? "passed" : "failed");
        else
            add_outcome(&grid, setting);
    }
    page_grid(page, &grid);
    json_decref(differences);
    json_decref(shown);
}

static void add_front(const struct page *page, const json_t *result, const json_t *ranked)
{
    json_t *front = json_array();
    for (size_t i = 0; i < json_array_size(ranked); i++)
        if (flag_at(json_array_get(ranked, i), "on_front"))
            json_array_append(front, json_array_get(ranked, i));
    if (json_array_size(front) > 1 && json_array_size(json_object_get(result, "minimize")) > 1) {
        page_say(page, "The trade-off front, where one mean improves only at the cost of another:");
        add_table(page, result, front, true);
    }
    json_decref(front);
}

static void add_best(const struct page *page, const json_t *result, const json_t *best)
{
    struct buffer command = {0}, line = {0};
    json_t *params = json_copy(json_object_get(best, "params")), *value;
    const char *name;
    json_object_update(params, json_object_get(result, "fixed"));
    buffer_append(&command, SLICE("squall sim"));
    shell_append_path(&command, text_at(result, "file"));
    json_object_foreach (params, name, value)
        shell_append_param(&command, name, value);
    shell_append_flag(&command, "--filter", json_string_value(json_object_get(result, "filter")));
    shell_append_flag(&command, "--time-limit",
                      json_string_value(json_object_get(result, "time_limit")));
    page_say(page, "The best setting passed %s, and then %.0f fresh ones:", seeds_used(result).text,
             number_at(json_object_get(best, "fresh"), "passes"));
    page_append_command(page, &line, "", command.data);
    page_code(page, buffer_slice(&line));
    buffer_deinit(&command);
    buffer_deinit(&line);
    json_decref(params);
}

static void add_nearest(const struct page *page, const json_t *result)
{
    const json_t *nearest = json_object_get(result, "nearest");
    json_t *differences = settings_differences(json_object_get(result, "settings"));
    struct buffer text = {0};
    setting_append_name(&text, nearest, differences);
    buffer_append(&text, SLICE("."));
    setting_append_passes(&text, result, nearest);
    page_say(page, "No setting held on every seed. The nearest is %s", text.data);
    if (json_object_size(json_object_get(nearest, "failures")) > 1 ||
        !json_object_get(setting_failure(nearest), "scenario"))
        page_failures_of(page, "It", nearest);
    page_first_failure_of(page, nearest);
    buffer_deinit(&text);
    json_decref(differences);
}

/* A config's keys are too long for headings, and its own table has the figures. */
void page_of_outcomes(const struct page *page, const json_t *result)
{
    json_t *ranked = settings_by_rank(result), *today = json_object_get(result, "today");
    struct grid grid = {0};
    grid_heading(&grid, "rank", true);
    grid_heading(&grid, "setting", false);
    grid_heading(&grid, "outcome", false);
    for (size_t row = 0; row < json_array_size(ranked) &&
                         !grid_is_full(&grid, PAGE_ROW_LIMIT, json_array_size(ranked));
         row++) {
        json_t *setting = json_array_get(ranked, row),
               *compared = today ? json_pack("[OO]", today, setting) : json_incref(ranked),
               *changes = settings_differences(compared);
        struct buffer name = {0};
        setting_append_name(&name, setting, changes);
        grid_cell(&grid, "%.0f", number_at(setting, "rank"));
        grid_cell(&grid, "%s", json_object_size(changes) ? name.data : "today's");
        add_outcome(&grid, setting);
        buffer_deinit(&name);
        json_decref(changes);
        json_decref(compared);
    }
    if (json_array_size(ranked))
        page_say(page, "Every setting, by the keys that it changes:");
    page_grid(page, &grid);
    json_decref(ranked);
}

void page_of_ranks(const struct page *page, const json_t *result)
{
    json_t *ranked = settings_by_rank(result), *complete = json_array(), *dropped = json_array(),
           *setting;
    size_t i;
    json_array_foreach (ranked, i, setting)
        json_array_append(json_object_get(setting, "dropped") ? dropped : complete, setting);
    if (json_array_size(complete)) {
        page_say(page, "The settings that ran on %s, best first, with the mean of each record:",
                 seeds_used(result).text);
        add_table(page, result, complete, false);
    }
    if (json_array_size(dropped)) {
        page_say(page, "These could not be the best, and were dropped. --exhaustive runs them in "
                       "full.");
        add_table(page, result, dropped, false);
    }
    add_front(page, result, complete);
    json_decref(dropped);
    json_decref(complete);
    json_decref(ranked);
}

void page_of_sweep(const struct page *page, const json_t *result)
{
    if (!page->is_brief)
        page_of_ranks(page, result);
    if (page_of_part(page, result))
        return;
    if (json_is_object(json_object_get(result, "best")))
        add_best(page, result, json_object_get(result, "best"));
    else
        add_nearest(page, result);
}
