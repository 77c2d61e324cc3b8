/* Today's settings beside the best that the built-in suite found. */

#include <stdio.h>

#include "report/pages/sweep_settings.h"
#include "report/remarks.h"
#include "report/text.h"
#include "json/fields.h"

/* What the settings beside today's are called, after the best or the nearest. */
static const char *const ordinals[] = {"first", "second", "third", "fourth"};

/* As a share of ordinary attempts. */
#define NOTABLE_SHARE 0.005

static const struct {
    const char *title;
    const char *record;
    const char *limit; /* For a time, the record of how long the trial waited for it. */
    bool is_share;
} measures[] = {
    {"opens at twice the ordinary errors", .record = "opens_at_twice_the_errors"},
    {"good calls refused, in all trials", .record = "good_calls_refused"},
    {"bad calls admitted, in all trials", .record = "bad_calls_admitted"},
    {"success rate at 30% errors", "success_at_30_percent_errors", .is_share = true},
    {"time to open in an outage", "time_to_open", .limit = "outage_length"},
    {"calls wasted in that outage", .record = "calls_wasted"},
    {"time to open in a slowdown", "time_to_open_when_slow", .limit = "slowdown_length"},
    {"time to close after recovery", "time_to_close", .limit = "recovery_limit"},
    {"flapping: opens at 50% errors", .record = "flaps"},
    {"failed requests, in all trials", .record = "failed_requests"},
    {"time to eject an endpoint that fails", "time_to_eject", .limit = "endpoint_outage_length"},
    {"time to eject one that is down", "time_to_eject_when_down",
     .limit = "endpoint_outage_length"},
    {"time to eject one that hangs", "time_to_eject_when_hung", .limit = "endpoint_outage_length"},
    {"time for it to return after recovery", "time_to_return", .limit = "return_limit"},
    {"success rate with half of them failing", "success_with_half_failing", .is_share = true},
    {"requests refused after a short outage", .record = "refused_after_an_outage"},
    {"success rate on an ordinary day", "ordinary_success", .is_share = true},
    {"calls failed by a blip of one second", .record = "failed_in_a_blip"},
    {"retries wasted in an outage", .record = "retries_wasted"},
    {"amplification at 30% to 70% errors", .record = "partial_amplification"},
    {"amplification in an outage", .record = "amplification"},
};

static const json_t *record_of(const json_t *setting, const char *name)
{
    return json_object_get(json_object_get(setting, "records"), name);
}

/* To three figures, or from 100 up as a whole number. */
static struct short_text figure_text(double figure)
{
    json_t *figures = json_pack("{sf}", "mean", figure);
    struct short_text text = mean_text(figures);
    json_decref(figures);
    return text;
}

