#include "tools/tune/sweep.h"

#include <stdlib.h>

#include "base/text/suggest.h"

#define DEFAULT_SEEDS 20

static void need_param(struct setting place, const char *name, const json_t *params)
{
    const char **names = xcalloc(json_array_size(params) + 1, sizeof(*names));
    for (size_t i = 0; i < json_array_size(params); i++)
        names[i] = json_string_value(json_array_get(params, i));
    if (name_index(slice_of(name), names) < 0)
        setting_fail(place, "the file declares no such param; %s",
                     suggest(slice_of(name), names).text);
    free(names);
}

/* A param that --set fixes is not varied. */
static void add_axes(struct sweep *sweep, struct setting vary, const json_t *params)
{
    const char *name;
    json_t *values;
    setting_table(vary, NULL);
    json_object_foreach (vary.json, name, values) {
        struct setting axis = setting_at(&vary, name);
        need_param(axis, name, params);
        if (!setting_list(axis))
            setting_fail(axis, "it needs at least one value");
        if (!json_object_get(sweep->script.params, name))
            json_object_set_nocheck(sweep->vary, name, values);
    }
}

static void read_list(struct sweep *sweep, struct setting list, const json_t *params)
{
    const char *name;
    json_t *value;
    sweep->list = setting_list(list) ? json_incref(list.json) : json_pack("[{}]");
    for (size_t i = 0; i < setting_list(list); i++) {
        struct setting item = setting_item(&list, i);
        setting_table(item, NULL);
        json_object_foreach (item.json, name, value)
            need_param(setting_at(&item, name), name, params);
    }
}

static void check_size(struct sweep *sweep, struct error *error)
{
    double settings = (double)json_array_size(sweep->list),
           scenarios = (double)json_array_size(sweep->scenarios);
    const char *name;
    json_t *values;
    json_object_foreach (sweep->vary, name, values)
        settings *= (double)json_array_size(values);
    double runs = settings * (double)sweep->seeds * scenarios;
    if (runs > SWEEP_RUN_LIMIT || settings > SWEEP_SETTING_LIMIT)
        error_set(
            error, ERROR_INPUT,
            "this sweep has %.0f runs (settings x seeds x scenarios = %.0f x %llu x %.0f), and the "
            "limits are %d runs and %d settings; vary fewer values, or use fewer seeds",
            runs, settings, (unsigned long long)sweep->seeds, scenarios, SWEEP_RUN_LIMIT,
            SWEEP_SETTING_LIMIT);
    else
        sweep->setting_count = (uint64_t)settings;
}

bool sweep_read(struct sweep *sweep, json_t *tune, json_t *vary, const json_t *params,
                struct error *error)
{
    struct setting root = setting_root(NULL, error);
    struct setting table = setting_at(&root, "tune"), flag = setting_at(&root, "--vary");
    table.json = tune;
    flag.json = vary;
    setting_table(table, NAMES("vary", "settings", "seeds", "minimize"));
    sweep->vary = json_object();
    add_axes(sweep, setting_at(&table, "vary"), params);
    add_axes(sweep, flag, params);
    read_list(sweep, setting_at(&table, "settings"), params);

    uint64_t seeds =
        (uint64_t)setting_integer(setting_at(&table, "seeds"), DEFAULT_SEEDS, 1, INT64_C(1) << 40);
    sweep->seeds = sweep->seeds ? sweep->seeds : seeds;
    struct setting minimize = setting_at(&table, "minimize");
    sweep->minimize =
        json_is_string(minimize.json) ? json_pack("[O]", minimize.json) : json_array();
    for (size_t i = 0; !json_is_string(minimize.json) && i < setting_list(minimize); i++)
        if (setting_text(setting_item(&minimize, i)))
            json_array_append(sweep->minimize, json_array_get(minimize.json, i));
    check_size(sweep, error);
    return !error_is_set(error);
}

/* The last axis changes fastest, and the list slowest. */
json_t *sweep_setting(const struct sweep *sweep, uint64_t number)
{
    uint64_t stride = sweep->setting_count / json_array_size(sweep->list);
    json_t *params = json_object(), *values;
    const char *name;
    json_object_update(params, json_array_get(sweep->list, number / stride));
    json_object_update_existing(params, sweep->script.params);
    json_object_foreach (sweep->vary, name, values) {
        number %= stride;
        stride /= json_array_size(values);
        json_object_set_nocheck(params, name, json_array_get(values, number / stride));
    }
    return params;
}

struct script_options sweep_options(const struct sweep *sweep, const json_t *params, uint64_t seed)
{
    struct script_options options = sweep->script;
    options.params = json_deep_copy(sweep->script.params);
    json_object_update_new(options.params, json_deep_copy(params));
    options.testbed.seed += seed;
    return options;
}

void sweep_deinit(struct sweep *sweep)
{
    free(sweep->order);
    json_decref(sweep->vary);
    json_decref(sweep->list);
    json_decref(sweep->minimize);
}
