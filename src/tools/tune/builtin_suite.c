#include "tools/tune/builtin_suite.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/math/confidence.h"
#include "config/client/client_export.h"
#include "config/engine/engine_config.h"
#include "config/mesh/mesh_export.h"
#include "config/spring/spring_export.h"
#include "config/spring/spring_keys.h"
#include "result/result.h"
#include "tools/scenario_files.h"
#include "tools/tune/builtin_suite_rates.h"
#include "tools/tune/client_suite.h"
#include "tools/tune/mesh_suite.h"
#include "json/fields.h"

/* An import gives this long to a call that has no timeout. */
#define NO_TIMEOUT (10 * MINUTE)

/* The keys that the file sets, and with their defaults those that the built-in suite changes. */
static json_t *todays_keys(json_t *breaker, const struct resilience4j_config *config)
{
    json_t *keys =
               json_pack("{ss si si sf sf sf sf si}", "slidingWindowType",
                         config->is_time_based ? "TIME_BASED" : "COUNT_BASED", "slidingWindowSize",
                         (int)config->window_size, "minimumNumberOfCalls", (int)config->min_calls,
                         "failureRateThreshold", (double)config->failure_percent,
                         "slowCallRateThreshold", (double)config->slow_percent,
                         "slowCallDurationThreshold", to_milliseconds(config->slow_ns),
                         "waitDurationInOpenState", to_milliseconds(config->wait.base_ns),
                         "permittedNumberOfCallsInHalfOpenState", (int)config->probes),
           *value;
    const char *key;
    json_object_foreach (breaker, key, value)
        if (spring_key_find(MODULE_BREAKER, key) && strcmp(key, "slidingWindowType") != 0)
            json_object_set(keys, key, value);
    json_object_foreach (keys, key, value)
        json_object_set_new(keys, key, spring_export_value(key, value));
    return keys;
}

static void need_valid(const json_t *resilience, const char *key, const json_t *values,
                       struct error *error)
{
    json_t *changed = json_deep_copy(resilience);
    for (size_t i = 0; i < json_array_size(values); i++) {
        struct error problem = {0};
        struct engine_config config = {0};
        json_t *value = json_array_get(values, i);
        enum spring_type type = spring_tuned_key(key)->type;
        double number = json_number_value(value);
        if (type == SPRING_PERCENT && number > 0 && number < 1)
            error_set(&problem, ERROR_INPUT, "Spring takes from 1 to 100; for that share, write %g",
                      100 * number);
        if (type == SPRING_DURATION && number > 0 && number < 100)
            error_set(&problem, ERROR_INPUT,
                      "with no unit, %g means milliseconds; write %gs or %gms", number, number,
                      number);
        json_object_set(json_object_get(changed, spring_is_retry_key(key) ? "retry" : "breaker"),
                        key, value);
        engine_config_read(setting_root(changed, &problem), &config);
        engine_config_deinit(&config);
        if (error_is_set(&problem))
            error_set(error, ERROR_INPUT, "--vary %s: %s", key, problem.message);
    }
    json_decref(changed);
}

/* Spring reads a bare duration as milliseconds, and a report should say so. */
static json_t *with_units(const struct spring_key *key, json_t *values)
{
    json_t *list = json_copy(values), *value;
    size_t i;
    json_array_foreach (values, i, value)
        if (key->type == SPRING_DURATION && json_is_number(value))
            json_array_set_new(list, i, spring_export_value(key->name, value));
    return list;
}

static json_t *keys_to_vary(const json_t *resilience, json_t *vary, json_t *today,
                            const struct resilience4j_config *config, struct error *error)
{
    json_t *axes = json_object(), *values;
    json_t *defaults = json_pack("{sb ss}", "automaticTransitionFromOpenToHalfOpenEnabled",
                                 config->has_timer, "maxWaitDurationInHalfOpenState", "0s");
    const char *name;
    json_object_foreach (vary, name, values) {
        const struct spring_key *key = spring_tuned_key(name);
        if (key && json_object_get(defaults, key->name) && !json_object_get(today, key->name))
            json_object_set(today, key->name, json_object_get(defaults, key->name));
        if (!key) {
            char *hint = spring_key_suggest(MODULE_BREAKER, name);
            error_set(error, ERROR_INPUT, "--vary: resilience4j's breaker has no key \"%s\"; %s",
                      name, hint);
            free(hint);
        } else if (!json_object_get(today, key->name)) {
            error_set(error, ERROR_INPUT,
                      "--vary: %s can be varied only if it has an effect in the file", key->name);
        } else {
            need_valid(resilience, key->name, values, error);
            json_object_set_new(axes, key->name, with_units(key, values));
        }
    }
    json_decref(defaults);
    return axes;
}