static void add_false_opens(struct grid *grid, const json_t *setting)
{
    const json_t *opens = record_of(setting, "false_opens_per_day"),
                 *interval = json_object_get(opens, "interval");
    grid_cell(grid, "%s (%.0f-%.0f)", figure_text(number_at(opens, "estimate")).text,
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

/* The seed that a setting failed may be one that the means leave out. */
static void add_count(struct grid *grid, const json_t *setting, const char *record)
{
    const json_t *figures = record_of(setting, record),
                 *failed = json_object_get(json_object_get(setting, "fresh"), "records");
    if (number_at(figures, "mean") == 0 && number_at(failed, record) > 0)
        grid_cell(grid, "%s on a fresh seed", figure_text(number_at(failed, record)).text);
    else
        grid_cell(grid, "%s", mean_text(figures).text);
}

static bool is_mesh(const json_t *builtin_suite)
{
    return json_object_get(builtin_suite, "endpoints") != NULL;
}

static bool is_grpc(const json_t *builtin_suite)
{
    return text_at_is(builtin_suite, "format", "grpc");
}

static void add_measures(struct grid *grid, const json_t *columns, const json_t *builtin_suite)
{
    if (!is_grpc(builtin_suite))
        add_row(grid,
                is_mesh(builtin_suite) ? "false ejections a day (95% interval)"
                                       : "false opens a day (95% interval)",
                columns, add_false_opens);
    for (size_t row = 0; row < COUNT_OF(measures); row++) {
        if (!record_of(json_array_get(columns, 0), measures[row].record))
            continue;
        grid_cell(grid, "%s", measures[row].title);
        for (size_t i = 0; i < json_array_size(columns); i++) {
            const json_t *setting = json_array_get(columns, i),
                         *figures = record_of(setting, measures[row].record);
            if (measures[row].limit)
                add_time(grid, setting, figures, record_of(setting, measures[row].limit));
            else if (measures[row].is_share)
                grid_cell(grid, "%s", share_text(number_at(figures, "mean")).text);
            else
                add_count(grid, setting, measures[row].record);
        }
    }
}

static struct short_text span_text(double low, double high)
{
    struct short_text text;
    snprintf(text.text, sizeof(text.text), high > low ? "%g to %g" : "%g", low, high);
    return text;
}

static struct short_text range_text(const json_t *range)
{
    return json_is_array(range) ? span_text(json_number_value(json_array_get(range, 0)),
                                            json_number_value(json_array_get(range, 1)))
                                : (struct short_text){"-"};
}

static void add_title(struct grid *grid, const char *title)
{
    for (size_t i = 0; i < 2 * grid->columns; i++)
        grid_cell(grid, "%s", i == grid->columns ? title : "");
}

static void add_seeds_passed(struct grid *grid, const json_t *setting)
{
    grid_cell(grid, "%.0f of %.0f", number_at(setting, "passes"), number_at(setting, "seeds"));
}

static void add_rates_held(struct grid *grid, const json_t *setting)
{
    grid_cell(grid, "%s", range_text(json_object_get(setting, "holds")).text);
}

static void add_log_figures(struct grid *grid, const json_t *columns, const json_t *builtin_suite)
{
    static const struct {
        const char *title, *mesh_title, *key;
    } rows[] = {
        {"good calls refused", "good calls refused", "good_refused"},
        {NULL, "good calls sent to other endpoints", "good_diverted"},
        {"bad calls spared", "bad calls spared", "bad_spared"},
        {"times it opened", "ejections", "opens"},
    };
    bool is_judged = false;
    for (size_t i = 0; i < json_array_size(columns); i++)
        is_judged |= json_object_get(json_array_get(columns, i), "traffic") != NULL;
    if (is_judged)
        add_title(grid, "On the log:");
    for (size_t row = 0; row < COUNT_OF(rows) && is_judged; row++) {
        const char *title = is_mesh(builtin_suite) ? rows[row].mesh_title : rows[row].title;
        if (title)
            grid_cell(grid, "%s", title);
        for (size_t i = 0; i < json_array_size(columns) && title; i++)
            grid_cell(
                grid, "%.0f",
                number_at(json_object_get(json_array_get(columns, i), "traffic"), rows[row].key));
    }
}

/* Each figure is of one rate, so that one which looks good cannot hide a failure at another. */
static void add_figures(struct grid *grid, const json_t *columns, const json_t *builtin_suite)
{
    char title[64];
    add_log_figures(grid, columns, builtin_suite);
    snprintf(title, sizeof(title), "At %g a second:", number_at(builtin_suite, "rate"));
    add_title(grid, title);
    add_measures(grid, columns, builtin_suite);
    add_title(grid, "Overall:");
    if (json_object_get(json_array_get(columns, 0), "holds"))
        add_row(grid, "holds at these requests a second", columns, add_rates_held);
    add_row(grid, "seeds passed", columns, add_seeds_passed);
    add_row(grid, "fresh seeds", columns, setting_cell_of_fresh_seeds);
}

static const char *title_of(const json_t *result, const json_t *columns, size_t index)
{
    const json_t *setting = json_array_get(columns, index),
                 *today = json_object_get(result, "today");
    if (setting == today)
        return "today";
    if (setting == json_object_get(result, "best"))
        return "best";
    if (setting == json_object_get(result, "nearest"))
        return "nearest";
    bool is_today_first =
        today == json_object_get(result, "best") || today == json_object_get(result, "nearest");
    return ordinals[index - (today && !is_today_first)];
}

static void add_table(const struct page *page, const json_t *columns, const json_t *result)
{
    struct grid grid = {0};
    grid_heading(&grid, "", false);
    for (size_t i = 0; i < json_array_size(columns); i++)
        grid_heading(&grid, title_of(result, columns, i), true);
    json_t *differences = settings_differences(columns), *value;
    const char *key;
    json_object_foreach (differences, key, value) {
        grid_cell(&grid, "%s", key);
        for (size_t i = 0; i < json_array_size(columns); i++)
            setting_cell_of_param(&grid, json_array_get(columns, i), key);
    }
    json_decref(differences);
    add_figures(&grid, columns, json_object_get(result, "battery"));
    page_grid(page, &grid);
}

/* Today's, then the best or the nearest, then those that rank next. Any that rank above the best
 * failed their fresh seeds, and are passed over. */
static json_t *columns_of(const json_t *result)
{
    json_t *ranked = settings_by_rank(result), *today = json_object_get(result, "today"),
           *nearest = json_object_get(result, "nearest"), *columns = json_array();
    size_t first = (size_t)fmax(number_at(json_object_get(result, "best"), "rank") - 1, 0);
    if (today)
        json_array_append(columns, today);
    if (json_is_object(nearest) && nearest != today)
        json_array_append(columns, nearest);
    for (size_t i = first;
         i < json_array_size(ranked) && json_array_size(columns) < COUNT_OF(ordinals); i++) {
        json_t *setting = json_array_get(ranked, i);
        if (setting != today && setting != nearest && !json_object_get(setting, "dropped"))
            json_array_append(columns, setting);
    }
    json_decref(ranked);
    return columns;
}

static void add_traffic(const struct page *page, const json_t *builtin_suite)
{
    struct buffer latency = {0};
    json_t *delay = json_object_get(builtin_suite, "latency"), *value;
    const char *key;
    buffer_append(&latency, slice_of(text_at(builtin_suite, "latency")));
    json_object_foreach (delay, key, value)
        buffer_format(&latency, "%s%s %s", latency.length ? ", " : "", key, text_at(delay, key));
    double replicas = number_at(builtin_suite, "replicas"),
           count = number_at(builtin_suite, "endpoints");
    char endpoints[32] = "";
    if (count > 0)
        snprintf(endpoints, sizeof(endpoints), " and %.0f endpoint%s", count, plural(count));
    page_say(
        page,
        "%s%s%s at %s requests a second on %.0f replica%s%s, with %s errors and a latency of %s:",
        text_at(builtin_suite, "instance"),
        *text_at(builtin_suite, "profile") ? " under the profile " : "",
        text_at(builtin_suite, "profile"),
        span_text(number_at(builtin_suite, "rate"), number_at(builtin_suite, "max_rate")).text,
        replicas, plural(replicas), endpoints,
        share_text(number_at(builtin_suite, "error_rate")).text, buffer_slice(&latency).data);
    buffer_deinit(&latency);
}

static bool is_ranked_by(const json_t *result, const char *record)
{
    const json_t *name;
    EACH_AT (name, result, "minimize")
        if (slice_is(slice_of(json_string_value(name)), record))
            return true;
    return false;
}

static void add_grpc_basis(const struct page *page, const json_t *today)
{
    page_say(page,
             "Errors are UNAVAILABLE, and the outage lasts %s. Of the settings that hold at the "
             "most rates, "
             "the best has the least sum of failed requests and retries wasted in the outage.",
             time_at(record_of(today, "outage_length"), "mean").text);
}

static void add_basis(const struct page *page, const json_t *result, const json_t *today)
{
    page_say(page,
             "False opens are extrapolated from %.3g ordinary hours of each setting, and from the "
             "fresh seeds of those that met them. The outage lasts %s, and 50%% errors last %s.",
             number_at(record_of(today, "ordinary_hours"), "mean") * number_at(today, "seeds"),
             time_at(record_of(today, "outage_length"), "mean").text,
             time_at(record_of(today, "partial_length"), "mean").text);
    if (is_ranked_by(result, "total_harm"))
        page_say(page,
                 "Of the settings that hold at the most rates, the best has the %sleast sum of "
                 "failed requests and bad calls admitted, in which a retry counts as a tenth.",
                 json_object_get(today, "traffic")
                     ? "fewest misjudged calls on the log, and then the "
                     : "");
    else if (record_of(today, "misjudged_calls"))
        page_say(page,
                 "Of the settings that hold at the most rates, the best has the least sum of "
                 "good calls refused and bad calls admitted%s.",
                 json_object_get(today, "traffic") ? ", first on the log and then in the trials"
                                                   : "");
}

static void add_mesh_basis(const struct page *page, const json_t *today)
{
    page_say(page,
             "False ejections are extrapolated from %.3g ordinary hours of each setting, and from "
             "the fresh seeds of those that met them. Of the settings that hold at the most rates, "
             "the best has the fewest failed requests%s.",
             number_at(record_of(today, "ordinary_hours"), "mean") * number_at(today, "seeds"),
             json_object_get(today, "traffic") ? ", first on the log and then in the trials" : "");
}

static void add_timeouts(const struct page *page, const json_t *today)
{
    double timeouts = number_at(record_of(today, "ordinary_timeouts"), "mean");
    if (timeouts >= NOTABLE_SHARE)
        page_say(page,
                 "warning: the timeout cuts off %s of ordinary calls, and the breaker counts "
                 "them as failures.",
                 share_text(timeouts).text);
}

/* Leaves out the trials that are among `known`. */
static void add_failures_at(struct buffer *text, const json_t *setting, const json_t *trials,
                            const json_t *known)
{
    struct buffer list = {0};
    const char *name;
    json_t *seeds;
    json_object_foreach (json_object_get(trials, "failures"), name, seeds) {
        if (json_object_get(known, name))
            continue;
        buffer_format(&list, "%s\"%s\"", list.length ? "; " : "", name);
        if (json_object_get(trials, "failed_fresh_seed"))
            buffer_format(&list, " on the fresh seed %.0f", number_at(trials, "failed_fresh_seed"));
        else if (json_number_value(seeds) < number_at(setting, "seeds"))
            buffer_format(&list, " on %.0f of %.0f seeds", json_number_value(seeds),
                          number_at(setting, "seeds"));
    }
    double refused = number_at(trials, "good_calls_refused_by_a_blip");
    if (list.length)
        buffer_format(text, " At %g a second it failed %s.", number_at(trials, "rate"), list.data);
    if (list.length && refused >= 1 && !flag_at(trials, "opened_by_bulkhead"))
        buffer_format(text, " A blip made it refuse %.0f good calls.", refused);
    buffer_deinit(&list);
}

/* Where a setting holds, what it failed at the main rate, and what else at the others. */
static void add_rates(const struct page *page, const json_t *builtin_suite, const char *subject,
                      const json_t *setting)
{
    if (!json_object_get(setting, "rates") || json_object_get(setting, "error")) {
        page_failures_of(page, subject, setting);
        return;
    }
    struct buffer text = {0};
    const json_t *range = json_object_get(setting, "holds"), *trials, *at_main = NULL;
    if (json_is_array(range))
        buffer_format(&text, "%s holds at %s request%s a second.", subject, range_text(range).text,
                      plural(json_number_value(json_array_get(range, 1))));
    else
        buffer_format(&text, "%s does not hold.", subject);
    EACH_AT (trials, setting, "rates")
        if (number_at(trials, "rate") == number_at(builtin_suite, "rate"))
            at_main = trials;
    add_failures_at(&text, setting, at_main, NULL);
    EACH_AT (trials, setting, "rates")
        add_failures_at(&text, setting, trials, json_object_get(at_main, "failures"));
    page_say(page, "%s", text.data);
    buffer_deinit(&text);
}

/* Of today's setting and the other, at the lowest rate at which the bulkhead opens either; or else
 * at the lowest at which it refuses many calls. NULL if it does neither. */
static const json_t *find_bulkhead_trouble(const json_t *today, const json_t *other)
{
    const json_t *trials, *refusing = NULL;
    EACH_AT (trials, today, "rates") {
        const json_t *others = json_array_get(json_object_get(other, "rates"), trials_index);
        if (flag_at(trials, "opened_by_bulkhead"))
            return trials;
        if (flag_at(others, "opened_by_bulkhead"))
            return others;
        if (!refusing && number_at(trials, "bulkhead_refusals") >= NOTABLE_SHARE)
            refusing = trials;
    }
    return refusing;
}

static void add_bulkhead(const struct page *page, const json_t *builtin_suite, const json_t *trials)
{
    if (!trials)
        return;
    page_say(page,
             "At %g a second the bulkhead refuses %s of ordinary calls%s. Raise "
             "%s from %.0f.",
             number_at(trials, "rate"), share_text(number_at(trials, "bulkhead_refusals")).text,
             flag_at(trials, "opened_by_bulkhead")
                 ? ", and that is what opens the breaker, which counts each refusal as a failure"
                 : "",
             text_at_is(builtin_suite, "format", "dotnet") ? "PermitLimit" : "maxConcurrentCalls",
             number_at(builtin_suite, "bulkhead_limit"));
}

static void add_log_answer(const struct page *page, const json_t *result)
{
    const json_t *log = json_object_get(result, "traffic"), *best = json_object_get(result, "best"),
                 *today = json_object_get(result, "today");
    const json_t *now = json_object_get(today, "traffic"), *then = json_object_get(best, "traffic");
    if (log && !now && !then)
        page_say(page, "These settings have no breaker, so the log gave only the trials' traffic.");
    if (!now && !then)
        return;
    struct buffer text = {0};
    buffer_format(
        &text,
        "On the log's %.0f calls in %s, today's setting would have refused %.0f good "
        "call%s and spared the dependency %.0f of %.0f bad ones.",
        number_at(log, "calls"), time_at(log, "duration_ms").text, number_at(now, "good_refused"),
        plural(number_at(now, "good_refused")), number_at(now, "bad_spared"),
        number_at(now ? now : then, "bad_spared") + number_at(now ? now : then, "bad_admitted"));
    if (then && best != today && number_at(best, "number") != number_at(today, "number"))
        buffer_format(&text, " The best would have refused %.0f and spared %.0f.",
                      number_at(then, "good_refused"), number_at(then, "bad_spared"));
    page_say(page, "%s", text.data);
    buffer_deinit(&text);
    if (number_at(then, "good_refused") > number_at(then, "bad_spared"))
        page_say(page,
                 "warning: on this log even the best setting refuses more good calls than bad "
                 "ones. `squall replay` shows when, and --vary tries other values.");
}

/* A sentence for each column that needs one, and the failures that a user will want to look into.
 */
static void add_verdicts(const struct page *page, const json_t *result, const json_t *columns)
{
    const json_t *today = json_object_get(result, "today"),
                 *nearest = json_object_get(result, "nearest"), *setting;
    size_t i;
    json_array_foreach (columns, i, setting) {
        bool is_main = setting == today || setting == nearest ||
                       setting == json_object_get(result, "best"),
             has_failed = !setting_holds(setting) ||
                          json_object_size(json_object_get(setting, "optional_failures"));
        char subject[32];
        snprintf(subject, sizeof(subject), setting == today ? "Today's setting" : "The %s setting",
                 title_of(result, columns, i));
        if (is_main || (has_failed && !page->is_brief))
            add_rates(page, json_object_get(result, "battery"), subject, setting);
        if (setting == today && setting != nearest)
            page_first_failure_of(page, setting);
    }
}

static void add_dropped(const struct page *page, const json_t *result)
{
    size_t failed = settings_dropped(result, "failed"),
           outranked = settings_dropped(result, "outranked");
    struct buffer text = {0};
    if (failed)
        buffer_format(&text, "%zu failed a trial", failed);
    if (outranked)
        buffer_format(&text, "%s%zu did worse than those above in the short trials",
                      failed ? ", and " : "", outranked);
    if (text.length && !page->is_brief)
        page_say(page,
                 "Settings that were dropped early: %s. --html lists them, and --exhaustive runs "
                 "them in full.",
                 text.data);
    buffer_deinit(&text);
}

static void add_nearest(const struct page *page, const json_t *result)
{
    const json_t *nearest = json_object_get(result, "nearest"),
                 *today = json_object_get(result, "today");
    json_t *pair = json_pack("[OO]", today, nearest), *changes = settings_differences(pair);
    struct buffer text = {0};
    buffer_append(&text, SLICE("today's"));
    if (json_object_size(changes)) {
        buffer_append(&text, SLICE(" with "));
        setting_append_name(&text, nearest, changes);
    }
    buffer_append(&text, SLICE("."));
    setting_append_passes(&text, result, nearest);
    page_say(page, "No setting held in every trial. The nearest is %s", text.data);
    page_first_failure_of(page, nearest);
    page_say(page, "--vary KEY=A,B,C tries values of your own.");
    buffer_deinit(&text);
    json_decref(changes);
    json_decref(pair);
}

void page_of_trials(const struct page *page, const json_t *result)
{
    json_t *columns = columns_of(result);
    /* A part of a sweep may lack today's setting. The trials are as long for any other. */
    const json_t *today = json_array_get(columns, 0), *log = json_object_get(result, "traffic");
    if (!today) {
        json_decref(columns);
        return;
    }
    page_of_log(page, log, number_at(log, "untimed"));
    add_traffic(page, json_object_get(result, "battery"));
    add_table(page, columns, result);
    if (is_mesh(json_object_get(result, "battery")))
        add_mesh_basis(page, today);
    else if (is_grpc(json_object_get(result, "battery")))
        add_grpc_basis(page, today);
    else
        add_basis(page, result, today);
    json_decref(columns);
}

void page_of_builtin_suite(const struct page *page, const json_t *result)
{
    const json_t *builtin_suite = json_object_get(result, "battery"),
                 *best = json_object_get(result, "best");
    page_remarks(page, json_object_get(builtin_suite, "remarks"));
    if (!page->is_brief)
        page_of_trials(page, result);
    json_t *today = json_object_get(result, "today"), *columns = columns_of(result);
    add_timeouts(page, today);
    add_verdicts(page, result, columns);
    add_dropped(page, result);
    if (page_of_part(page, result)) {
        json_decref(columns);
        return;
    }
    const json_t *other = best == today ? NULL : json_array_get(columns, 1);
    add_bulkhead(page, builtin_suite, find_bulkhead_trouble(today, other));
    add_log_answer(page, result);
    if (best == today) {
        page_say(page, "Today's setting is the best of the %.0f that were tried.",
                 number_at(result, "setting_count"));
    } else if (json_is_object(best)) {
        if (number_at(today, "pass_rate") == 1 && !json_object_get(today, "fresh") &&
            !json_object_get(today, "rates"))
            page_say(page, "Today's setting passed every trial too, on %s.",
                     seeds_used(result).text);
        page_say(page, "The best of the %.0f that were tried, to paste over the same keys%s:",
                 number_at(result, "setting_count"),
                 is_grpc(builtin_suite)               ? " in that method's entry"
                 : *text_at(builtin_suite, "profile") ? " in that profile's document"
                                                      : "");
        page_code(page, slice_of(text_at(result,
                                         *text_at(result, "properties") ? "properties" : "yaml")));
        page_code(page, slice_of(text_at(result, "json")));
        if (is_grpc(builtin_suite) &&
            number_at(json_object_get(today, "params"), "maxAttempts") == 1)
            page_say(page, "Add retries only if these methods are safe to repeat.");
    } else {
        add_nearest(page, result);
    }
    json_decref(columns);
}
