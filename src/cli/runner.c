#include "cli/runner.h"

#include <inttypes.h>

#include "cli/command.h"
#include "cli/interrupt.h"
#include "cli/output/outputs.h"
#include "report/remarks.h"
#include "report/shell.h"
#include "report/text.h"
#include "result/result.h"
#include "json/fields.h"

static const int exit_statuses[VERDICT_COUNT] = {
    [VERDICT_PASSED] = EXIT_HELD,
    [VERDICT_NONE] = EXIT_NO_VERDICT,
    [VERDICT_FAILED] = EXIT_FAILED,
    [VERDICT_ERROR] = EXIT_BAD_INPUT,
};

int runner_status(const json_t *scenarios)
{
    enum verdict worst = VERDICT_PASSED;
    for (size_t i = 0; i < json_array_size(scenarios); i++) {
        enum verdict verdict = verdict_of(json_array_get(scenarios, i));
        /* It has no verdict, and must not hide another scenario's failure. */
        worst = GREATER(worst, verdict == VERDICT_INTERRUPTED ? VERDICT_NONE : verdict);
    }
    return exit_statuses[worst];
}

json_t *runner_unstarted(const struct error *error)
{
    bool is_ours = error->kind == ERROR_ENVIRONMENT;
    return json_pack("{ss ss ss sb s{ss so} s[] s{} s[] s[] s[] s{}}", "file", "", "name", "",
                     "verdict", is_ours ? "no_verdict" : "error", "passed", false, "error", "kind",
                     is_ours ? "environment" : "mistake", "message",
                     result_text(slice_of(error->message)), "expectations", "records",
                     "transitions", "phases", "faults", "timeline");
}

static void add_pairs(struct buffer *command, const char *flag, json_t *given,
                      const json_t *declared)
{
    for (size_t i = 0; i < json_array_size(declared); i++) {
        const char *name = json_string_value(json_array_get(declared, i));
        const json_t *value = json_object_get(given, name);
        if (value && !strcmp(flag, "--set"))
            shell_append_param(command, name, value);
        else if (value)
            text_append_shell_pair(command, flag, name, value);
    }
}

static json_t *repeat_command(const struct options *options, const struct suite_entry *entry,
                              uint64_t seed)
{
    const json_t *outline = entry->file->outline;
    const char *name = text_at(entry->scenario, "name");
    struct buffer command = {0};
    buffer_format(&command, "squall %s", options->command->name);
    shell_append_path(&command, entry->file->path);
    if (json_array_size(json_object_get(outline, "scenarios")) > 1)
        shell_append_flag(&command, "--filter", name);
    buffer_format(&command, " --seed %" PRIu64 "%s", seed,
                  options_has(options, "--dry-run") ? " --dry-run" : "");
    shell_append_flag(&command, "--time-limit", options->time_limit);
    add_pairs(&command, "--set", options->params, json_object_get(outline, "params"));
    add_pairs(&command, "--upstream", options->upstreams, json_object_get(outline, "dependencies"));
    json_t *text = result_text(buffer_slice(&command));
    buffer_deinit(&command);
    return text;
}

void runner_identify(const struct suite *suite, const struct suite_entry *entry, json_t *result)
{
    /* A scenario whose top level failed never learnt its own name. */
    json_object_set_new(result, "file", result_text(slice_of(entry->file->path)));
    json_object_update(result, (json_t *)entry->scenario);
    json_object_update_missing_new(result,
                                   json_pack("{sI}", "seed", (json_int_t)suite->options->seed));
    uint64_t seed = (uint64_t)json_integer_value(json_object_get(result, "seed"));
    json_object_set_new(result, "repeat", repeat_command(suite->options, entry, seed));
}

static void run_all(const struct suite *suite, scenario_runner *run, struct console *console,
                    json_t *results)
{
    size_t count = 0;
    for (struct suite_entry entry = {0}; suite_next(suite, &entry);)
        count++;
    console_expect(console, count);

    const struct suite_file *announced = NULL;
    /* After a signal between two scenarios the next one starts and is interrupted at once, so that
     * no report of an unfinished run holds only passes. */
    bool is_interrupted = false;
    for (struct suite_entry entry = {0}; !is_interrupted && suite_next(suite, &entry);) {
        if (entry.file != announced)
            console_say(console, "%s", (announced = entry.file)->path);
        json_t *result = run(suite, &entry, console);
        runner_identify(suite, &entry, result);
        console_scenario(console, result);
        is_interrupted = verdict_of(result) == VERDICT_INTERRUPTED;
        json_array_append_new(results, result);
    }
}

int runner_main(const struct options *options, scenario_runner *run)
{
    struct error error = {0};
    if (!outputs_prepare(options, &error))
        return command_fail(&error);

    struct console console = outputs_console(options);
    struct suite suite;
    json_t *result = outputs_new_result(options), *scenarios = json_array();
    bool has_run = false;
    if (!suite_open(&suite, options, &error) || !suite_need_scenarios(&suite, &error)) {
        command_fail(&error);
        json_array_append_new(scenarios, runner_unstarted(&error));
    } else if (json_array_size(suite.broken)) {
        json_array_extend(scenarios, suite.broken);
        suite_print_errors(&suite);
    } else {
        run_all(&suite, run, &console, scenarios);
        has_run = true;
    }
    suite_deinit(&suite);

    int status = interrupt_signal ? EXIT_NO_VERDICT : runner_status(scenarios);
    json_object_set_new(result, "passed", json_boolean(status == EXIT_HELD));
    json_object_set_new(result, "scenarios", scenarios);
    if (has_run)
        console_totals(&console, result);
    status = outputs_write(options, result, status);
    json_decref(result);
    return status;
}
