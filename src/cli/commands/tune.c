#include <inttypes.h>
#include <stdlib.h>

#include "cli/command.h"
#include "cli/interrupt.h"
#include "cli/output/outputs.h"
#include "cli/runner.h"
#include "cli/suite.h"
#include "cli/tune_repeat.h"
#include "config/dependency_config.h"
#include "config/properties/properties.h"
#include "report/terminal/countdown.h"
#include "report/text.h"
#include "result/result.h"
#include "sim/simulate.h"
#include "tools/log/log_reader.h"
#include "tools/replay/replay_mesh.h"
#include "tools/tune/log_traffic.h"
#include "tools/tune/log_trial.h"
#include "tools/tune/sweep_choice.h"
#include "tools/tune/sweep_search.h"
#include "json/fields.h"

#define TRAFFIC_FLAGS                                                                              \
    "--rate", "--error-rate", "--latency", "--replicas", "--endpoints", "--traffic", LOG_FLAGS

struct tuner {
    const struct options *options;
    struct console console;
    struct countdown countdown;
    struct sweep sweep;
    struct call_log log;  /* Of --traffic. */
    struct buffer repeat; /* How the command that repeats a failure begins. */
    json_t *result;
};

static void on_progress(void *context, size_t done)
{
    struct tuner *tuner = context;
    const struct sweep *sweep = &tuner->sweep;
    size_t scenarios = json_array_size(sweep->scenarios);
    countdown_show(&tuner->countdown, sweep->stage, (sweep->runs_before + done) * scenarios,
                   sweep->runs_in_stage * scenarios);
}

static int fail_in_script(struct tuner *tuner, const json_t *mistake)
{
    console_flush(&tuner->console, &(struct buffer){0});
    command_print_mistake(mistake);
    return EXIT_BAD_INPUT;
}

/* A mistake in the file's own `tune` is shown at its line. */
static int fail_in_tune(struct tuner *tuner, json_t *outline, const struct error *error)
{
    if (!slice_starts_with(slice_of(error->field), SLICE("tune")))
        return command_fail(error);
    json_t *place = json_object_get(outline, "tune_place");
    json_object_set_new(place, "field", result_text(slice_of(error->field)));
    json_object_set_new(place, "message", result_text(slice_of(error->message)));
    return fail_in_script(tuner, place);
}

/* Shards may be joined only if all of this is the same. */
static json_t *fingerprint(const struct sweep *sweep, const json_t *outline, const json_t *traffic)
{
    /* The order of the axes numbers the settings, so they go in a list. */
    json_t *axes = json_array(), *values;
    const char *name;
    json_object_foreach (sweep->vary, name, values)
        json_array_append_new(axes, json_pack("[sO]", name, values));
    json_t *facts = json_pack(
        "[sIIIOOoOOO]", SQUALL_VERSION, (json_int_t)sweep->script.testbed.seed,
        (json_int_t)sweep->seeds, (json_int_t)sweep->script.time_limit_ns, sweep->script.params,
        sweep->scenarios, axes, sweep->list, sweep->minimize, json_object_get(outline, "inputs"));
    if (sweep->is_exhaustive)
        json_array_append(facts, json_true());
    if (traffic)
        json_array_append(facts, json_object_get(traffic, "digest"));
    char *text = result_dump(facts, JSON_SORT_KEYS);
    uint64_t hash = random_derive_text(0, slice_of(text));
    free(text);
    json_decref(facts);
    return json_sprintf("%016" PRIx64, hash);
}

