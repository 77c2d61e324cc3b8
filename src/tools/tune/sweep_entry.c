#include "tools/tune/sweep_entry.h"

#include <stdlib.h>

#include "base/math/confidence.h"
#include "base/text/suggest.h"
#include "config/setting.h"
#include "tools/tune/sweep_seed.h"
#include "json/fields.h"
#include "json/json_value.h"

#define FAILED_SEEDS_KEPT 20

json_t *sweep_entry_new(uint64_t number, json_t *params, bool has_optional_scenarios)
{
    return json_pack("{sI so si si s[] s{} so* s{}}", "number", (json_int_t)number, "params",
                     params, "seeds", 0, "passes", 0, "failed_seeds", "failures",
                     "optional_failures", has_optional_scenarios ? json_object() : NULL, "records");
}

static void increase(json_t *object, const char *key)
{
    json_object_set_new(object, key, json_integer((json_int_t)number_at(object, key) + 1));
}

static void add_to(json_t *object, const char *key, double amount)
{
    json_object_set_new(object, key, json_real(number_at(object, key) + amount));
}

/* Through text, so that a figure ranks the same after a shard's file has been read back. */
static json_t *as_written(double number)
{
    json_t *exact = json_real(number);
    char *text = result_dump(exact, 0);
    json_t *written = json_loads(text, JSON_DECODE_ANY, NULL);
    json_decref(exact);
    free(text);
    return written;
}

static json_t *figures_of(json_t *records, const char *name)
{
    if (!json_object_get(records, name))
        json_object_set_new(records, name,
                            json_pack("{sn sn sn si}", "mean", "min", "max", "count", 0));
    return json_object_get(records, name);
}

static void add_record(json_t *records, const char *name, const json_t *value, json_t *unit)
{
    json_t *figures = figures_of(records, name);
    if (!json_is_number(value) && !json_is_boolean(value))
        return;
    double number = json_is_true(value) ? 1 : json_number_value(value);
    bool is_first = number_at(figures, "count") == 0;
    increase(figures, "count");
    /* It holds the sum until the setting is complete. */
    add_to(figures, "mean", number);
    json_object_set_new(figures, "min",
                        json_real(is_first ? number : fmin(number_at(figures, "min"), number)));
    json_object_set_new(figures, "max",
                        json_real(is_first ? number : fmax(number_at(figures, "max"), number)));
    if (unit)
        json_object_set(figures, "unit", unit);
}

/* Calls `add` with each record of a seed: once for each run that has it, or once for a total. */
static void each_record(const json_t *runs, const char *const *totals, json_t *records,
                        void (*add)(json_t *, const char *name, const json_t *value, json_t *unit))
{
    json_t *sums = json_object(), *run, *value;
    const char *name;
    size_t i;
    json_array_foreach (runs, i, run) {
        json_object_foreach (json_object_get(run, "records"), name, value) {
            if (totals && name_index(slice_of(name), totals) >= 0)
                add_to(sums, name, json_number_value(value));
            else
                add(records, name, value,
                    json_object_get(json_object_get(run, "record_units"), name));
        }
    }
    json_object_foreach (sums, name, value)
        add(records, name, value, NULL);
    json_decref(sums);
}

/* `holder` is an entry, or its "fresh". */
static void add_failures(json_t *holder, const json_t *runs)
{
    json_t *run, *failure = sweep_seed_failure(runs);
    size_t i;
    if (failure && !json_object_get(holder, "failure"))
        json_object_set_new(holder, "failure", json_copy(failure));
    json_array_foreach (runs, i, run) {
        if (!json_object_get(run, "failure"))
            continue;
        if (!json_object_get(run, "name"))
            json_object_set(holder, "error", json_object_get(run, "error"));
        else
            increase(json_object_get(holder,
                                     flag_at(run, "optional") ? "optional_failures" : "failures"),
                     text_at(run, "name"));
        if (!flag_at(run, "optional"))
            json_object_set_new(holder, "miss",
                                as_written(number_at(holder, "miss") + number_at(run, "miss")));
    }
}

