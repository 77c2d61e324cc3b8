#include "cli/outputs.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/command.h"
#include "plan/result.h"
#include "report/export.h"
#include "report/report.h"
#include "report/text.h"

static void (*const writers[OUTPUT_COUNT])(const json_t *result, struct buffer *out) = {
    [OUTPUT_JSON] = report_json,
    [OUTPUT_JUNIT] = report_junit,
    [OUTPUT_MARKDOWN] = report_markdown,
    [OUTPUT_HTML] = report_html,
};

static bool is_standard_output(const char *path)
{
    return path && strcmp(path, "-") == 0;
}

struct console outputs_console(const struct options *options)
{
    FILE *stream = stdout;
    for (enum output output = 0; output < OUTPUT_COUNT; output++)
        stream = is_standard_output(options->outputs[output]) ? stderr : stream;
    return console_open(stream, options->program, options->is_quiet);
}

/* Someone's own scenario is not to be lost to a slip of the hand, nor an earlier export to a drill
 * that never starts. */
static void prepare_export(const char *path, struct error *error)
{
    if (!path || is_standard_output(path) || error_is_set(error))
        return;
    struct buffer old = {0};
    struct stat status;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
        file_read(path, SOURCE_LIMIT, &old, error) && old.length &&
        !slice_starts_with(buffer_slice(&old), SLICE(EXPORT_HEADING)))
        error_set(error, ERROR_INPUT, "--export: %s exists, and is not an earlier export", path);
    buffer_deinit(&old);
    int descriptor = error_is_set(error) ? -1 : file_open_to_append(path, error);
    if (descriptor >= 0)
        close(descriptor);
}

bool outputs_prepare(const struct options *options, struct error *error)
{
    for (enum output output = 0; output < OUTPUT_COUNT; output++)
        if (options_has_input(options, options->outputs[output]))
            error_set(error, ERROR_INPUT, "%s is an input too, so no report may go there",
                      options->outputs[output]);
    prepare_export(options->outputs[OUTPUT_EXPORT], error);
    for (enum output output = 0; output < OUTPUT_EXPORT && !error_is_set(error); output++)
        if (options->outputs[output] && !is_standard_output(options->outputs[output]))
            file_write(options->outputs[output], SLICE(""), error);
    return !error_is_set(error);
}

json_t *outputs_new_result(const struct options *options)
{
    return json_pack("{si ss ss sI so*}", "format", RESULT_FORMAT, "mode", options->command->name,
                     "version", SQUALL_VERSION, "seed", (json_int_t)options->seed, "seeds",
                     options->seeds ? json_integer((json_int_t)options->seeds) : NULL);
}

void outputs_put(const struct options *options, enum output output, struct slice text,
                 struct error *error)
{
    if (!is_standard_output(options->outputs[output]))
        file_write(options->outputs[output], text, error);
    else if (fwrite(text.data, 1, text.length, stdout) != text.length || fflush(stdout) != 0)
        error_set(error, ERROR_INPUT, "cannot write to standard output: %s", strerror(errno));
}

void outputs_render(const struct options *options, json_t *result, bool only_files,
                    struct error *error)
{
    for (enum output output = 0; output < OUTPUT_COUNT; output++) {
        struct buffer text = {0};
        if (!writers[output] || !outputs_wants(options, output, only_files))
            continue;
        writers[output](result_mask(result), &text);
        outputs_put(options, output, buffer_slice(&text), error);
        buffer_deinit(&text);
    }
}

bool outputs_wants(const struct options *options, enum output output, bool only_files)
{
    struct stat status;
    const char *path = options->outputs[output];
    return path && (!only_files || (!is_standard_output(path) &&
                                    (stat(path, &status) != 0 || S_ISREG(status.st_mode))));
}

int outputs_write(const struct options *options, json_t *result, int status)
{
    struct error error = {0};
    outputs_render(options, result, false, &error);
    return error_is_set(&error) ? command_fail(&error) : status;
}

int outputs_finish(const struct options *options, json_t *result, int status)
{
    struct console console = outputs_console(options);
    console_page(&console, result);
    status = outputs_write(options, result, status);
    json_decref(result);
    return status;
}

void outputs_print(void *context, struct slice line)
{
    while (line.data) {
        struct buffer part = {0};
        text_append_plain(&part, slice_split(&line, '\n'));
        console_say(context, "%s", buffer_slice(&part).data);
        buffer_deinit(&part);
    }
}