static int run_sweep(struct tuner *tuner, json_t *outline)
{
    struct sweep *sweep = &tuner->sweep;
    json_t *result = tuner->result;
    size_t scenarios = json_array_size(sweep->scenarios);
    console_say(&tuner->console, "%" PRIu64 " setting%s x %" PRIu64 " seed%s x %zu scenario%s",
                sweep->setting_count, plural((double)sweep->setting_count), sweep->seeds,
                plural((double)sweep->seeds), scenarios, plural((double)scenarios));
    json_object_set_new(result, "sweep",
                        fingerprint(sweep, outline, json_object_get(result, "traffic")));
    if (sweep->shards > 1)
        json_object_set_new(result, "shard",
                            json_pack("{sI sI}", "index", (json_int_t)sweep->shard, "count",
                                      (json_int_t)sweep->shards));

    struct error error = {0};
    json_t *mistake = sweep_search(sweep, result);
    if (mistake) {
        int status = fail_in_script(tuner, mistake);
        json_decref(mistake);
        return status;
    }
    if (interrupt_signal)
        json_object_set_new(result, "interrupted", json_true());
    console_flush(&tuner->console, &(struct buffer){0});
    tune_repeat_add(result, sweep, buffer_slice(&tuner->repeat));
    if (!sweep_conclude(result, &error))
        return fail_in_tune(tuner, outline, &error);
    builtin_suite_conclude(result);
    return outputs_finish(tuner->options, json_incref(result),
                          flag_at(result, "passed") || sweep->shards > 1 ? EXIT_HELD : EXIT_FAILED);
}

/* The script's options in the sweep must be set. */
static int sweep_outline(struct tuner *tuner, json_t *outline, json_t *vary)
{
    struct error error = {0};
    json_t *scenarios = json_array(), *scenario, *tune = json_object_get(outline, "tune");
    EACH_AT (scenario, outline, "scenarios")
        if (options_take_scenario(tuner->options, text_at(scenario, "name")))
            json_array_append_new(scenarios,
                                  json_pack("{sI sO}", "index", (json_int_t)scenario_index, "name",
                                            json_object_get(scenario, "name")));
    tuner->sweep.scenarios = scenarios;
    sweep_read(&tuner->sweep, tune, vary, json_object_get(outline, "params"), &error);

    int status;
    if (json_object_get(outline, "error"))
        status = fail_in_script(tuner, json_object_get(outline, "error"));
    else if (error_is_set(&error))
        status = fail_in_tune(tuner, outline, &error);
    else
        status = run_sweep(tuner, outline);
    sweep_deinit(&tuner->sweep);
    json_decref(scenarios);
    return status;
}

static bool open_scenario(struct suite *suite, const struct options *options, struct error *error)
{
    if (!options_refuse(options, NAMES(TRAFFIC_FLAGS, IMPORT_FLAGS),
                        "goes with a library's config; a scenario takes --set and --vary", error) ||
        !suite_open(suite, options, error) || !suite_need_scenarios(suite, error))
        return false;
    const json_t *outline = suite->files[0].outline;
    const char *name;
    json_t *values;
    if (!suite->files[0].is_named)
        error_set(error, ERROR_INPUT, "tune takes one file, not a folder");
    if (!json_object_get(outline, "error") && !json_object_get(outline, "tune") &&
        !json_object_size(options->vary))
        error_set(
            error, ERROR_INPUT,
            "nothing to vary: %s has no tune({ vary = ... }), and there is no --vary NAME=A,B,C",
            suite->files[0].path);
    json_object_foreach (options->vary, name, values)
        if (json_object_get(options->params, name))
            error_set(error, ERROR_INPUT, "%s is given to both --set and --vary", name);
    return !error_is_set(error);
}

static void keep_flag(json_t *result, const char *key, const char *text)
{
    if (text)
        json_object_set_new(result, key, result_text(slice_of(text)));
}

static int tune_scenario(struct tuner *tuner)
{
    struct error error = {0};
    struct suite suite = {0};
    int status;
    if (open_scenario(&suite, tuner->options, &error)) {
        tuner->sweep.script = suite_script_options(&suite, &suite.files[0]);
        json_object_set(tuner->result, "fixed", tuner->options->params);
        keep_flag(tuner->result, "filter", tuner->options->filter);
        keep_flag(tuner->result, "time_limit", tuner->options->time_limit);
        tune_repeat_of_scenario(&tuner->repeat, tuner->options);
        status = sweep_outline(tuner, suite.files[0].outline, tuner->options->vary);
    } else {
        status = command_fail(&error);
    }
    suite_deinit(&suite);
    return status;
}

