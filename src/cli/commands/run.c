#include "cli/command.h"
#include "cli/output/outputs.h"
#include "cli/runner.h"
#include "report/formats/jsonl_writer.h"
#include "report/remarks.h"
#include "report/terminal/progress.h"
#include "result/result.h"
#include "store/host.h"
#include "testbed/health/health_monitor.h"
#include "json/fields.h"

static void on_entry(void *log, const json_t *entry)
{
    jsonl_writer_write(log, entry);
}

static json_t *run_scenario(const struct suite *suite, const struct suite_entry *entry,
                            struct console *console, struct tracer *tracer)
{
    struct error error = {0};
    struct jsonl_writer log;
    struct driver *driver = jsonl_writer_open(&log, suite->options->outputs[OUTPUT_LOG], &error)
                                ? command_open_live(suite->options, &error)
                                : NULL;
    if (!driver) {
        jsonl_writer_close(&log, &error);
        return runner_unstarted(&error);
    }
    struct script_options options = suite_script_options(suite, entry->file);
    options.only_scenario = entry->index + 1;
    options.testbed.new_store_host = live_store_host_new;
    options.testbed.tracer = tracer;
    options.testbed.listener =
        (struct event_log_listener){log.async_writer ? on_entry : NULL, &log};
    options.on_print = outputs_print;
    options.context = console;
    struct script *script = script_new(driver, &options);

    struct progress progress = {.console = console, .testbed = script_testbed(script)};
    event_log_tell(&progress.testbed->event_log, 0, "scenario", NULL, "%s",
                   text_at(entry->scenario, "name"));
    progress_start(&progress);
    struct health_monitor health;
    bool is_logged = event_log_is_heard(&progress.testbed->event_log);
    if (is_logged)
        health_monitor_start(&health, progress.testbed);
    script_run(script, entry->index);
    if (is_logged)
        health_monitor_deinit(&health);
    progress_stop(&progress);

    json_t *result = script_result(script);
    event_log_tell(&progress.testbed->event_log, driver->runtime.now_ns, "verdict",
                   json_pack("{sO}", "verdict", json_object_get(result, "verdict")), "%s",
                   verdict_label(verdict_of(result)));
    script_free(script);
    driver->free(driver);
    if (!jsonl_writer_close(&log, &error))
        json_array_append_new(json_object_get(result, "notes"),
                              result_text(slice_of(error.message)));
    return result;
}

static json_t *run_live(const struct suite *suite, const struct suite_entry *entry,
                        struct console *console)
{
    struct tracer *tracer = outputs_tracer(suite->options, text_at(entry->scenario, "name"));
    /* The trace may fill a pipe that the console writes to as well. */
    if (tracer)
        console_never_wait(console);
    json_t *result = run_scenario(suite, entry, console, tracer);
    trace_writer_free(tracer);
    console_close(console);
    return result;
}

static int run(struct options *options)
{
    if (!options->time_limit_ns)
        options->time_limit_ns = HOUR;
    return runner_main(options, run_live);
}

const struct command command_run = {
    .name = "run",
    .arguments = "FILE|DIR... [FLAGS]",
    .summary = "Runs scenarios on real sockets, in real time",
    .help =
        "A folder stands for every .lua file below it. A dependency with no upstream gets a mock\n"
        "server. A scenario may take an hour, unless --time-limit says otherwise.\n\n"
        "  squall run scenarios/retries --junit results.xml\n"
        "  squall run outage.lua --upstream api=http://localhost:9000\n",
    .flags = NAMES("--seed", "--set", "--upstream", "--filter", "--time-limit", "--dns-forward",
                   "--log", "--trace", REPORT_FLAGS),
    .run = run,
};
