#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text/timestamp.h"
#include "cli/command.h"
#include "cli/interrupt.h"
#include "cli/output/outputs.h"
#include "cli/runner.h"
#include "cli/serve/serve_session.h"
#include "report/remarks.h"
#include "report/text.h"
#include "result/result.h"
#include "testbed/testbed_apps.h"
#include "tools/export/export.h"
#include "json/fields.h"

/* How often it looks for signals and keys. A signal that is sent twice, as timeout(1) and sudo do,
 * comes well within one. */
#define TICK_NS (25 * MILLISECOND)

/* The reports go on for this long after the last action, to show the recovery. Beyond that, a proxy
 * that is left running would only squeeze the drill into a corner of the timeline. */
#define AFTERMATH_NS MINUTE

/* A second Enter within this is a slip of the hand, or a key that is held down. */
#define KEY_REPEAT_NS (700 * MILLISECOND)

struct drill {
    struct serve_session serve_session;
    const struct suite *suite;
    struct suite_entry entry;
    struct script *script;
    struct testbed *testbed;
    struct task task;
    struct timer timer;
    bool has_keyboard;
    int64_t enter_allowed_ns;

    int ending_signal;     /* The one that ended the scenario, or 0. */
    int64_t interrupt_ns;  /* Of the first Ctrl-C, or NEVER. */
    int64_t term_ns;       /* Of the first SIGTERM, or NEVER. */
    json_t *verdict;       /* Once the scenario is over. */
    int64_t report_due_ns; /* NEVER while the reports are up to date. */
    json_t *result;
    bool has_earlier_export;
    struct drill_export export;
    json_t *told; /* What has been said of the export, as keys. */
};

static bool keeps_earlier_export(const struct drill *drill)
{
    return drill->has_earlier_export && !drill->export.has_fault;
}

/* Even with --quiet. */
static void tell_once(struct drill *drill, const char *opening, const char *rest)
{
    struct buffer line = {0};
    buffer_append(&line, slice_of(opening));
    text_append_plain(&line, slice_of(rest));
    buffer_append(&line, SLICE("\n"));
    if (!json_object_get(drill->told, line.data)) {
        json_object_set_new_nocheck(drill->told, line.data, json_true());
        console_flush(&drill->serve_session.console, &line);
    }
    buffer_deinit(&line);
}

static void write_reports(struct drill *drill, bool only_files, struct error *error)
{
    const struct options *options = drill->serve_session.options;
    outputs_render(options, drill->result, only_files, error);
    if (keeps_earlier_export(drill) || !outputs_wants(options, OUTPUT_EXPORT, only_files))
        return;
    /* It may have been edited since it was first written, while the proxy went on serving. */
    if (outputs_may_export(options, &(struct error){0}))
        outputs_put(options, OUTPUT_EXPORT, buffer_slice(&drill->export.text), error);
    else
        tell_once(drill, "the export has been edited, so it is not written again", "");
}

static void take_stock(struct drill *drill)
{
    const struct options *options = drill->serve_session.options;
    /* Rendering replaces the result's strings, and the control port borrows the scenario's name. */
    json_t *scenario = json_deep_copy(drill->verdict);
    result_add_measurements(scenario, drill->testbed);
    if (drill->testbed->app_count && !flag_at(scenario, "passed"))
        json_object_set_new(scenario, "apps", testbed_apps_json(drill->testbed));
    json_decref(drill->result);
    drill->result = outputs_new_result(options);
    json_object_update_new(drill->result,
                           json_pack("{sb sb ss s[o]}", "passed", flag_at(scenario, "passed"),
                                     "dry_run", drill->testbed->options.is_dry, "started_at",
                                     timestamp_text(drill->testbed->driver->runtime.epoch_ns).text,
                                     "scenarios", scenario));
    export_deinit(&drill->export);
    if (options->outputs[OUTPUT_EXPORT])
        drill->export = export_testbed(drill->testbed, scenario);
    drill->report_due_ns = NEVER;
}

