#include "report/formats/charts.h"

#include "report/pages/sweep_settings.h"
#include "result/result.h"
#include "json/fields.h"

#define TIMELINE_LIMIT 20
#define BAND_LIMIT 150  /* Of each kind, on one timeline. */
#define FAILURE_LIMIT 8 /* Each has a lane. */
#define LABEL_LIMIT 80
#define SETTING_LIMIT 5000

static json_t *label_at(const json_t *item, const char *key)
{
    return result_text(slice_first(slice_of(text_at(item, key)), LABEL_LIMIT));
}

/* A fault of all destinations has the hosts that it is for. */
static bool is_for_destination(const json_t *fault, const char *name)
{
    struct host_pattern hosts;
    const char *scheme_end = strstr(name, "://");
    return host_pattern_parse(slice_of(text_at(fault, "hosts")), &hosts) &&
           host_pattern_matches_header(&hosts, slice_of(scheme_end ? scheme_end + 3 : name));
}

/* Of the list at `key`: its first items, with `label` and their times. `dependency` may be NULL. */
static void add_bands(json_t *chart, const json_t *scenario, const char *key, const char *label,
                      const char *dependency)
{
    static const char *const kept[] = {"start_ms", "end_ms", "at_ms", "burst", "event"};
    json_t *bands = json_array();
    const json_t *item;
    EACH_AT (item, scenario, key) {
        if (dependency && !text_at_is(item, "dependency", dependency) &&
            !is_for_destination(item, dependency))
            continue;
        if (json_array_size(bands) == BAND_LIMIT) {
            json_object_set_new(chart, "is_cut", json_true());
            break;
        }
        json_t *band = json_pack("{so}", label, label_at(item, label));
        for (size_t i = 0; i < COUNT_OF(kept); i++)
            json_object_set(band, kept[i], json_object_get(item, kept[i]));
        json_array_append_new(bands, band);
    }
    json_object_set_new(chart, key, bands);
}

/* Of many seeds, the timeline is of one. A result of format 1 may not say when anything failed. */
static bool is_failure_of(const json_t *expectation, const json_t *scenario, const char *dependency)
{
    const json_t *scope = json_object_get(expectation, "scope"),
                 *seed = json_object_get(expectation, "seed");
    return !flag_at(expectation, "passed") && json_object_get(expectation, "at_ms") &&
           (!seed || json_equal(seed, json_object_get(scenario, "seed"))) &&
           (!json_object_get(scope, "dependency") || text_at_is(scope, "dependency", dependency));
}

/* Each covers the time that it measured, or else the moment at which it was judged. */
static void add_failures(json_t *chart, const json_t *scenario, const char *dependency)
{
    json_t *failures = json_array();
    const json_t *item;
    EACH_AT (item, scenario, "expectations") {
        if (!is_failure_of(item, scenario, dependency))
            continue;
        if (json_array_size(failures) == FAILURE_LIMIT) {
            json_object_set_new(chart, "is_cut", json_true());
            break;
        }
        const json_t *scope = json_object_get(item, "scope");
        double at_ms = number_at(item, "at_ms");
        json_t *failure = json_pack("{sf sf sf}", "line", number_at(item, "line"), "start_ms",
                                    scope ? number_at(scope, "start_ms") : at_ms, "end_ms",
                                    scope ? number_at(scope, "end_ms") : at_ms);
        for (const char *const *key = NAMES("label", "expected", "got"); *key; key++)
            json_object_set_new(failure, *key, label_at(item, *key));
        json_array_append_new(failures, failure);
    }
    json_object_set_new(chart, "failures", failures);
}

static double requests_of(const json_t *dependency)
{
    return number_at(json_object_get(dependency, "stats"), "requests");
}

static bool is_among_busiest(const json_t *scenario, const json_t *dependency)
{
    size_t busier = 0;
    const json_t *other;
    EACH_AT (other, scenario, "dependencies")
        busier += requests_of(other) > requests_of(dependency);
    return requests_of(dependency) > 0 && busier < TIMELINE_LIMIT;
}

json_t *charts_of_scenario(const json_t *scenario)
{
    json_t *charts = json_array();
    const json_t *dependency;
    EACH_AT (dependency, scenario, "dependencies") {
        const char *name = text_at(dependency, "name");
        json_t *series = json_object_get(json_object_get(scenario, "timeline"), name);
        if (json_array_size(charts) == TIMELINE_LIMIT || !is_among_busiest(scenario, dependency) ||
            !json_is_object(series))
            continue;
        json_t *chart = json_pack("{ss si sf sO sO*}", "name", name, "from", 0, "to",
                                  number_at(scenario, "duration_ms"), "series", series, "breaker",
                                  json_object_get(series, "breaker"));
        add_bands(chart, scenario, "faults", "spec", name);
        add_bands(chart, scenario, "phases", "name", NULL);
        add_bands(chart, scenario, "marks", "text", NULL);
        add_failures(chart, scenario, name);
        json_array_append_new(charts, chart);
    }
    return charts;
}

json_t *charts_of_replay(const json_t *result)
{
    json_t *series = json_object_get(result, "timeline");
    if (!json_is_object(series))
        return json_array();
    return json_pack("[{ss si sf sO sO* s[] s[] s[]}]", "name", "The calls, through this breaker",
                     "from", 0, "to", number_at(json_object_get(result, "summary"), "duration_ms"),
                     "series", series, "breaker", json_object_get(series, "breaker"), "faults",
                     "phases", "marks");
}

static json_t *point_of(const json_t *result, const json_t *setting, json_t *varied)
{
    json_t *params = json_object(), *means = json_object(), *value;
    const char *name;
    json_object_foreach (varied, name, value)
        json_object_set(params, name, json_object_get(json_object_get(setting, "params"), name));
    /* A mean of only some of the seeds would flatter. */
    json_object_foreach (json_object_get(setting, "records"), name, value)
        if (number_at(value, "count") >= fmax(number_at(setting, "seeds"), 1))
            json_object_set(means, name, json_object_get(value, "mean"));
    return json_pack("{so so sO* sf sb sb sb sb}", "params", params, "means", means, "dropped",
                     json_object_get(setting, "dropped"), "pass_rate",
                     number_at(setting, "pass_rate"), "holds", setting_holds(setting), "on_front",
                     flag_at(setting, "on_front"), "is_best",
                     json_equal(setting, json_object_get(result, "best")), "is_today",
                     json_equal(setting, json_object_get(result, "today")));
}

/* The records that are in milliseconds, as an object's keys. */
static json_t *times_of(const json_t *result)
{
    json_t *times = json_object(), *setting, *figures;
    const char *name;
    EACH_AT (setting, result, "settings")
        json_object_foreach (json_object_get(setting, "records"), name, figures)
            if (record_is_time(name, figures))
                json_object_set(times, name, json_true());
    return times;
}

json_t *chart_of_sweep(const json_t *result)
{
    json_t *ranked = settings_by_rank(result), *varied = settings_differences(ranked);
    json_t *points = json_array(), *minimize = json_object_get(result, "minimize");
    for (size_t i = 0; i < json_array_size(ranked); i++)
        if (i < SETTING_LIMIT ||
            json_equal(json_array_get(ranked, i), json_object_get(result, "today")))
            json_array_append_new(points, point_of(result, json_array_get(ranked, i), varied));
    json_t *chart =
        json_pack("{so so so sI}", "settings", points, "times", times_of(result), "minimize",
                  json_is_array(minimize) ? json_incref(minimize) : json_array(), "count",
                  (json_int_t)json_array_size(ranked));
    json_decref(varied);
    json_decref(ranked);
    return chart;
}
