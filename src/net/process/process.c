#include "net/process/process.h"

#include <errno.h>
#include <fcntl.h>
#include <stdalign.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "net/intercept/interception.h"
#include "net/intercept/seccomp/filter.h"
#include "net/process/signal_relay.h"
#include "net/process/supervisor.h"

/* A pipe holds at most 1 MiB, so this many reads empty it unless someone is still writing. */
#define LAST_READS 16

#define OWN_PROGRAM "/proc/self/exe"

struct process {
    uv_process_t handle;
    struct live *live;
    struct child *child; /* NULL once abandoned. */
    char *program;
    char *folder;
    /* Our ends of standard output, standard error and the supervisor's socket; or -1. */
    int ends[3];
    struct watch *watches[3];
    bool is_foreground;
    bool is_relaying;
    struct interception *private_dns; /* Its own, or NULL. */
    struct interception_tie tie;
    bool has_report;
    struct supervisor_report report;
};

#define SUPERVISOR_END 2

static void close_end(struct process *process, size_t index)
{
    watch_free(process->watches[index]);
    process->watches[index] = NULL;
    if (process->ends[index] >= 0)
        close(process->ends[index]);
    process->ends[index] = -1;
}

/* Returns whether there was anything to read. */
static bool read_output(struct process *process, enum child_stream stream)
{
    ssize_t length = read(process->ends[stream], process->live->input->data, READ_BUFFER_SIZE);
    if (length == 0)
        close_end(process, stream);
    if (length > 0 && process->child)
        process->child->on_output(process->child, stream,
                                  (struct slice){process->live->input->data, (size_t)length});
    return length > 0;
}

static void on_output(struct watch *watch, int events)
{
    (void)events;
    struct process *process = watch->owner;
    read_output(process, watch == process->watches[CHILD_STDERR] ? CHILD_STDERR : CHILD_STDOUT);
}

