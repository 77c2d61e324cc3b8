/* The man page and the shells' completions, from the same tables as --help. */
#include "base/text/suggest.h"
#include "cli/command_table.h"
#include "cli/flags.h"
#include "config/setting.h"

#define EACH_COMMAND(command)                                                                      \
    for (const struct command *const *command = commands; *command; command++)

static void put_roff(const char *text)
{
    fputs("\\&", stdout);
    for (; *text; text++)
        printf(*text == '-'    ? "\\-"
               : *text == '\\' ? "\\e"
               : *text == '\'' ? "\\(aq"
               : *text == '`'  ? "\\(ga"
               : *text == '\n' ? "\n\\&"
                               : "%c",
               *text);
    putchar('\n');
}

static void put_man_command(const struct command *command)
{
    printf(".SS squall %s\n.nf\n       squall %s ", command->name, command->name);
    put_roff(command->arguments);
    printf(".fi\n.PP\n%s.\n.PP\n.nf\n", command->summary);
    put_roff(command->help);
    puts(".fi");
    for (const char *const *name = command->flags; *name; name++) {
        const struct flag *flag = flag_named(slice_of(*name));
        printf(".TP\n\\fB%s%s\\fR ", flag->name[1] == '-' ? "\\-\\-" : "\\-",
               flag->name + strspn(flag->name, "-"));
        put_roff(flag->value ? flag->value : "");
        put_roff(flag->help);
    }
}

static void put_man(void)
{
    puts(".TH SQUALL 1 \"\" \"Squall " SQUALL_VERSION "\"\n"
         ".SH NAME\nsquall \\- inject faults in front of a dependency, and judge what its callers "
         "do\n"
         ".SH SYNOPSIS\n.B squall\n.I COMMAND\n.RI [ ARGUMENTS ]\n.SH COMMANDS");
    EACH_COMMAND (command)
        put_man_command(*command);
    puts(".SH EXIT STATUS\n.TP\n0\nEverything held.\n.TP\n1\nSomething failed.\n"
         ".TP\n2\nThe command or the script has a mistake.\n"
         ".TP\n3\nThere is no verdict, through no fault of the system under test.\n"
         ".TP\n130, 143\nIt was interrupted.\n"
         ".SH ENVIRONMENT\n.TP\n.B SQUALL_TOKEN\nThe token of the control port.\n"
         ".TP\n.B " REDIS_PASSWORD_VARIABLE "\nThe password for a Redis URL that has none.\n"
         ".TP\n.B NO_COLOR\nTurns colour off.\n"
         ".SH FILES\nThese are under the prefix of the installation, such as /usr.\n"
         "With the static binary, \\fBsquall init \\-\\-examples\\fR writes the last two.\n"
         ".TP\n.I share/doc/squall\nThe manual.\n"
         ".TP\n.I share/squall/scenarios\nThe catalogue of scenarios.\n"
         ".TP\n.I share/squall/squall.lua\nDefinitions for the Lua language server.");
}

static void put_bash(void)
{
    fputs("_squall() {\n    local word=${COMP_WORDS[COMP_CWORD]} flags='' verbs='' given\n"
          "    if ((COMP_CWORD == 1)); then\n        flags=--version verbs='",
          stdout);
    EACH_COMMAND (command)
        printf("%s ", (*command)->name);
    puts("'\n    else\n        case ${COMP_WORDS[1]} in");
    EACH_COMMAND (command) {
        printf("        %s) flags='", (*command)->name);
        for (const char *const *name = (*command)->flags; *name; name++)
            printf("%s ", *name);
        printf("' verbs='%s' ;;\n", (*command)->verbs ? (*command)->verbs : "");
    }
    puts("        esac\n"
         "        for given in \"${COMP_WORDS[@]:2:COMP_CWORD-2}\"; do\n"
         "            [[ \" $verbs \" == *\" $given \"* ]] && verbs=''\n        done\n"
         "    fi\n    [[ $word == -* ]] && verbs=\"$flags --help\"\n"
         "    mapfile -t COMPREPLY < <(compgen -W \"$verbs\" -- \"$word\")\n}\n"
         "complete -o default -F _squall squall");
}

/* Inside double quotes. `special` is what the shell would read there. */
static void put_quoted(const char *text, const char *special)
{
    for (; *text; text++)
        printf(strchr(special, *text) ? "\\%c" : "%c", *text);
}

static void put_zsh(void)
{
    puts("#compdef squall\nif ((CURRENT == 2)); then\n    local -a choices=(");
    EACH_COMMAND (command) {
        printf("        \"%s:", (*command)->name);
        put_quoted((*command)->summary, "\"`$\\");
        puts("\"");
    }
    puts("    )\n    _describe command choices\n    return\nfi\nshift words\n((CURRENT--))\ncase "
         "$words[1] in");
    EACH_COMMAND (command) {
        printf("%s) _arguments", (*command)->name);
        for (const char *const *name = (*command)->flags; *name; name++) {
            const struct flag *flag = flag_named(slice_of(*name));
            printf(" \\\n    \"%s%s[", flag->repeats ? "*" : "", *name);
            put_quoted(flag->help, "\"`$\\[]");
            printf("]%s\"", flag->value ? ":value:_files" : "");
        }
        if ((*command)->verbs)
            printf(" '1:verb:(%s)' '*: :' ;;\n", (*command)->verbs);
        else
            puts(" '*:file:_files' ;;");
    }
    puts("esac");
}

static void put_fish(void)
{
    EACH_COMMAND (command) {
        if ((*command)->verbs)
            printf("complete -c squall -n '__fish_seen_subcommand_from %s' -f -a '%s'\n",
                   (*command)->name, (*command)->verbs);
        printf("complete -c squall -n __fish_use_subcommand -f -a %s -d \"", (*command)->name);
        put_quoted((*command)->summary, "\"$\\");
        puts("\"");
        for (const char *const *name = (*command)->flags; *name; name++) {
            const struct flag *flag = flag_named(slice_of(*name));
            printf("complete -c squall -n '__fish_seen_subcommand_from %s' %s %s%s -d \"",
                   (*command)->name, flag->name[1] == '-' ? "-l" : "-o", *name + strspn(*name, "-"),
                   flag->value ? " -r" : "");
            put_quoted(flag->help, "\"$\\");
            puts("\"");
        }
    }
}

static int generate(struct options *options)
{
    static void (*const writers[])(void) = {put_man, put_bash, put_zsh, put_fish};
    struct error error = {0};
    int kind = name_index(slice_of(options_path(options, 0)), NAMES("man", "bash", "zsh", "fish"));
    if (kind < 0 || options_path(options, 1)) {
        error_set(&error, ERROR_INPUT, "generate takes one of man, bash, zsh and fish");
        return command_fail(&error);
    }
    writers[kind]();
    return fflush(stdout) == 0 ? EXIT_HELD : EXIT_NO_VERDICT;
}

const struct command command_generate = {
    .name = "generate",
    .arguments = "man|bash|zsh|fish",
    .verbs = "man bash zsh fish",
    .summary = "Prints the man page, or a shell's completions",
    .help =
        "The .deb and `cmake --install` put them in place. With the static binary, save them:\n\n"
        "  source <(squall generate bash)\n"
        "  squall generate man > /usr/local/share/man/man1/squall.1\n",
    .flags = (const char *const[]){NULL},
    .run = generate,
};