/* A fault that is made by hand after the scenario can add to this. */
static void tell_of_export(struct drill *drill)
{
    if (!drill->serve_session.options->outputs[OUTPUT_EXPORT])
        return;
    if (keeps_earlier_export(drill)) {
        tell_once(drill, "the earlier export is kept, since there is no fault to replay", "");
        return;
    }
    tell_once(
        drill,
        "the export checks breakers and error rates; for the drill's own expectations, also run ",
        drill->entry.file->path);
    if (drill->export.needs_sockets)
        tell_once(drill, "the export has a TLS fault, so it needs `squall run`", "");
    const char *omission;
    json_t *unused;
    json_object_foreach (drill->export.omissions, omission, unused)
        tell_once(drill, "the export fails until it is edited, as it leaves out ", omission);
}

/* Early, so that they are there to read, and outlive a Squall that is killed. */
static void update_reports(struct drill *drill)
{
    struct error error = {0};
    take_stock(drill);
    drill->serve_session.admin->result = drill->result;
    write_reports(drill, true, &error);
    if (error_is_set(&error))
        event_log_tell(&drill->testbed->event_log, task_now(&drill->task), "trouble", NULL, "%s",
                       error.message);
}

static void on_entry(struct serve_session *serve_session, const json_t *entry)
{
    struct drill *drill = CONTAINER_OF(serve_session, struct drill, serve_session);
    if (text_at_is(entry, "event", "pause") && !options_has(serve_session->options, "--yes"))
        console_say(&serve_session->console,
                    "  to go on: %s`squall ctl next`, or the dashboard's button",
                    drill->has_keyboard ? "Enter, " : "");
    if (slice_has_token(SLICE("fault,fault_end,note,verdict"), slice_of(text_at(entry, "event"))))
        drill->report_due_ns = task_now(&drill->task) + AFTERMATH_NS;
}

static void obey_signal(struct drill *drill, int number)
{
    struct admin *admin = drill->serve_session.admin;
    int64_t now_ns = task_now(&drill->task);
    if (number == SIGINT && now_ns - drill->interrupt_ns < 2 * TICK_NS &&
        drill->interrupt_ns != NEVER)
        return;
    bool must_exit = number == SIGTERM || (number == SIGINT && drill->interrupt_ns != NEVER);
    if (!script_is_over(drill->script))
        drill->ending_signal = number == SIGTERM ? SIGTERM : SIGINT;
    if (number == SIGINT) {
        /* A Ctrl-C while it drains cuts that short. */
        drill->testbed->driver->runtime.stopping |= admin->is_exiting;
        drill->interrupt_ns = now_ns;
    }
    if (number == SIGTERM) {
        drill->term_ns = LESSER(drill->term_ns, now_ns);
        drill->testbed->driver->runtime.stopping |= now_ns - drill->term_ns >= 2 * TICK_NS;
    }
    admin_stop(admin, true);
    if (must_exit)
        admin_exit(admin);
    else if (drill->verdict)
        console_say(&drill->serve_session.console,
                    "all faults are stopped; Ctrl-C %sdrains and exits",
                    number == SIGINT ? "again " : "twice ");
}

/* A line that is typed between pauses is dropped, so that it cannot answer the next one. */
static void read_keyboard(struct drill *drill)
{
    char line[256];
    struct pollfd input = {STDIN_FILENO, POLLIN, 0};
    if (tcgetpgrp(STDIN_FILENO) != getpgrp() || poll(&input, 1, 0) != 1)
        return;
    bool has_line = read(STDIN_FILENO, line, sizeof(line)) > 0;
    while (input.revents == POLLIN && poll(&input, 1, 0) == 1 &&
           read(STDIN_FILENO, line, sizeof(line)) > 0)
        continue;
    if (!has_line)
        return;
    int64_t now_ns = task_now(&drill->task);
    if (now_ns >= drill->enter_allowed_ns)
        script_next(drill->script);
    drill->enter_allowed_ns = now_ns + KEY_REPEAT_NS;
}