/* Returns whether there was one to read. */
static bool receive_report(struct process *process)
{
    struct supervisor_report report;
    alignas(struct cmsghdr) char rights[CMSG_SPACE(sizeof(int))];
    struct msghdr message = {.msg_iov = &(struct iovec){&report, sizeof(report)},
                             .msg_iovlen = 1,
                             .msg_control = rights,
                             .msg_controllen = sizeof(rights)};
    ssize_t length =
        recvmsg(process->ends[SUPERVISOR_END], &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    /* It comes before what is left to read, if the supervisor has not read every signal. */
    if (length < 0 && errno == ECONNRESET)
        return true;
    if (length != sizeof(report))
        return false;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (report.news == SUPERVISOR_FILTERED && header) {
        int listener;
        memcpy(&listener, CMSG_DATA(header), sizeof(listener));
        interception_attach(&process->tie, listener);
    } else if (report.news == SUPERVISOR_FILTERED) {
        live_check_resources(process->live, EMFILE);
    } else if (!process->has_report) {
        process->has_report = true;
        process->report = report;
    }
    return true;
}

/* Only the filter is waited for. The rest is read once the supervisor has exited. */
static void on_report(struct watch *watch, int events)
{
    (void)events;
    receive_report(watch->owner);
    watch_set(watch, 0);
}

static void explain_program(struct error *error, const char *program, int problem)
{
    bool is_users = problem == ENOENT || problem == EACCES || problem == ENOTDIR ||
                    problem == E2BIG || problem == ENAMETOOLONG;
    const char *cause = problem != ENOENT ? strerror(problem)
                        : strchr(program, '/')
                            ? "it is missing, or the interpreter on its #! line is"
                            : "it is not on the PATH";
    error_set(error, is_users ? ERROR_INPUT : ERROR_ENVIRONMENT, "cannot run \"%.200s\": %s%s",
              program, cause,
              strchr(program, ' ') ? "; there is no shell, so give each argument apart" : "");
}

static void read_report(struct process *process, struct child *child)
{
    while (receive_report(process))
        continue;
    struct supervisor_report report = process->report;
    if (!process->has_report) {
        error_set(&child->error, ERROR_ENVIRONMENT, "its " SUPERVISOR_NAME " process was lost");
    } else if (report.news == SUPERVISOR_NO_FOLDER) {
        error_set(&child->error, ERROR_INPUT, "cannot enter the folder %s: %s", process->folder,
                  strerror(report.value));
    } else if (report.news == SUPERVISOR_NO_FILTER) {
        filter_explain(report.value, &child->error);
    } else if (report.news == SUPERVISOR_NO_PROGRAM) {
        explain_program(&child->error, process->program, report.value);
    } else {
        child->lifetime_ns = report.lifetime_ns;
        child->signal = WIFSIGNALED(report.value) ? WTERMSIG(report.value) : 0;
        child->exit_code = child->signal ? 128 + child->signal : WEXITSTATUS(report.value);
    }
}

static void process_free(struct process *process)
{
    free(process->program);
    free(process->folder);
    free(process);
}

static void on_closed(uv_handle_t *handle)
{
    process_free(CONTAINER_OF(handle, struct process, handle));
}

static void finish(struct process *process)
{
    struct child *child = process->child;
    if (process->is_relaying)
        signal_relay_stop();
    list_remove(&process->tie.node);
    if (process->private_dns)
        process->private_dns->close(process->private_dns);
    for (size_t i = 0; i < COUNT_OF(process->ends); i++)
        close_end(process, i);
    if (child) {
        child->running = NULL;
        task_schedule(child->owner);
    }
    if (process->handle.loop)
        uv_close((uv_handle_t *)&process->handle, on_closed);
    else
        process_free(process);
}

static void on_supervisor_exit(uv_process_t *handle, int64_t status, int signal)
{
    (void)status, (void)signal;
    struct process *process = CONTAINER_OF(handle, struct process, handle);
    live_read_clock(process->live);
    for (enum child_stream stream = CHILD_STDOUT; stream <= CHILD_STDERR; stream++)
        for (int i = 0;
             i < LAST_READS && process->ends[stream] >= 0 && read_output(process, stream); i++)
            continue;
    if (process->child)
        read_report(process, process->child);
    finish(process);
}

/* Gives the supervisor's ends in `theirs`. Returns an errno, or 0. */
static int open_ends(struct process *process, int theirs[3])
{
    for (int i = process->is_foreground ? SUPERVISOR_END : 0; i <= SUPERVISOR_END; i++) {
        int pair[2];
        if (i == SUPERVISOR_END ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair)
                                : pipe2(pair, O_CLOEXEC))
            return errno;
        process->ends[i] = pair[0];
        theirs[i] = pair[1];
    }
    return 0;
}

static uv_stdio_container_t inherited(int descriptor)
{
    return (uv_stdio_container_t){.flags = UV_INHERIT_FD, .data.fd = descriptor};
}

/* The socket keeps its number, so that it displaces none that Squall was given to pass on. Returns
 * an errno, or 0. */
static int start_supervisor(struct process *process, const int theirs[3], char **arguments,
                            char **environment)
{
    int socket = theirs[SUPERVISOR_END];
    INVARIANT(socket > STDERR_FILENO);
    uv_stdio_container_t *stdio = xcalloc((size_t)socket + 1, sizeof(*stdio));
    if (process->is_foreground)
        stdio[STDIN_FILENO] = inherited(STDIN_FILENO);
    stdio[STDOUT_FILENO] = inherited(process->is_foreground ? STDOUT_FILENO : theirs[CHILD_STDOUT]);
    stdio[STDERR_FILENO] = inherited(process->is_foreground ? STDERR_FILENO : theirs[CHILD_STDERR]);
    stdio[socket] = inherited(socket);
    /* Detached, it is out of the terminal's reach: Ctrl-C is Squall's to act on. */
    int result =
        uv_spawn(&process->live->loop, &process->handle,
                 &(uv_process_options_t){.file = OWN_PROGRAM,
                                         .args = arguments,
                                         .env = environment,
                                         .flags = process->is_foreground ? 0 : UV_PROCESS_DETACHED,
                                         .stdio = stdio,
                                         .stdio_count = socket + 1,
                                         .exit_cb = on_supervisor_exit});
    free(stdio);
    return -result;
}