static json_t *spring_params(const struct imported *instance, json_t *vary, struct error *error)
{
    struct engine_config config = {0};
    engine_config_read(setting_root(instance->resilience, error), &config);
    const struct resilience4j_config *breaker = &config.breaker.resilience4j;
    json_t *today = todays_keys(json_object_get(instance->resilience, "breaker"), breaker);
    if (config.retry.kind == RETRY_RESILIENCE4J) {
        json_t *wait = json_real(to_milliseconds(config.retry.backoff.base_ns));
        json_object_set_new(today, "maxAttempts", json_integer(config.retry.attempts));
        json_object_set_new(today, "waitDuration", spring_export_value("waitDuration", wait));
        json_decref(wait);
    }
    json_t *axes = keys_to_vary(instance->resilience, vary, today, breaker, error);
    int64_t timeout_ns = LESSER(config.timeout.attempt_ns, config.timeout.read_ns);
    if (timeout_ns >= NO_TIMEOUT && !breaker->half_open_limit_ns && !json_object_size(vary))
        json_object_set_new(today, "maxWaitDurationInHalfOpenState", json_string("0s"));
    engine_config_deinit(&config);
    return json_pack("{sf so so}", "timeout_ms", to_milliseconds(timeout_ns), "today", today,
                     "vary", axes);
}

static void need_few(json_t *vary, struct error *error)
{
    const char *name;
    json_t *values;
    double settings = 1;
    json_object_foreach (vary, name, values)
        settings *= (double)json_array_size(values);
    if (settings > SWEEP_SETTING_LIMIT)
        error_set(error, ERROR_INPUT,
                  "this sweep has %.0f settings, and the limit is %d; vary fewer values", settings,
                  SWEEP_SETTING_LIMIT);
}

static bool is_of_client(const char *format)
{
    return !strcmp(format, "grpc") || !strcmp(format, "dotnet");
}

static const char *suite_of(const struct imported *instance)
{
    return instance->is_proxy                 ? "mesh.lua"
           : strcmp(instance->format, "grpc") ? "breaker.lua"
                                              : "grpc.lua";
}

static json_t *params_of(const struct imported *instance, const struct usual_traffic *traffic,
                         json_t *vary, struct error *error)
{
    struct delay latency = setting_delay(setting_root(traffic->latency, error), 0);
    json_t *params = instance->is_proxy ? mesh_suite_params(instance, traffic, vary, error)
                     : is_of_client(instance->format) ? client_suite_params(instance, vary, error)
                                                      : spring_params(instance, vary, error);
    need_few(vary, error);
    json_object_update_new(
        params, json_pack("{ss sO sf so si sf sO sf}", "format", instance->format, "resilience",
                          instance->resilience, "rate", traffic->rate, "other_rates",
                          builtin_suite_other_rates(traffic), "replicas", (int)traffic->replicas,
                          "error_rate", traffic->error_rate, "latency", traffic->latency,
                          "slowest_ms", to_milliseconds(GREATER(latency.low_ns, latency.high_ns))));
    return params;
}

/* These are long, and they rule a setting out far more than they rank it. */
static bool is_deferred(const char *trial)
{
    return builtin_suite_is_at_other_rate(trial) || strstr(trial, "ordinary");
}

json_t *builtin_suite_prepare(const char *const *paths, const struct import_options *options,
                              const struct usual_traffic *traffic, json_t *vary,
                              struct sweep *sweep, struct error *error)
{
    static const char *const totals[] = {"good_calls_refused", "bad_calls_admitted",
                                         "misjudged_calls",    "failed_requests",
                                         "total_harm",         NULL};
    struct script_options *script = &sweep->script;
    sweep->totals = totals;
    sweep->has_baseline = true;
    sweep->is_deferred = is_deferred;
    sweep->is_optional = traffic->max_rate > 0 ? NULL : builtin_suite_is_at_other_rate;
    struct imported instance;
    json_t *builtin_suite = NULL;
    if (config_import_one(paths, options, &instance, error) && !strcmp(instance.format, "spring") &&
        !json_object_get(instance.resilience, "breaker"))
        error_set(error, ERROR_INPUT, "%s gives \"%s\" no circuit breaker", *paths, instance.name);
    if (traffic->endpoints && !instance.is_proxy)
        error_set(error, ERROR_INPUT, "--endpoints goes with a config of Istio or Envoy");
    if (!error_is_set(error)) {
        script->path = "(battery)";
        script->source = embedded_contents(builtin_suite_files, suite_of(&instance));
        script->params = params_of(&instance, traffic, vary, error);
    }
    if (!error_is_set(error))
        builtin_suite = json_pack(
            "{so so* sf sf sO si sf sO sO* sO}", "instance", result_text(slice_of(instance.name)),
            "profile", options->profiles ? result_text(slice_of(options->profiles)) : NULL, "rate",
            traffic->rate, "max_rate", fmax(traffic->rate, traffic->max_rate), "other_rates",
            json_object_get(script->params, "other_rates"), "replicas", (int)traffic->replicas,
            "error_rate", traffic->error_rate, "latency", traffic->latency, "bulkhead_limit",
            json_object_get(json_object_get(instance.resilience, "bulkhead"), "limit"), "remarks",
            instance.remarks);
    if (builtin_suite)
        json_object_update_new(builtin_suite,
                               json_pack("{ss sb sb sO*}", "format", instance.format,
                                         "is_properties", instance.syntax == SYNTAX_PROPERTIES,
                                         "is_json", instance.syntax == SYNTAX_JSON, "endpoints",
                                         json_object_get(script->params, "endpoints")));
    imported_deinit(&instance);
    return builtin_suite;
}

