#include "report/pages/sweep_settings.h"

#include <stdio.h>
#include <stdlib.h>

#include "config/setting.h"
#include "report/remarks.h"
#include "report/text.h"
#include "json/fields.h"

json_t *settings_by_rank(const json_t *result)
{
    json_t *ranked = json_copy(json_object_get(result, "settings")), *setting;
    EACH_AT (setting, result, "settings")
        json_array_set(ranked, (size_t)number_at(setting, "rank") - 1, setting);
    return ranked;
}

json_t *settings_differences(const json_t *settings)
{
    json_t *names = json_object(), *differing = json_object(), *value;
    const char *name;
    for (size_t i = 0; i < json_array_size(settings); i++)
        json_object_update_missing(names, json_object_get(json_array_get(settings, i), "params"));
    json_object_foreach (names, name, value)
        for (size_t i = 0; i < json_array_size(settings); i++)
            if (json_array_size(settings) == 1 ||
                !json_equal(
                    value,
                    json_object_get(json_object_get(json_array_get(settings, i), "params"), name)))
                json_object_set(differing, name, value);
    json_decref(names);
    return differing;
}

bool setting_holds(const json_t *setting)
{
    const json_t *fresh = json_object_get(setting, "fresh");
    return number_at(setting, "pass_rate") == 1 && (!fresh || flag_at(fresh, "passed"));
}

void setting_cell_of_param(struct grid *grid, const json_t *setting, const char *name)
{
    const json_t *value = json_object_get(json_object_get(setting, "params"), name);
    char *text = text_of_value(value);
    grid_cell(grid, "%.60s", value ? text : "-");
    free(text);
}

void setting_cell_of_passes(struct grid *grid, const json_t *setting)
{
    const json_t *interval = json_object_get(setting, "pass_interval");
    grid_cell(grid, "%s (%.0f-%.0f%%)", share_text(number_at(setting, "pass_rate")).text,
              floor(100 * json_number_value(json_array_get(interval, 0))),
              fmin(ceil(100 * json_number_value(json_array_get(interval, 1))), 100));
}

void setting_cell_of_fresh_seeds(struct grid *grid, const json_t *setting)
{
    const json_t *fresh = json_object_get(setting, "fresh");
    if (flag_at(fresh, "passed"))
        grid_cell(grid, "passed all %.0f", number_at(fresh, "passes"));
    else if (fresh)
        grid_cell(grid, "failed seed %.0f", number_at(fresh, "failed_seed"));
    else
        grid_cell(grid, "%s", json_object_get(setting, "error") ? "cannot be set up" : "");
}

struct short_text mean_text(const json_t *figures)
{
    struct short_text text = {"-"};
    double mean = number_at(figures, "mean");
    if (json_is_number(json_object_get(figures, "mean")))
        snprintf(text.text, sizeof(text.text),
                 fabs(mean) >= 100 && fabs(mean) < 1e15 ? "%.0f" : "%.3g", mean);
    return text;
}

bool record_is_time(const char *name, const json_t *figures)
{
    return text_at_is(figures, "unit", "ms") ||
           slice_starts_with(slice_of(name), SLICE("time_to_"));
}

const json_t *setting_failure(const json_t *setting)
{
    const json_t *failure = json_object_get(setting, "failure");
    return failure ? failure : json_object_get(json_object_get(setting, "fresh"), "failure");
}

void failure_append_reason(struct buffer *out, const json_t *failure)
{
    for (const char *const *key = NAMES("label", "field"); *key; key++)
        if (*text_at(failure, *key))
            buffer_format(out, "%s: ", text_at(failure, *key));
    if (json_object_get(failure, "expected"))
        buffer_format(out, "expected %s, got %s", text_at(failure, "expected"),
                      text_at(failure, "got"));
    else
        buffer_append(out, slice_of(text_at(failure, "message")));
}