static int launch(struct process *process, const struct child_config *config, const int theirs[3])
{
    struct strings arguments = {0}, environment = {0};
    strings_add(&arguments, xstrdup(SUPERVISOR_NAME));
    strings_add(&arguments, xstrdup(process->folder));
    strings_add(&arguments, xformat("%d", theirs[SUPERVISOR_END]));
    strings_add(&arguments,
                xformat("%d", (process->tie.interception ? SUPERVISOR_FILTERS : 0) |
                                  (config->is_foreground ? SUPERVISOR_IN_FOREGROUND : 0)));
    strings_add(&arguments,
                xformat("%llu", config->is_foreground ? live_first_ignored_signals() : 0));
    strings_add(&arguments, xformat("%llu", live_first_descriptor_limit()));
    strings_add_all(&arguments, &config->arguments);
    for (size_t i = 0; environ[i]; i++)
        strings_add(&environment, xstrdup(environ[i]));
    for (size_t i = 0; i < config->variables.count; i++)
        strings_add(&environment,
                    xformat(SUPERVISOR_VARIABLE "%zu=%s", i, config->variables.items[i]));
    int problem = start_supervisor(process, theirs, arguments.items, environment.items);
    strings_deinit(&arguments);
    strings_deinit(&environment);
    return problem;
}

static bool tie_interception(struct process *process, const struct child_config *config)
{
    struct driver *driver = &process->live->driver;
    struct interception *interception = config->interception;
    if (!interception && config->has_private_dns) {
        struct error cause = {0};
        if (!live_can_intercept(driver, &cause))
            return error_set(&process->child->error, cause.kind, "private_dns cannot work here: %s",
                             cause.message);
        interception = process->private_dns = live_intercept(driver, NULL, &cause);
    }
    if (interception)
        interception_expect(interception, &process->tie);
    return true;
}

/* In a bare chroot the start would fail as if the user's program were missing. */
static bool need_system_files(struct error *error)
{
    static const char *const paths[] = {OWN_PROGRAM, "/dev/null"};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (access(paths[i], F_OK) != 0)
            return error_set(error, ERROR_ENVIRONMENT,
                             "cannot start a program without %s; mount /proc and /dev", paths[i]);
    return true;
}

static bool start(struct process *process, const struct child_config *config)
{
    int theirs[] = {-1, -1, -1}, problem = open_ends(process, theirs);
    process->is_relaying = !problem && process->is_foreground;
    if (process->is_relaying)
        signal_relay_start(process->ends[SUPERVISOR_END]);
    if (!problem)
        problem = launch(process, config, theirs);
    for (size_t i = 0; i < COUNT_OF(theirs); i++)
        if (theirs[i] >= 0)
            close(theirs[i]);
    if (problem)
        explain_program(&process->child->error, process->program, problem);
    return !problem;
}

void live_spawn(struct driver *driver, const struct child_config *config, struct child *child)
{
    struct process *process = NEW(struct process);
    *process = (struct process){.live = live_of(driver),
                                .child = child,
                                .program = xstrdup(config->arguments.items[0]),
                                .folder = xstrdup(config->folder),
                                .ends = {-1, -1, -1},
                                .is_foreground = config->is_foreground};
    child->running = process;
    if (!need_system_files(&child->error) || !tie_interception(process, config) ||
        !start(process, config)) {
        finish(process);
        return;
    }
    child->pid = process->handle.pid;
    for (size_t i = 0; i < COUNT_OF(process->ends); i++)
        if (process->ends[i] >= 0)
            process->watches[i] = watch_new(process->live, process->ends[i],
                                            i == SUPERVISOR_END ? on_report : on_output, process);
}

void live_stop_child(struct child *child)
{
    const struct process *process = child->running;
    shutdown(process->ends[SUPERVISOR_END], SHUT_WR);
}

void live_abandon_child(struct child *child)
{
    live_stop_child(child);
    ((struct process *)child->running)->child = NULL;
    child->running = NULL;
}