void sweep_entry_add(json_t *entry, const json_t *runs, uint64_t seed, const char *const *totals)
{
    json_t *failed_seeds = json_object_get(entry, "failed_seeds");
    increase(entry, "seeds");
    if (!sweep_seed_failure(runs))
        increase(entry, "passes");
    else if (json_array_size(failed_seeds) < FAILED_SEEDS_KEPT)
        json_array_append_new(failed_seeds, json_integer((json_int_t)seed));
    add_failures(entry, runs);
    each_record(runs, totals, json_object_get(entry, "records"), add_record);
}

static void set_pass_rate(json_t *entry)
{
    uint64_t seeds = (uint64_t)number_at(entry, "seeds"),
             passes = (uint64_t)number_at(entry, "passes");
    struct interval interval = seeds ? confidence_of_share(passes, seeds) : (struct interval){0, 1};
    json_object_set_new(entry, "pass_rate", json_real(seeds ? (double)passes / (double)seeds : 0));
    json_object_set_new(entry, "pass_interval", json_pack("[ff]", interval.low, interval.high));
}

void sweep_entry_complete(json_t *entry)
{
    const char *name;
    json_t *figures;
    set_pass_rate(entry);
    json_object_foreach (json_object_get(entry, "records"), name, figures)
        if (number_at(figures, "count") > 0)
            json_object_set_new(
                figures, "mean",
                as_written(number_at(figures, "mean") / number_at(figures, "count")));
}

void sweep_entry_stop(json_t *entry, const json_t *runs)
{
    json_t *stop = json_pack("{sO so}", "passes", json_object_get(entry, "passes"), "failure",
                             json_copy(sweep_seed_failure(runs))),
           *run;
    size_t i;
    json_array_foreach (runs, i, run)
        if (json_object_get(run, "error"))
            json_object_set(stop, "error", json_object_get(run, "error"));
    json_object_set_new(entry, "dropped_at", stop);
}

static void start_over(json_t *entry, const char *reason)
{
    json_t *empty = sweep_entry_new((uint64_t)number_at(entry, "number"),
                                    json_incref(json_object_get(entry, "params")),
                                    json_object_get(entry, "optional_failures"));
    json_object_clear(entry);
    json_object_update_new(entry, empty);
    json_object_set_new(entry, "dropped", json_string(reason));
}

void sweep_entry_drop_failed(json_t *entry)
{
    json_t *stop = json_incref(json_object_get(entry, "dropped_at")),
           *at_least = json_incref(json_object_get(entry, "at_least")),
           *failure = json_object_get(stop, "failure");
    INVARIANT(failure);
    start_over(entry, "failed");
    json_object_update_new(entry, stop);
    json_object_set_new(entry, "seeds", json_integer((json_int_t)number_at(entry, "passes") + 1));
    json_array_append(json_object_get(entry, "failed_seeds"), json_object_get(failure, "seed"));
    if (!json_object_get(entry, "error"))
        increase(json_object_get(entry, "failures"), text_at(failure, "scenario"));
    set_pass_rate(entry);
    if (at_least)
        json_object_set_new(entry, "at_least", at_least);
}

void sweep_entry_drop_outranked(json_t *entry)
{
    json_t *at_least = json_incref(json_object_get(entry, "at_least"));
    INVARIANT(at_least);
    start_over(entry, "outranked");
    set_pass_rate(entry);
    json_object_set_new(entry, "at_least", at_least);
}

void sweep_entry_name_records(json_t *entry, const json_t *model)
{
    const char *name;
    json_t *figures;
    json_object_foreach (json_object_get(model, "records"), name, figures)
        figures_of(json_object_get(entry, "records"), name);
}

static void set_record(json_t *records, const char *name, const json_t *value, json_t *unit)
{
    (void)unit;
    json_object_set(records, name, (json_t *)value);
}

json_t *sweep_entry_describe_fresh_failure(const json_t *runs, uint64_t seed,
                                           const char *const *totals)
{
    json_t *fields =
        json_pack("{sI s{} s{}}", "failed_seed", (json_int_t)seed, "failures", "records");
    add_failures(fields, runs);
    each_record(runs, totals, json_object_get(fields, "records"), set_record);
    return fields;
}
