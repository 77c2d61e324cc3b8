#include "tools/tune/builtin_suite_rates.h"

#include "base/memory.h"
#include "base/text/suggest.h"

#include <stdlib.h>

#include "base/buffer.h"
#include "traffic/load.h"
#include "json/fields.h"

#define QUIETER 0.5
#define BUSIER 5

#define PREFIX_START "at "
#define PREFIX PREFIX_START "%g a second, "

json_t *builtin_suite_other_rates(const struct usual_traffic *traffic)
{
    json_t *rates = json_array();
    double top =
        traffic->max_rate > 0 ? traffic->max_rate : fmin(traffic->rate * BUSIER, LOAD_RATE_LIMIT);
    if (traffic->max_rate == 0)
        json_array_append_new(rates, json_real(traffic->rate * QUIETER));
    if (top > traffic->rate)
        json_array_append_new(rates, json_real(top));
    return rates;
}

bool builtin_suite_is_at_other_rate(const char *name)
{
    return slice_starts_with(slice_of(name), SLICE(PREFIX_START));
}

/* The members of the object at `key` that are for one rate, without their prefix. */
static json_t *members_at(const json_t *holder, const char *key, struct slice prefix)
{
    json_t *members = json_object(), *value;
    const char *name;
    json_object_foreach (json_object_get(holder, key), name, value)
        if (prefix.length ? slice_starts_with(slice_of(name), prefix)
                          : !builtin_suite_is_at_other_rate(name))
            json_object_set(members, name + prefix.length, value);
    return members;
}

static json_t *trials_at(const json_t *setting, double rate, bool is_main)
{
    char *text = is_main ? NULL : xformat(PREFIX, rate);
    struct slice prefix = slice_of(text);
    const json_t *fresh = json_object_get(setting, "fresh");
    json_t *failures = members_at(fresh, "failures", prefix),
           *fresh_records = members_at(fresh, "records", prefix),
           *records = members_at(setting, "records", prefix);
    json_t *failed_seed = json_object_size(failures) ? json_object_get(fresh, "failed_seed") : NULL;
    json_object_update_new(failures, members_at(setting, "failures", prefix));
    json_object_update_new(failures, members_at(setting, "optional_failures", prefix));
    bool is_bulkhead = json_object_get(records, "opened_by_bulkhead") ||
                       json_object_get(fresh_records, "opened_by_bulkhead");
    json_t *trials = json_pack("{sf so sO* sb}", "rate", rate, "failures", failures,
                               "failed_fresh_seed", failed_seed, "opened_by_bulkhead", is_bulkhead);
    for (const char *const *name = NAMES("good_calls_refused_by_a_blip", "bulkhead_refusals");
         *name; name++)
        if (json_object_get(records, *name))
            json_object_set_new(trials, *name,
                                json_real(number_at(json_object_get(records, *name), "mean")));
    json_decref(fresh_records);
    json_decref(records);
    free(text);
    return trials;
}

static bool has_held(const json_t *trials)
{
    return !json_object_size(json_object_get(trials, "failures"));
}

void builtin_suite_judge_rates(const json_t *builtin_suite, json_t *setting)
{
    if (!json_object_get(builtin_suite, "other_rates"))
        return;
    double main_rate = number_at(builtin_suite, "rate"), low = main_rate, high = main_rate;
    json_t *rates = json_pack("[o]", trials_at(setting, main_rate, true)), *other;
    bool holds = has_held(json_array_get(rates, 0)) && !json_object_get(setting, "error") &&
                 !json_object_get(setting, "dropped");
    EACH_AT (other, builtin_suite, "other_rates") {
        double rate = json_number_value(other);
        json_t *trials = trials_at(setting, rate, false);
        json_array_insert_new(rates, rate < main_rate ? 0 : json_array_size(rates), trials);
        low = has_held(trials) ? fmin(low, rate) : low;
        high = has_held(trials) ? fmax(high, rate) : high;
    }
    json_object_set_new(setting, "rates", rates);
    json_object_set_new(setting, "holds", holds ? json_pack("[ff]", low, high) : json_null());
}