/* A flag overrides what the log shows. */
static void take_unsaid(const struct options *options, const struct usual_traffic *seen,
                        bool is_proxy, struct usual_traffic *traffic)
{
    if (!options_has(options, "--rate")) {
        traffic->rate = seen->rate;
        traffic->max_rate = seen->max_rate;
    }
    if (!options_has(options, "--error-rate"))
        traffic->error_rate = seen->error_rate;
    if (!options_has(options, "--latency")) {
        json_decref(traffic->latency);
        traffic->latency = json_incref(seen->latency);
    }
    if (!options_has(options, "--replicas"))
        traffic->replicas = LESSER(seen->replicas, REPLICA_LIMIT);
    if (!options_has(options, "--endpoints") && is_proxy)
        traffic->endpoints = LESSER(GREATER(seen->endpoints, 1), ENDPOINT_LIMIT);
}

static void read_traffic(struct tuner *tuner, const char *const *paths,
                         struct usual_traffic *traffic, struct error *error)
{
    const struct options *options = tuner->options;
    struct call_log *log = &tuner->log;
    struct imported instance;
    struct usual_traffic seen;
    config_import_one(paths, &options->import, &instance, error);
    bool is_proxy = instance.is_proxy;
    imported_deinit(&instance);
    struct log_options reading = options->log;
    reading.splits_attempts = is_proxy;
    if (error_is_set(error) || !log_read(log, options->traffic_logs, &reading, error))
        return;
    if (!log->has_dates)
        error_set(error, ERROR_INPUT, "--traffic takes an access log, not a trace");
    if (!log->replicas && traffic->replicas > 1)
        log_traffic_deal(log, traffic->replicas);
    if (error_is_set(error) || (is_proxy && !replay_mesh_check(log, error)) ||
        !log_traffic_measure(log, &seen, error))
        return;
    take_unsaid(options, &seen, is_proxy, traffic);
    json_decref(seen.latency);
    json_object_set_new(tuner->result, "traffic", log_trial_describe(log, error));
    tuner->sweep.judge = log_trial_judge;
    tuner->sweep.judge_context = log;
}

/* The trials that --filter names: one with just that name, or else all that hold the text. */
static json_t *choose_trials(const struct options *options, const json_t *outline)
{
    json_t *indexes = json_array(), *trial;
    EACH_AT (trial, outline, "scenarios") {
        bool is_exact = text_at_is(trial, "name", options->filter);
        if (is_exact)
            json_array_clear(indexes);
        if (options_take_scenario(options, text_at(trial, "name")))
            json_array_append_new(indexes, json_integer((json_int_t)trial_index));
        if (is_exact)
            break;
    }
    return indexes;
}

static int fail_to_choose(const struct options *options, const json_t *outline)
{
    struct error error = {0};
    const json_t *trial;
    error_set(&error, ERROR_INPUT, "--filter: no trial's name holds \"%s\"", options->filter);
    int status = command_fail(&error);
    EACH_AT (trial, outline, "scenarios")
        fprintf(stderr, "%s  %s\n", trial_index ? "" : "The trials are:\n", text_at(trial, "name"));
    return status;
}

/* Runs some trials once each, with the last of the outline's settings or else the file's own, and
 * shows them as `sim` would. */