static void on_tick(struct task *task)
{
    struct drill *drill = CONTAINER_OF(task, struct drill, task);
    int number = interrupt_take();
    if (number)
        obey_signal(drill, number);
    if (drill->has_keyboard)
        read_keyboard(drill);
    if (drill->verdict && task_now(task) >= drill->report_due_ns) {
        update_reports(drill);
        tell_of_export(drill);
    }
    timer_start(&drill->timer, task, task_now(task) + TICK_NS);
}

static void conclude(struct drill *drill)
{
    struct serve_session *serve_session = &drill->serve_session;
    struct buffer problems = {0};
    drill->verdict = script_verdict(drill->script);
    runner_identify(drill->suite, &drill->entry, drill->verdict);
    serve_session->admin->verdict = text_at(drill->verdict, "verdict");
    if (options_has(serve_session->options, "--once"))
        admin_exit(serve_session->admin);
    if (!serve_session->admin->is_exiting)
        update_reports(drill);

    remarks_of_problems(drill->verdict, "", &problems);
    struct slice rest = buffer_slice(&problems), first = slice_split(&rest, '\n');
    event_log_tell(&drill->testbed->event_log, task_now(&drill->task), "verdict",
                   json_pack("{ss}", "verdict", serve_session->admin->verdict), "%s%s%.*s",
                   verdict_label(verdict_of(drill->verdict)), first.length ? ": " : "",
                   SLICE_ARGS(first));
    buffer_deinit(&problems);
}

static void show_result(struct drill *drill)
{
    console_scenario(&drill->serve_session.console,
                     json_array_get(json_object_get(drill->result, "scenarios"), 0));
    tell_of_export(drill);
}

static void serve_on(struct drill *drill)
{
    struct driver *driver = drill->testbed->driver;
    show_result(drill);
    console_say(&drill->serve_session.console,
                "no fault is left, and the proxy keeps serving; to drain and exit: Ctrl-C %s, or "
                "`squall ctl exit`",
                drill->interrupt_ns == NEVER ? "twice" : "again");
    driver->runtime.stopping = false;
    driver->run(driver);
}

/* The reports may have been written as a pass already. */
static void fail_for_lost_writes(struct drill *drill)
{
    json_array_append_new(json_object_get(drill->verdict, "failures"),
                          json_pack("{ss ss}", "id", "lost-writes", "message",
                                    "writes that were acknowledged were lost with a queue in "
                                    "memory; give the queue a sqlite: store"));
    if (verdict_of(drill->verdict) < VERDICT_FAILED)
        json_object_update_new(drill->verdict,
                               json_pack("{ss sb}", "verdict", "failed", "passed", false));
    drill->report_due_ns = 0;
}

static int hold(struct drill *drill)
{
    struct serve_session *serve_session = &drill->serve_session;
    struct error error = {0};
    task_init(&drill->task, &serve_session->driver->runtime, on_tick);
    int status = serve_session_start(serve_session, drill->testbed, drill->script,
                                     text_at(drill->entry.scenario, "name"));
    if (status != EXIT_HELD)
        return status;
    task_schedule(&drill->task);
    script_run(drill->script, drill->entry.index);
    conclude(drill);
    bool is_shown = !serve_session->admin->is_exiting && !interrupt_signal;
    if (is_shown)
        serve_on(drill);
    if (!serve_session_stop(serve_session))
        fail_for_lost_writes(drill);
    timer_stop(&drill->timer);
    task_cancel(&drill->task);

    if (drill->report_due_ns != NEVER)
        take_stock(drill);
    if (!is_shown)
        show_result(drill);
    tell_of_export(drill);
    console_totals(&serve_session->console, drill->result);
    interrupt_catch();
    write_reports(drill, false, &error);
    if (error_is_set(&error))
        return command_fail(&error);
    return drill->ending_signal ? EXIT_SIGNALLED + drill->ending_signal
                                : runner_status(json_object_get(drill->result, "scenarios"));
}