void setting_append_name(struct buffer *out, const json_t *setting, json_t *names)
{
    const char *name;
    json_t *value;
    size_t count = 0;
    json_object_foreach (json_object_get(setting, "params"), name, value) {
        char *text = text_of_value(value);
        if (json_object_get(names, name))
            buffer_format(out, "%s%s=%s", count++ ? ", " : "", name, text);
        free(text);
    }
    buffer_append(out, count ? SLICE("") : SLICE("the file's own"));
}

void setting_append_passes(struct buffer *out, const json_t *result, const json_t *setting)
{
    const json_t *fresh = json_object_get(setting, "fresh");
    double seeds = number_at(fresh, "seeds");
    if (seeds > 0)
        buffer_format(out, " It passed %s, but failed %.0f of %.0f fresh ones.",
                      seeds_used(result).text, number_at(fresh, "seeds_failed"), seeds);
    else if (!json_object_get(setting, "error"))
        buffer_format(out, " It passed %.0f of %.0f seed%s.", number_at(setting, "passes"),
                      number_at(setting, "seeds"), plural(number_at(setting, "seeds")));
}

void page_first_failure_of(const struct page *page, const json_t *setting)
{
    const json_t *failure = setting_failure(setting);
    if (!json_object_get(failure, "scenario"))
        return;
    struct buffer lines = {0}, reason = {0};
    buffer_format(&lines, "FAIL  %s  (seed %" JSON_INTEGER_FORMAT ")\n  ",
                  text_at(failure, "scenario"),
                  json_integer_value(json_object_get(failure, "seed")));
    /* A built-in trial's source is nothing that the user can open. */
    if (*text_at(failure, "file") && !text_at_is(failure, "file", "(battery)"))
        buffer_format(&reason, "%s:%.0f: ", text_at(failure, "file"), number_at(failure, "line"));
    if (*text_at(failure, "source") && !json_object_get(failure, "label"))
        buffer_format(&reason, "%s: ", text_at(failure, "source"));
    failure_append_reason(&reason, failure);
    text_append_plain(&lines, buffer_slice(&reason));
    buffer_append(&lines, SLICE("\n"));
    page_append_command(page, &lines, "  repeat: ", text_at(failure, "repeat"));
    page_code(page, buffer_slice(&lines));
    buffer_deinit(&lines);
    buffer_deinit(&reason);
}

bool page_of_part(const struct page *page, const json_t *result)
{
    const json_t *shard = json_object_get(result, "shard");
    size_t count = json_array_size(json_object_get(result, "settings"));
    if (flag_at(result, "interrupted"))
        page_say(page, "Interrupted after %zu of %.0f settings, so there is no verdict.", count,
                 number_at(result, "setting_count"));
    else if (shard)
        page_say(page,
                 "This shard has %zu of %.0f settings, and gives no verdict. `squall report` joins "
                 "the results of all %.0f.",
                 count, number_at(result, "setting_count"), number_at(shard, "count"));
    return shard || flag_at(result, "interrupted");
}

size_t settings_dropped(const json_t *result, const char *reason)
{
    const json_t *setting;
    size_t count = 0;
    EACH_AT (setting, result, "settings")
        count += text_at_is(setting, "dropped", reason);
    return count;
}

void page_failures_of(const struct page *page, const char *subject, const json_t *setting)
{
    struct buffer text = {0};
    const json_t *error = json_object_get(setting, "error");
    const char *name;
    json_t *count;
    json_object_foreach (json_object_get(setting, "failures"), name, count)
        buffer_format(&text, "%s\"%s\" on %.0f of %.0f seeds", text.length ? "; " : "", name,
                      json_number_value(count), number_at(setting, "seeds"));
    if (error)
        page_say(page, "%s cannot be set up: %s: %s", subject, text_at(error, "field"),
                 text_at(error, "message"));
    else if (text.length)
        page_say(page, "%s failed %s.", subject, text.data);
    else if (!setting_failure(setting) &&
             json_object_get(json_object_get(setting, "fresh"), "failed_seed"))
        page_say(page, "%s failed the fresh seed %.0f.", subject,
                 number_at(json_object_get(setting, "fresh"), "failed_seed"));
    buffer_deinit(&text);
}
