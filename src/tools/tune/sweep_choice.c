#include "tools/tune/sweep_choice.h"

#include <math.h>
#include <stdlib.h>

#include "base/text/suggest.h"
#include "config/setting.h"
#include "tools/tune/sweep_entry.h"
#include "json/fields.h"

#define SUGGESTION_LIMIT 100

struct entry {
    json_t *setting;
    double pass_rate;
    double
        failures; /* Runs of scenarios, on the shared seeds or else the first fresh one to fail. */
    double miss;
    double optional_failures;
    double number;
    const double *means;
    size_t mean_count;
};

static double sum_at(const json_t *holder, const char *key)
{
    double sum = 0;
    const char *name;
    json_t *seeds;
    json_object_foreach (json_object_get(holder, key), name, seeds)
        sum += json_number_value(seeds);
    return sum;
}

static bool has_only_bounds(const json_t *setting)
{
    return json_object_get(setting, "at_least") && number_at(setting, "seeds") == 0;
}

/* The best that a screened setting can turn out to be. It fills `means`. */
static struct entry entry_of_bounds(json_t *setting, const json_t *minimize, double *means)
{
    size_t width = json_array_size(minimize);
    for (size_t i = 0; i < width; i++)
        means[i] = number_at(json_object_get(setting, "at_least"),
                             json_string_value(json_array_get(minimize, i)));
    return (struct entry){setting, .pass_rate = 1, .number = number_at(setting, "number"),
                          .means = means, .mean_count = width};
}

static struct entry entry_of(json_t *setting, const json_t *minimize, double *means)
{
    if (has_only_bounds(setting))
        return entry_of_bounds(setting, minimize, means);
    size_t width = json_array_size(minimize);
    for (size_t i = 0; i < width; i++) {
        const json_t *figures = json_object_get(json_object_get(setting, "records"),
                                                json_string_value(json_array_get(minimize, i)));
        const json_t *mean = json_object_get(figures, "mean");
        means[i] = json_is_number(mean) ? json_number_value(mean) : INFINITY;
    }
    const json_t *fresh = json_object_get(setting, "fresh"), *failed = fresh ? fresh : setting;
    return (struct entry){
        .setting = setting,
        .pass_rate = number_at(setting, "pass_rate"),
        .failures = json_object_get(failed, "error") ? INFINITY : sum_at(failed, "failures"),
        .miss = number_at(failed, "miss"),
        .optional_failures = sum_at(setting, "optional_failures"),
        .number = number_at(setting, "number"),
        .means = means,
        .mean_count = width,
    };
}

/* An entry for each setting, followed by their means. Free it. */
static struct entry *entries_of(const json_t *settings, const json_t *minimize)
{
    size_t count = json_array_size(settings), width = json_array_size(minimize);
    struct entry *entries = xcalloc(count, sizeof(*entries) + width * sizeof(double));
    double *means = (double *)&entries[count];
    for (size_t i = 0; i < count; i++)
        entries[i] = entry_of(json_array_get(settings, i), minimize, means + i * width);
    return entries;
}

static int compare(double a, double b)
{
    return (a > b) - (a < b);
}

static int by_number(const void *first, const void *second)
{
    const struct entry *a = first, *b = second;
    return compare(a->number, b->number);
}

static int by_means(const void *first, const void *second)
{
    const struct entry *a = first, *b = second;
    for (size_t i = 0; i < a->mean_count; i++)
        if (a->means[i] != b->means[i])
            return a->means[i] < b->means[i] ? -1 : 1;
    return by_number(a, b);
}

static int by_failures(const struct entry *a, const struct entry *b)
{
    return a->failures != b->failures ? compare(a->failures, b->failures)
                                      : compare(a->miss, b->miss);
}

/* Fresh seeds change no rank, since they only confirm. */
static int by_merit(const void *first, const void *second)
{
    const struct entry *a = first, *b = second;
    if (a->pass_rate != b->pass_rate)
        return compare(b->pass_rate, a->pass_rate);
    if (a->pass_rate < 1 && by_failures(a, b))
        return by_failures(a, b);
    if (a->optional_failures != b->optional_failures)
        return compare(a->optional_failures, b->optional_failures);
    return by_means(a, b);
}

/* Those whose fresh seeds were not all counted failed no fewer than one whose were. */
static double fresh_seeds_failed(const json_t *fresh)
{
    return json_object_get(fresh, "seeds_failed") ? number_at(fresh, "seeds_failed") : INFINITY;
}

static int by_nearness(const void *first, const void *second)
{
    const struct entry *a = first, *b = second;
    const json_t *fresh_a = json_object_get(a->setting, "fresh"),
                 *fresh_b = json_object_get(b->setting, "fresh");
    int order = compare(b->pass_rate, a->pass_rate);
    order = order ? order : compare(fresh_seeds_failed(fresh_a), fresh_seeds_failed(fresh_b));
    order = order ? order : compare(number_at(fresh_b, "passes"), number_at(fresh_a, "passes"));
    order = order ? order : by_failures(a, b);
    return order ? order : by_merit(a, b);
}