/* The fresh seeds are ordinary days too: those that passed had no false open, and the one that
 * failed may have had some. */
static void bound_false_opens(json_t *setting)
{
    const json_t *records = json_object_get(setting, "records"),
                 *fresh = json_object_get(setting, "fresh"),
                 *failed = json_object_get(fresh, "records");
    json_t *opens = json_object_get(records, "false_opens_per_day");
    double days_each = number_at(json_object_get(records, "ordinary_hours"), "mean") / 24,
           runs = number_at(opens, "count");
    double fresh_runs =
        failed || flag_at(fresh, "passed") ? number_at(fresh, "passes") + !!failed : 0;
    double days = days_each * (runs + fresh_runs);
    if (days <= 0)
        return;
    double seen = round(
        (number_at(opens, "mean") * runs + number_at(failed, "false_opens_per_day")) * days_each);
    struct interval count = confidence_of_count(seen);
    json_object_set_new(opens, "estimate", json_real(seen / days));
    json_object_set_new(opens, "interval", json_pack("[ff]", count.low / days, count.high / days));
    json_object_set_new(opens, "hours", json_real(days * 24));
}

static void add_export(json_t *result, const char *key, enum syntax syntax)
{
    char *text = spring_export(text_at(json_object_get(result, "battery"), "instance"),
                               json_object_get(json_object_get(result, "today"), "params"),
                               json_object_get(json_object_get(result, "best"), "params"), syntax);
    json_object_set_new(result, key, result_text(slice_of(text)));
    free(text);
}

static void add_mesh_export(json_t *result, const json_t *builtin_suite)
{
    bool is_json = flag_at(builtin_suite, "is_json");
    char *text = mesh_export(text_at(builtin_suite, "format"), is_json ? SYNTAX_JSON : SYNTAX_YAML,
                             json_object_get(json_object_get(result, "today"), "params"),
                             json_object_get(json_object_get(result, "best"), "params"));
    json_object_set_new(result, is_json ? "json" : "yaml", result_text(slice_of(text)));
    free(text);
}

static void add_client_export(json_t *result, const json_t *builtin_suite)
{
    char *text = client_export(text_at(builtin_suite, "format"), text_at(builtin_suite, "instance"),
                               json_object_get(json_object_get(result, "today"), "params"),
                               json_object_get(json_object_get(result, "best"), "params"));
    json_object_set_new(result, "json", result_text(slice_of(text)));
    free(text);
}

void builtin_suite_conclude(json_t *result)
{
    const json_t *builtin_suite = json_object_get(result, "battery");
    json_t *setting, *best = json_object_get(result, "best");
    if (!builtin_suite)
        return;
    EACH_AT (setting, result, "settings") {
        bound_false_opens(setting);
        builtin_suite_judge_rates(builtin_suite, setting);
        if (number_at(setting, "number") == 0)
            json_object_set(result, "today", setting);
    }
    json_object_del(result, "yaml");
    json_object_del(result, "json");
    json_object_del(result, "properties");
    if (!json_is_object(best))
        return;
    if (json_object_get(builtin_suite, "endpoints")) {
        add_mesh_export(result, builtin_suite);
        return;
    }
    if (is_of_client(text_at(builtin_suite, "format"))) {
        add_client_export(result, builtin_suite);
        return;
    }
    add_export(result, "yaml", SYNTAX_YAML);
    if (flag_at(builtin_suite, "is_properties") ||
        file_has_extension(text_at(result, "file"), ".properties"))
        add_export(result, "properties", SYNTAX_PROPERTIES);
}