static int show_trials(struct tuner *tuner, const json_t *outline, const json_t *indexes)
{
    const struct options *options = tuner->options;
    const json_t *settings = json_object_get(json_object_get(outline, "tune"), "settings");
    size_t last = json_object_size(options->params) ? json_array_size(settings) - 1 : 0;
    struct script_options script = sweep_options(&tuner->sweep, json_array_get(settings, last), 0);
    json_t *runs = json_array(), *result = outputs_new_result(options);
    console_expect(&tuner->console, json_array_size(indexes));
    for (size_t i = 0; i < json_array_size(indexes) && (!i || !interrupt_signal); i++) {
        size_t index = (size_t)json_integer_value(json_array_get(indexes, i));
        json_t *run = simulate(&script, index, SIMULATE_ALL, &interrupt_signal);
        console_scenario(&tuner->console, run);
        json_array_append_new(runs, run);
    }
    json_decref(script.params);
    int status = interrupt_signal ? EXIT_NO_VERDICT : runner_status(runs);
    json_object_update_new(result,
                           json_pack("{sb so}", "passed", status == EXIT_HELD, "scenarios", runs));
    console_totals(&tuner->console, result);
    status = outputs_write(options, result, status);
    json_decref(result);
    return status;
}

static int run_trials(struct tuner *tuner, const json_t *outline)
{
    if (json_object_get(outline, "error"))
        return fail_in_script(tuner, json_object_get(outline, "error"));
    json_t *indexes = choose_trials(tuner->options, outline);
    int status = json_array_size(indexes) ? show_trials(tuner, outline, indexes)
                                          : fail_to_choose(tuner->options, outline);
    json_decref(indexes);
    return status;
}

/* What --vary gave, or for single trials each --set as a list of one value. */
static json_t *values_to_try(const struct options *options, struct error *error)
{
    if (!options->filter) {
        options_refuse(options, NAMES("--set"),
                       "goes with --filter TRIAL; to search, a library's config takes --vary",
                       error);
        return json_incref(options->vary);
    }
    options_refuse(options, NAMES("--vary", "--seeds", "--shard", "--exhaustive"),
                   "goes with a search, and --filter runs a config's trials once; give --set and "
                   "--seed",
                   error);
    json_t *vary = json_object(), *value;
    const char *name;
    json_object_foreach (options->params, name, value)
        json_object_set_new_nocheck(vary, name, json_pack("[O]", value));
    return vary;
}

/* A value that --set gave was checked as one of --vary. */
static int fail_in_config(const struct options *options, const struct error *error)
{
    if (!options->filter || !json_object_size(options->params) || options_has(options, "--vary") ||
        !slice_starts_with(slice_of(error->message), SLICE("--vary")))
        return command_fail(error);
    struct error renamed = {0};
    error_set(&renamed, error->kind, "--set%s", error->message + strlen("--vary"));
    return command_fail(&renamed);
}

static int tune_config(struct tuner *tuner)
{
    const struct options *options = tuner->options;
    struct error error = {0};
    struct script_options *script = &tuner->sweep.script;
    const char **paths = xcalloc(json_array_size(options->paths) + 1, sizeof(char *));
    for (size_t i = 0; options_path(options, i); i++)
        paths[i] = options_path(options, i);
    *script = (struct script_options){.testbed.seed = options->seed,
                                      .time_limit_ns = options->time_limit_ns,
                                      .cache = script_cache_new()};
    json_t *vary = values_to_try(options, &error);
    struct usual_traffic traffic = options->traffic;
    json_incref(traffic.latency);
    if (json_array_size(options->traffic_logs))
        read_traffic(tuner, paths, &traffic, &error);
    else
        options_refuse(options, NAMES(LOG_FLAGS), "goes with --traffic LOG", &error);
    if (traffic.rate == 0)
        error_set(&error, ERROR_INPUT,
                  "a library's config needs --rate N or --rate LOW..HIGH, the requests a second "
                  "that it will see, or else --traffic LOG");

    json_t *builtin_suite =
        error_is_set(&error)
            ? NULL
            : builtin_suite_prepare(paths, &options->import, &traffic, vary, &tuner->sweep, &error);
    json_t *outline = builtin_suite ? simulate_top_level(script, &interrupt_signal) : NULL;
    /* The outline has the list of settings now, and no run need build it again. */
    json_object_del(script->params, "vary");
    if (builtin_suite)
        json_object_set_new(tuner->result, "battery", builtin_suite);
    tune_repeat_of_config(&tuner->repeat, options, &traffic);
    int status = !builtin_suite    ? fail_in_config(options, &error)
                 : options->filter ? run_trials(tuner, outline)
                                   : sweep_outline(tuner, outline, NULL);
    script_cache_free(script->cache);
    json_decref(vary);
    json_decref(outline);
    json_decref(script->params);
    json_decref(traffic.latency);
    call_log_deinit(&tuner->log);
    free(paths);
    return status;
}