static json_t *sorted(const json_t *settings, const json_t *minimize,
                      int (*order)(const void *, const void *))
{
    struct entry *entries = entries_of(settings, minimize);
    qsort(entries, json_array_size(settings), sizeof(*entries), order);
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(settings); i++)
        json_array_append(list, entries[i].setting);
    free(entries);
    return list;
}

json_t *sweep_rank(const json_t *entries, const json_t *minimize)
{
    return sorted(entries, minimize, by_merit);
}

json_t *sweep_rank_by_nearness(const json_t *entries, const json_t *minimize)
{
    return sorted(entries, minimize, by_nearness);
}

static bool is_no_worse(const struct entry *a, const struct entry *b)
{
    for (size_t i = 0; i < a->mean_count; i++)
        if (a->means[i] > b->means[i])
            return false;
    return true;
}

static bool has_failed(const struct entry *entry)
{
    const json_t *fresh = json_object_get(entry->setting, "fresh");
    return entry->pass_rate < 1 || (fresh && !flag_at(fresh, "passed"));
}

/* A setting is on the front unless another is as good in every mean, and better in one. In this
 * order only an earlier one can be, and then one on the front is. Failing is often cheap, so if
 * any setting holds, those that failed are left out. */
static void mark_front(const json_t *settings, const json_t *minimize, bool has_best)
{
    size_t count = json_array_size(settings), front = 0;
    struct entry *entries = entries_of(settings, minimize);
    qsort(entries, count, sizeof(*entries), by_means);
    for (size_t i = 0; i < count; i++) {
        struct entry entry = entries[i];
        bool is_on = entry.mean_count > 0 && !json_object_get(entry.setting, "dropped") &&
                     !(has_best && has_failed(&entry)),
             is_tie = front && is_no_worse(&entry, &entries[front - 1]);
        for (size_t j = 0; j < entry.mean_count; j++)
            is_on &= isfinite(entry.means[j]) != 0;
        for (size_t j = 0; j < front && is_on && !is_tie; j++)
            is_on = !is_no_worse(&entries[j], &entry);
        json_object_set_new(entry.setting, "on_front", json_boolean(is_on));
        if (is_on && !is_tie)
            entries[front++] = entry;
    }
    free(entries);
}

static bool need_recorded(const json_t *result, struct error *error)
{
    json_t *recorded = json_object(), *item, *value;
    const char *names[SUGGESTION_LIMIT + 1] = {0}, *name;
    size_t i, count = 0;
    bool has_pass = false;
    struct setting root = setting_root(NULL, error), tune = setting_at(&root, "tune"),
                   minimize = setting_at(&tune, "minimize");
    json_array_foreach (json_object_get(result, "settings"), i, item) {
        json_object_update_missing(recorded, json_object_get(item, "records"));
        has_pass |= number_at(item, "passes") > 0;
    }
    json_object_foreach (recorded, name, value)
        if (count < SUGGESTION_LIMIT)
            names[count++] = name;
    /* A scenario that fails may end before it records anything. */
    json_array_foreach (json_object_get(result, "minimize"), i, item)
        if (has_pass && !json_object_get(recorded, json_string_value(item)))
            setting_fail(minimize, "no scenario records \"%s\"; %s",
                         json_is_string(item) ? json_string_value(item) : "",
                         suggest(slice_of(json_string_value(item)), names).text);
    json_decref(recorded);
    return !error_is_set(error);
}

/* Returns the best, if there is one, and the last of the runners-up, if there are enough. */
static json_t *find_best(const json_t *ranked, json_t **last_runner_up)
{
    json_t *setting, *best = NULL;
    size_t runners_up = 0, i;
    json_array_foreach (ranked, i, setting) {
        bool has_passed = number_at(setting, "pass_rate") == 1;
        if (!best) {
            best =
                has_passed && flag_at(json_object_get(setting, "fresh"), "passed") ? setting : NULL;
            continue;
        }
        /* Another shard tried these before it could know of a better one. */
        json_object_del(setting, "fresh");
        if (has_passed && json_object_get(setting, "at_least") && ++runners_up == SWEEP_RUNNERS_UP)
            *last_runner_up = setting;
    }
    return best;
}

static bool is_outranked(json_t *setting, json_t *rival, const json_t *minimize)
{
    if (!rival || !json_object_get(setting, "at_least"))
        return false;
    size_t width = json_array_size(minimize);
    double *means = xcalloc(2 * width + 1, sizeof(double));
    struct entry bounds = entry_of_bounds(setting, minimize, means),
                 rivals = entry_of(rival, minimize, means + width);
    bool is_after = by_merit(&bounds, &rivals) > 0;
    free(means);
    return is_after;
}

