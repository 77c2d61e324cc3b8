#include "cli/check/checker.h"
#include "cli/command.h"
#include "cli/interrupt.h"
#include "cli/output/outputs.h"
#include "result/result.h"
#include "json/fields.h"

void checker_add(struct checker *checker, json_t *finding)
{
    json_t *kept = json_pack("{ss ss ss}", "id", text_at(finding, "id"), "verdict",
                             text_at(finding, "verdict"), "detail", text_at(finding, "message"));
    for (const char *const *key =
             NAMES("fix", "file", "line", "field", "source", "instance", "dependency");
         *key; key++)
        if (json_object_get(finding, *key))
            json_object_set(kept, *key, json_object_get(finding, *key));
    json_array_append_new(checker->findings, kept);
    if (text_at_is(finding, "verdict", "fail"))
        checker->status = GREATER(checker->status, EXIT_FAILED);
    json_decref(finding);
}

void checker_add_remark(struct checker *checker, const char *id, const char *verdict,
                        const json_t *remark)
{
    json_t *finding = json_deep_copy(remark);
    json_object_update_new(finding, json_pack("{ss ss}", "id", id, "verdict", verdict));
    checker_add(checker, finding);
}

void checker_add_mistake(struct checker *checker, const char *id, const json_t *mistake)
{
    checker_add_remark(checker, id, "fail", mistake);
    checker->status = EXIT_BAD_INPUT;
}

static json_t *names_of(json_t *set)
{
    json_t *names = json_array(), *value;
    const char *name;
    json_object_foreach (set, name, value)
        json_array_append_new(names, result_text(slice_of(name)));
    return names;
}

static void warn_of_unread_configs(struct checker *checker, const struct suite *suite)
{
    for (size_t i = 0; i < json_array_size(suite->configs); i++) {
        const char *path = json_string_value(json_array_get(suite->configs, i));
        if (!options_has_input(checker->options, path))
            checker_add(
                checker,
                json_pack(
                    "{ss ss ss ss so si}", "id", "unread-file", "verdict", "warn", "message",
                    "this file was not checked, since a folder stands for its .lua files alone",
                    "fix", "name it on the command line too", "file", result_text(slice_of(path)),
                    "line", 1));
    }
}

/* A file that is named may be a module, which is only loaded. */
static bool has_subject(const struct suite *suite)
{
    for (size_t i = 0; i < suite->count; i++)
        if (suite->files[i].is_named ||
            json_array_size(json_object_get(suite->files[i].outline, "dependencies")))
            return true;
    return json_array_size(suite->broken) || suite_next(suite, &(struct suite_entry){0});
}

/* CI shows the reports, so they too must say why nothing was checked. */
static int fail_with_reports(const struct options *options, const struct error *error)
{
    json_t *result = outputs_new_result(options);
    json_object_update_new(result,
                           json_pack("{sb s{si si si} s[{ss ss so}] s[]}", "passed", false,
                                     "checked", "files", 0, "scenarios", 0, "instances", 0,
                                     "findings", "id", "script", "verdict", "fail", "detail",
                                     result_text(slice_of(error->message)), "unchecked_profiles"));
    int status = outputs_write(options, result, command_fail(error));
    json_decref(result);
    return status;
}

/* `scenarios` are the options with only the paths that are no configs. */
static int check_all(const struct options *options, const struct options *scenarios)
{
    struct error error = {0};
    struct suite suite = {0};
    size_t configs = json_array_size(options->paths) - json_array_size(scenarios->paths);
    if (!options_path(options, 0))
        error_set(&error, ERROR_INPUT,
                  "check needs a scenario, a folder of them, or a config such as application.yml");
    if (!configs)
        options_refuse(options, NAMES(IMPORT_FLAGS, "--endpoints"), "goes with a library's config",
                       &error);
    if (!options_path(scenarios, 0))
        options_refuse(options, NAMES("--set"), "goes with a scenario", &error);
    if (!outputs_prepare(options, &error))
        return command_fail(&error);
    if (options_path(scenarios, 0) && suite_open(&suite, scenarios, &error) && !has_subject(&suite))
        error_set(&error, ERROR_INPUT, "found no scenario or dependency in %s",
                  options_path(scenarios, 0));
    if (error_is_set(&error)) {
        suite_deinit(&suite);
        return fail_with_reports(options, &error);
    }

    struct checker checker = {
        .options = options, .findings = json_array(), .idle_profiles = json_object()};
    check_scenarios(&checker, &suite);
    warn_of_unread_configs(&checker, &suite);
    check_configs(&checker);
    json_t *result = outputs_new_result(options);
    json_object_update_new(
        result, json_pack("{sb s{sI sI sI} so}", "passed", !checker.status && !interrupt_signal,
                          "checked", "files", (json_int_t)suite.count + (json_int_t)configs,
                          "scenarios", (json_int_t)checker.scenarios, "instances",
                          (json_int_t)checker.instances, "findings", checker.findings));
    json_object_set_new(result, "unchecked_profiles", names_of(checker.idle_profiles));
    if (interrupt_signal)
        json_object_set_new(result, "interrupted", json_true());
    json_decref(checker.idle_profiles);
    suite_deinit(&suite);
    return outputs_finish(options, result, checker.status);
}

static int check(struct options *options)
{
    options->time_limit_ns = DURATION_MAX;
    struct options scenarios = *options;
    scenarios.paths = json_array();
    for (size_t i = 0; options_path(options, i); i++)
        if (!config_is_path(options_path(options, i)))
            json_array_append(scenarios.paths, json_array_get(options->paths, i));
    int status = check_all(options, &scenarios);
    json_decref(scenarios.paths);
    return status;
}

const struct command command_check = {
    .name = "check",
    .arguments = "FILE|DIR... [FLAGS]",
    .summary = "Finds mistakes in scenarios and in configs, with no traffic",
    .help =
        "A scenario is rehearsed in virtual time, with mocks in place of real services. That does\n"
        "not say whether its expectations hold; `run` and `sim` do. Its resilience settings, and\n"
        "those of Spring Boot, .NET, gRPC, Istio or Envoy, are checked for the known mistakes.\n"
        "With --rate that includes whether each breaker can open at all, and with --endpoints\n"
        "whether a mesh can eject. A folder stands for its .lua files, so name each config.\n\n"
        "  squall check scenarios/\n"
        "  squall check application.yml --rate 5 --profile prod\n"
        "  squall check istio.yaml application.yml --endpoints 4\n",
    .flags = NAMES("--set", "--rate", "--replicas", "--endpoints", IMPORT_FLAGS, REPORT_FLAGS),
    .is_repeatable = true,
    .run = check,
};
