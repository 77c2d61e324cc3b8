#include "cli/tune_repeat.h"

#include <inttypes.h>
#include <stdlib.h>

#include "report/shell.h"
#include "json/fields.h"
#include "json/json_value.h"

static void add_fixed(struct buffer *start, const struct options *options)
{
    const char *name;
    json_t *value;
    shell_append_flag(start, "--time-limit", options->time_limit);
    json_object_foreach (options->params, name, value)
        shell_append_param(start, name, value);
}

void tune_repeat_of_scenario(struct buffer *start, const struct options *options)
{
    buffer_append(start, SLICE("squall sim"));
    shell_append_path(start, options_path(options, 0));
    add_fixed(start, options);
}

/* Takes over `value`. */
static void add_value(struct buffer *start, const char *flag, json_t *value)
{
    char *text = shell_text_of(value);
    shell_append_flag(start, flag, text);
    free(text);
    json_decref(value);
}

static json_t *number_of(double number)
{
    return number == floor(number) ? json_integer((json_int_t)number) : json_real(number);
}

static json_t *rate_of(const struct usual_traffic *traffic)
{
    json_t *low = number_of(traffic->rate), *high = number_of(traffic->max_rate);
    char *from = shell_text_of(low), *to = shell_text_of(high);
    json_t *rate = traffic->max_rate > 0 ? json_sprintf("%s..%s", from, to) : json_string(from);
    free(from);
    free(to);
    json_decref(low);
    json_decref(high);
    return rate;
}

static json_t *latency_of(json_t *delay)
{
    if (!json_is_object(delay))
        return json_incref(delay);
    struct buffer text = {0};
    const char *key;
    json_t *value;
    json_object_foreach (delay, key, value) {
        char *part = shell_text_of(value);
        buffer_format(&text, "%s%s=%s", text.length ? "," : "", key, part);
        free(part);
    }
    json_t *latency = result_text(buffer_slice(&text));
    buffer_deinit(&text);
    return latency;
}

void tune_repeat_of_config(struct buffer *start, const struct options *options,
                           const struct usual_traffic *traffic)
{
    bool has_log = options_has(options, "--traffic");
    buffer_append(start, SLICE("squall tune"));
    for (size_t i = 0; options_path(options, i); i++)
        shell_append_path(start, options_path(options, i));
    shell_append_flag(start, "--instance", options->import.instance);
    shell_append_flag(start, "--profile", options->import.profiles);
    shell_append_flag(start, "--library-version", options->import.version);
    add_value(start, "--rate", rate_of(traffic));
    if (has_log || options_has(options, "--error-rate"))
        add_value(start, "--error-rate", number_of(traffic->error_rate));
    if (has_log || options_has(options, "--latency"))
        add_value(start, "--latency", latency_of(traffic->latency));
    if (traffic->replicas > 1)
        add_value(start, "--replicas", json_integer(traffic->replicas));
    if (traffic->endpoints)
        add_value(start, "--endpoints", json_integer(traffic->endpoints));
    add_fixed(start, options);
}

/* `implied` has the params that `start` gives already. */
static void add_repeat(json_t *failure, json_t *params, const json_t *implied, struct slice start)
{
    if (!failure)
        return;
    struct buffer command = {0};
    const char *name;
    json_t *value;
    buffer_append(&command, start);
    json_object_foreach (params, name, value)
        if (!json_equal(value, json_object_get(implied, name)))
            shell_append_param(&command, name, value);
    shell_append_flag(&command, "--filter",
                      json_string_value(json_object_get(failure, "scenario")));
    buffer_format(&command, " --seed %" PRIu64,
                  (uint64_t)json_integer_value(json_object_get(failure, "seed")));
    json_object_set_new(failure, "repeat", result_text(buffer_slice(&command)));
    buffer_deinit(&command);
}

void tune_repeat_add(json_t *result, const struct sweep *sweep, struct slice start)
{
    json_t *implied =
               sweep->has_baseline ? sweep_setting(sweep, 0) : json_incref(sweep->script.params),
           *setting;
    EACH_AT (setting, result, "settings") {
        json_t *holders[] = {setting, json_object_get(setting, "fresh"),
                             json_object_get(setting, "dropped_at")};
        for (size_t i = 0; i < COUNT_OF(holders); i++)
            add_repeat(json_object_get(holders[i], "failure"), json_object_get(setting, "params"),
                       implied, start);
    }
    json_decref(implied);
}
