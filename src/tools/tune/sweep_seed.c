#include "tools/tune/sweep_seed.h"

#include "config/setting.h"
#include "sim/simulate.h"
#include "json/fields.h"

static void copy_fields(json_t *to, const json_t *from, const char *const *keys)
{
    for (; *keys; keys++)
        if (json_object_get(from, *keys))
            json_object_set(to, *keys, json_object_get(from, *keys));
}

/* How far an expectation was from holding: near 0 at its bound, and 1 if it cannot be told. */
static double miss_of(const json_t *expectation)
{
    if (!json_is_number(json_object_get(expectation, "actual")) ||
        !json_is_number(json_object_get(expectation, "bound")))
        return 1;
    double bound = number_at(expectation, "bound"),
           distance = fabs(number_at(expectation, "actual") - bound);
    return distance / (distance + (bound == 0 ? 1 : fabs(bound)));
}

static void add_failure(json_t *run, const json_t *result, uint64_t seed)
{
    const json_t *first = json_object_get(result, "error"), *item;
    double miss = first != NULL;
    EACH_AT (item, result, "expectations") {
        if (!flag_at(item, "passed")) {
            first = first ? first : item;
            miss += miss_of(item);
        }
    }
    EACH_AT (item, result, "failures") {
        first = first ? first : item;
        miss++;
    }
    json_t *failure = json_pack("{sO* sI}", "scenario", json_object_get(result, "name"), "seed",
                                (json_int_t)seed);
    copy_fields(failure, first, NAMES("file", "line", "source", "expected", "got", "field"));
    if (!json_object_get(first, "expected"))
        copy_fields(failure, first, NAMES("message"));
    else if (!text_at_is(first, "label", text_at(first, "source")))
        copy_fields(failure, first, NAMES("label"));
    json_object_set_new(run, "failure", failure);
    json_object_set_new(run, "miss", json_real(miss));
}

static json_t *run_scenario(const struct sweep *sweep, const struct script_options *options,
                            const json_t *scenario)
{
    json_t *run = json_object(), *result = simulate(options, (size_t)number_at(scenario, "index"),
                                                    SIMULATE_VERDICT, sweep->pool.interrupt);
    copy_fields(run, result,
                NAMES("name", "verdict", "passed", "records", "record_units", "error"));
    if (!flag_at(result, "passed"))
        add_failure(run, result, options->testbed.seed);
    json_decref(result);
    return run;
}

void sweep_seed_run(const struct sweep *sweep, const json_t *params, uint64_t seed,
                    enum sweep_depth depth, json_t *runs)
{
    struct script_options options = sweep_options(sweep, params, seed);
    size_t count = json_array_size(sweep->scenarios);
    while (json_array_size(runs) < count)
        json_array_append(runs, json_null());
    for (size_t i = 0; i < count; i++) {
        size_t place = sweep->order ? sweep->order[i] : i;
        const json_t *scenario = json_array_get(sweep->scenarios, place);
        const char *name = text_at(scenario, "name");
        bool is_optional = sweep->is_optional && sweep->is_optional(name);
        if (!json_is_null(json_array_get(runs, place)) || (is_optional && seed >= sweep->seeds) ||
            (depth == SWEEP_SCREEN && sweep->is_deferred(name)))
            continue;
        options.stops_at_failure = depth != SWEEP_IN_FULL && !is_optional;
        json_t *run = run_scenario(sweep, &options, scenario);
        if (is_optional)
            json_object_set_new(run, "optional", json_true());
        json_array_set_new(runs, place, run);
        if (options.stops_at_failure && !flag_at(run, "passed"))
            break;
    }
    json_decref(options.params);
}

json_t *sweep_seed_failure(const json_t *runs)
{
    json_t *run;
    size_t i;
    json_array_foreach (runs, i, run)
        if (json_object_get(run, "failure") && !flag_at(run, "optional"))
            return json_object_get(run, "failure");
    return NULL;
}

json_t *sweep_seed_mistake(const json_t *runs)
{
    json_t *run;
    size_t i;
    json_array_foreach (runs, i, run)
        if (json_object_get(run, "name") && json_object_get(run, "error"))
            return json_object_get(run, "error");
    return NULL;
}

bool sweep_seed_is_interrupted(const json_t *runs)
{
    for (size_t i = 0; i < json_array_size(runs); i++)
        if (text_at_is(json_array_get(runs, i), "verdict", "interrupted"))
            return true;
    return false;
}
