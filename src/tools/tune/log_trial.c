#include "tools/tune/log_trial.h"

#include <inttypes.h>

#include "config/engine/engine_config.h"
#include "config/engine/result_set_config.h"
#include "sim/simulate.h"
#include "tools/replay/replay_config.h"
#include "json/fields.h"
#include "json/json_value.h"

#define RECORD "misjudged_in_log"

struct trial {
    const struct call_log *log;
    const struct sweep *sweep;
    json_t *settings; /* Each thread has its own. */
};

struct first_dependency {
    json_t *resilience;
    uint32_t endpoints;
    atomic_int is_found;
};

static void on_dependency(void *context, struct dependency *dependency)
{
    struct first_dependency *first = context;
    if (first->is_found)
        return;
    first->resilience = json_deep_copy(json_object_get(dependency->config.json, "resilience"));
    first->endpoints = dependency->config.engine.balancer.endpoints;
    first->is_found = true;
}

/* Only a suite's script knows what its params mean, so it runs until it declares its service. */
static void find_service(const struct sweep *sweep, const json_t *setting,
                         struct first_dependency *first)
{
    struct script_options options = sweep_options(sweep, json_object_get(setting, "params"), 0);
    options.testbed.on_dependency = on_dependency;
    options.testbed.context = first;
    json_decref(simulate(&options, 0, SIMULATE_VERDICT, &first->is_found));
    json_decref(options.params);
}

static void add_figures(json_t *setting, json_t *summary)
{
    double wrong = number_at(summary, "good_refused") + number_at(summary, "bad_admitted");
    json_object_set(setting, "traffic", summary);
    json_object_set_new(
        json_object_get(setting, "records"), RECORD,
        json_pack("{sf sf sf si}", "mean", wrong, "min", wrong, "max", wrong, "count", 1));
}

static bool judge_setting(void *context, size_t index)
{
    const struct trial *trial = context;
    const struct sweep *sweep = trial->sweep;
    json_t *setting = json_array_get(trial->settings, index), *result = json_object();
    struct first_dependency service = {0};
    struct engine_config config = {0};
    struct error problem = {0};
    if (!json_object_get(setting, "error"))
        find_service(sweep, setting, &service);
    if (service.resilience)
        engine_config_read(setting_root(service.resilience, &problem), &config);
    config.balancer.endpoints = service.endpoints;
    if (config.breaker.enabled && !error_is_set(&problem) &&
        replay_config_run(trial->log, service.resilience, &config, sweep->script.testbed.seed,
                          sweep->pool.interrupt, result, &problem) &&
        !*sweep->pool.interrupt)
        add_figures(setting, json_object_get(result, "summary"));
    engine_config_deinit(&config);
    json_decref(service.resilience);
    json_decref(result);
    return true;
}

void log_trial_judge(void *context, struct sweep *sweep, json_t *settings)
{
    sweep->stage = "replaying the log";
    sweep->runs_before = 0;
    sweep->runs_in_stage = json_array_size(settings);
    pool_run(&sweep->pool, sweep->runs_in_stage, judge_setting,
             &(struct trial){context, sweep, settings});
    if (slice_is(slice_of(json_string_value(json_array_get(sweep->minimize, 0))), RECORD))
        return;
    for (size_t i = 0; i < json_array_size(settings); i++) {
        if (json_object_get(json_array_get(settings, i), "traffic")) {
            json_array_insert_new(sweep->minimize, 0, json_string(RECORD));
            return;
        }
    }
}

json_t *log_trial_describe(const struct call_log *log, struct error *error)
{
    struct result_set failures = usual_failures();
    uint64_t digest = 0;
    for (const struct logged_call *call = log->calls; call < log->calls + log->count; call++) {
        digest = random_derive(random_derive(digest, (uint64_t)call->at_ns),
                               (uint64_t)call->duration_ns);
        digest = random_derive(digest, (uint64_t)call->outcome.status << 32 |
                                           (uint64_t)call->replica << 16 | call->endpoint);
    }
    json_t *traffic = json_pack(
        "{sI so so sI sI so}", "calls", (json_int_t)log->count, "start", call_log_time(log, 0),
        "duration_ms", result_time(log->calls[log->count - 1].at_ns), "replicas",
        (json_int_t)call_log_replica_count(log), "untimed", (json_int_t)log->untimed_calls,
        "digest", json_sprintf("%016" PRIx64, digest));
    call_log_describe(log, &failures, traffic, error);
    if (!error_is_set(error))
        return traffic;
    json_decref(traffic);
    return NULL;
}
