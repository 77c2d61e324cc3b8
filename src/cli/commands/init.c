#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "cli/command.h"
#include "cli/output/outputs.h"
#include "report/text.h"

extern const struct embedded_file starter_files[], example_files[];

static const struct {
    const char *source;
    const char *path;
    bool is_users; /* Someone may have edited it, so it is never replaced. */
} files[] = {
    {"outage.lua", "outage.lua", true},
    {"luarc.json", ".luarc.json", true},
    {"squall.lua", ".squall/squall.lua", false},
};

static char *path_in(const char *folder, const char *name)
{
    return xformat(!*folder || folder[strlen(folder) - 1] == '/' ? "%s%s" : "%s/%s", folder, name);
}

static bool has_contents(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && status.st_size > 0;
}

static void write_examples(struct console *console, const char *folder, struct error *error)
{
    size_t written = 0;
    for (const struct embedded_file *file = example_files; file->name && !error_is_set(error);
         file++) {
        char *path = path_in(folder, file->name);
        if (has_contents(path))
            console_say(console, "kept  %s", path);
        else
            written += file_write(path, file->contents, error);
        free(path);
    }
    char *path = path_in(folder, "scenarios/");
    if (written)
        console_say(console, "wrote %zu file%s in %s", written, written == 1 ? "" : "s", path);
    free(path);
}

static int init(struct options *options)
{
    struct error error = {0};
    struct console console = outputs_console(options);
    const char *folder = options_path(options, 0) ? options_path(options, 0) : "";
    if (options_path(options, 1))
        error_set(&error, ERROR_INPUT, "init takes one folder");
    for (size_t i = 0; i < COUNT_OF(files) && !error_is_set(&error); i++) {
        char *path = path_in(folder, files[i].path);
        if (files[i].is_users && has_contents(path))
            console_say(&console, "kept  %s", path);
        else if (file_write(path, embedded_contents(starter_files, files[i].source), &error))
            console_say(&console, "wrote %s", path);
        free(path);
    }
    if (options_has(options, "--examples") && !error_is_set(&error))
        write_examples(&console, folder, &error);
    if (error_is_set(&error))
        return command_fail(&error);

    struct buffer next = {0};
    char *scenario = path_in(folder, files[0].path);
    text_append_shell_word(&next, options->program);
    buffer_append(&next, SLICE(" run "));
    text_append_shell_word(&next, scenario);
    console_say(&console, "next: %s", next.data);
    buffer_deinit(&next);
    free(scenario);
    return EXIT_HELD;
}

const struct command command_init = {
    .name = "init",
    .arguments = "[DIR] [FLAGS]",
    .summary = "Writes a starter scenario, and definitions for editors",
    .help =
        "Editors that use the Lua language server then complete and check Squall's names. Run it\n"
        "again after an upgrade: it renews the definitions, and keeps your own files.\n",
    .flags = NAMES("--examples"),
    .run = init,
};