/* The shell makes of `--traffic logs/?.gz` a flag with one log, and then more paths. */
static void gather_logs(struct options *options)
{
    for (size_t i = 1; json_array_size(options->traffic_logs) && options_path(options, i);) {
        const char *path = options_path(options, i);
        if (properties_is_path(path) || config_format_of(path)) {
            i++;
        } else {
            json_array_append(options->traffic_logs, json_array_get(options->paths, i));
            json_array_remove(options->paths, i);
        }
    }
}

static int tune(struct options *options)
{
    struct error error = {0};
    gather_logs(options);
    const char *path = options_path(options, 0);
    bool are_configs = path != NULL;
    for (size_t i = 0; options_path(options, i); i++)
        are_configs &= config_is_path(options_path(options, i));
    if (!path || (options_path(options, 1) && !are_configs))
        error_set(
            &error, ERROR_INPUT,
            "tune takes one file: a scenario or a config, or else configs that belong together");
    if (error_is_set(&error) || !outputs_prepare(options, &error))
        return command_fail(&error);
    if (!options->time_limit_ns)
        options->time_limit_ns = SIMULATION_TIME_LIMIT;

    struct tuner tuner = {
        .options = options,
        .console = outputs_console(options),
        .countdown.console = &tuner.console,
        .sweep = {.seeds = options->seeds,
                  .is_exhaustive = options->is_exhaustive,
                  .shard = options->shard,
                  .shards = options->shards,
                  .pool = {options->jobs, &interrupt_signal, on_progress, &tuner}},
        .result = outputs_new_result(options),
    };
    json_object_set_new(tuner.result, "file", result_text(slice_of(path)));
    int status = are_configs ? tune_config(&tuner) : tune_scenario(&tuner);
    json_decref(tuner.result);
    buffer_deinit(&tuner.repeat);
    return status;
}

const struct command command_tune = {
    .name = "tune",
    .arguments = "SCENARIO [FLAGS]\n       squall tune CONFIG... --rate N[..N] [FLAGS]\n       "
                 "squall tune CONFIG... --traffic LOG [FLAGS]",
    .summary = "Finds the settings that hold, in virtual time",
    .help =
        "Every setting meets the same seeds. The best is the first, by the means of `minimize`,\n"
        "that passes them all and then ten times as many fresh ones. If none does, the exit\n"
        "status is 1. A setting that cannot be the best is dropped early, unless --exhaustive.\n\n"
        "A config needs no script. Its settings go through built-in trials beside others, and\n"
        "the best are printed in its own syntax. The best must hold over a range such as\n"
        "--rate 20..100. With one rate, half and five times as much are tried too. With --traffic, "
        "the\n"
        "rates, errors and latency come from an access log, on which each setting is judged "
        "too.\nWith --filter, it shows one run of a trial, on today's setting as --set changes "
        "it.\n\n"
        "  squall tune thresholds.lua --vary min_calls=10,50,100 --seeds 50\n"
        "  squall tune application.yml --rate 50 --error-rate 2% --replicas 4\n"
        "  squall tune application.yml --traffic access.log --by pod\n"
        "  squall tune istio.yaml --rate 50 --endpoints 6\n",
    .flags = NAMES("--vary", "--seeds", "--seed", "--jobs", "--shard", "--exhaustive", "--set",
                   "--filter", "--time-limit", TRAFFIC_FLAGS, IMPORT_FLAGS, REPORT_FLAGS),
    .is_repeatable = true,
    .is_simulation = true,
    .run = tune,
};