static int drill_script(struct drill *drill)
{
    const struct options *given = drill->serve_session.options;
    struct script_options options =
        serve_session_script_options(&drill->serve_session, drill->suite);
    options.testbed.is_drill = true;
    options.testbed.is_dry = options_has(given, "--dry-run");
    options.has_operator = !options_has(given, "--yes");
    drill->serve_session.on_entry = on_entry;
    drill->told = json_object();
    drill->script = script_new(drill->serve_session.driver, &options);
    drill->testbed = script_testbed(drill->script);
    int status = serve_session_check_script(drill->script, options.path);
    if (status == EXIT_HELD)
        status = hold(drill);
    script_free(drill->script);
    json_decref(drill->verdict);
    json_decref(drill->result);
    export_deinit(&drill->export);
    json_decref(drill->told);
    return status;
}

static void choose_scenario(const struct suite *suite, struct suite_entry *entry,
                            struct error *error)
{
    if (suite->count != 1 || !suite->files[0].is_named)
        error_set(error, ERROR_INPUT, "drill takes one file");
    if (error_is_set(error) || !suite_need_scenarios(suite, error) || !suite_next(suite, entry))
        return;
    /* A name that is part of another could not be picked otherwise. */
    struct suite_entry other = *entry;
    const char *rival = NULL;
    do {
        if (slice_matches(slice_of(text_at(other.scenario, "name")),
                          slice_of(suite->options->filter))) {
            *entry = other;
            return;
        }
        rival = rival || other.index == entry->index ? rival : text_at(other.scenario, "name");
    } while (suite_next(suite, &other));
    if (rival)
        error_set(error, ERROR_INPUT,
                  "a drill runs one scenario; pick \"%.200s\", \"%.200s\" or another with --filter",
                  text_at(entry->scenario, "name"), rival);
}

static int drill_main(struct options *options)
{
    struct error error = {0};
    struct suite suite;
    struct drill drill = {.suite = &suite,
                          .interrupt_ns = NEVER,
                          .term_ns = NEVER,
                          .report_due_ns = NEVER,
                          .has_keyboard = isatty(STDIN_FILENO)};
    if (!options->time_limit_ns)
        options->time_limit_ns = DURATION_MAX;
    if (options_has(options, "--dry-run"))
        options_refuse(options, NAMES("--export"), "has nothing to replay after --dry-run", &error);
    if (suite_open(&suite, options, &error))
        choose_scenario(&suite, &drill.entry, &error);
    struct stat earlier;
    const char *export = options->outputs[OUTPUT_EXPORT];
    drill.has_earlier_export = export && stat(export, &earlier) == 0 && earlier.st_size > 0;
    int status = EXIT_BAD_INPUT;
    if (!serve_session_open(&drill.serve_session, options, &error))
        status = command_fail(&error);
    else if (json_array_size(suite.broken))
        suite_print_errors(&suite);
    else
        status = drill_script(&drill);
    suite_deinit(&suite);
    return serve_session_close(&drill.serve_session, status);
}

const struct command command_drill = {
    .name = "drill",
    .arguments = "FILE [FLAGS]",
    .summary = "Holds a game day: a proxy, one scenario and a dashboard",
    .help =
        "It serves as `serve` does, and runs the scenario, waiting at each pause(). A fault with "
        "no\n"
        "duration ends after ten minutes. When the scenario ends, aborts or hits an error, all\n"
        "faults stop and the proxy keeps serving. The first Ctrl-C stops all faults and the\n"
        "scenario, and the second drains and exits.\n\n"
        "  squall drill game-day.lua --upstream stock=http://localhost:9000 --html report.html\n"
        "  squall drill game-day.lua --dry-run --yes --once\n",
    .flags = NAMES("--yes", "--once", "--dry-run", "--filter", "--set", "--upstream", "--seed",
                   "--time-limit", "--admin", "--dns", "--dns-forward", "--export", "--log",
                   "--trace", REPORT_FLAGS),
    .run = drill_main,
};