/* A shard, or a batch of leaders, may have run settings that the best makes needless. */
static void drop_needless(json_t *result, const json_t *best, json_t *last_runner_up)
{
    json_t *setting;
    EACH_AT (setting, result, "settings") {
        if (is_outranked(setting, last_runner_up, json_object_get(result, "minimize")))
            sweep_entry_drop_outranked(setting);
        else if (json_object_get(setting, "dropped_at"))
            sweep_entry_drop_failed(setting);
        if (json_object_get(setting, "dropped"))
            sweep_entry_name_records(setting, best);
    }
}

static json_t *find_nearest(const json_t *result)
{
    json_t *ranked = sweep_rank_by_nearness(json_object_get(result, "settings"),
                                            json_object_get(result, "minimize")),
           *nearest = json_array_get(ranked, 0);
    json_decref(ranked);
    return nearest;
}

/* Removes what only the joining of shards needs. */
static void tidy(json_t *result, const json_t *nearest)
{
    json_t *setting;
    EACH_AT (setting, result, "settings") {
        json_object_del(setting, "dropped_at");
        if (!has_only_bounds(setting))
            json_object_del(setting, "at_least");
        for (const char *const *key = NAMES("seeds", "seeds_failed"); *key; key++)
            if (setting != nearest)
                json_object_del(json_object_get(setting, "fresh"), *key);
    }
}

static bool conclude(json_t *result, bool marks_front, struct error *error)
{
    const json_t *settings = json_object_get(result, "settings"),
                 *minimize = json_object_get(result, "minimize");
    bool is_whole = !json_object_get(result, "shard") && !flag_at(result, "interrupted");
    json_t *ranked = sweep_rank(settings, minimize), *last_runner_up = NULL, *setting;
    json_t *best = find_best(ranked, &last_runner_up),
           *nearest = is_whole && !best ? find_nearest(result) : NULL;
    json_decref(ranked);
    if (is_whole && best)
        drop_needless(result, best, last_runner_up);
    if (!json_object_get(result, "shard"))
        tidy(result, nearest);

    size_t i;
    ranked = sweep_rank(settings, minimize);
    json_array_foreach (ranked, i, setting)
        json_object_set_new(setting, "rank", json_integer((json_int_t)i + 1));
    json_decref(ranked);
    if (marks_front)
        mark_front(settings, minimize, best != NULL);
    json_object_set(result, "best", is_whole && best ? best : json_null());
    json_object_set(result, "nearest", nearest ? nearest : json_null());
    json_object_set_new(result, "passed", json_boolean(is_whole && best));
    return !is_whole || need_recorded(result, error);
}

bool sweep_conclude(json_t *result, struct error *error)
{
    return conclude(result, true, error);
}

json_t *sweep_merge(const json_t *shards, struct error *error)
{
    json_t *merged = json_array_get(shards, 0), *shard, *settings = json_array();
    size_t i;
    json_array_foreach (shards, i, shard) {
        if (!json_equal(json_object_get(shard, "sweep"), json_object_get(merged, "sweep")))
            error_set(error, ERROR_INPUT,
                      "these results are of different sweeps: the file, what it imports or "
                      "requires, a flag or Squall's version differs");
        if (flag_at(shard, "interrupted"))
            error_set(error, ERROR_INPUT, "one of these sweeps was interrupted");
        json_array_extend(settings, json_object_get(shard, "settings"));
    }
    json_t *unsorted = settings;
    json_object_set_new(merged, "settings", settings = sorted(unsorted, NULL, by_number));
    json_decref(unsorted);
    /* A whole sweep keeps the front that it was saved with. */
    bool was_split = json_object_del(merged, "shard") == 0;

    size_t wanted = (size_t)json_integer_value(json_object_get(merged, "setting_count"));
    for (i = 1; i < json_array_size(settings); i++)
        if (json_equal(json_object_get(json_array_get(settings, i), "number"),
                       json_object_get(json_array_get(settings, i - 1), "number")))
            error_set(error, ERROR_INPUT, "a shard is given twice");
    if (json_array_size(settings) != wanted || !wanted)
        error_set(error, ERROR_INPUT,
                  "a shard is missing: these hold %zu of the sweep's %zu settings",
                  json_array_size(settings), wanted);
    for (i = 0; i < json_array_size(settings); i++)
        if (number_at(json_array_get(settings, i), "number") != (double)i)
            error_set(error, ERROR_INPUT, "no shard holds the sweep's setting number %zu", i);
    return !error_is_set(error) && conclude(merged, was_split, error) ? json_incref(merged) : NULL;
}
