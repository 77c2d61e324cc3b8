#include "cli/interrupt.h"

#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "cli/command.h"

volatile sig_atomic_t interrupt_signal;
static volatile time_t interrupted_at;

static void on_signal(int number)
{
    /* Programs such as timeout(1) send one signal twice, which must not cost the results. */
    if (!interrupt_signal) {
        interrupt_signal = number;
        interrupted_at = time(NULL);
    } else if (time(NULL) > interrupted_at + 1) {
        _exit(EXIT_SIGNALLED + number);
    }
}

static void catch_with(void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    sigfillset(&action.sa_mask);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

void interrupt_catch(void)
{
    catch_with(on_signal);
}

static atomic_int noted_signal;

static void note_signal(int number)
{
    if (number != SIGTSTP && noted_signal != SIGTERM)
        noted_signal = number;
}

void interrupt_defer(void)
{
    catch_with(note_signal);
    /* Caught and not ignored, so that apps do not inherit it. */
    struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART};
    sigaction(SIGHUP, &action, NULL);
    sigaction(SIGTSTP, &action, NULL);
}

int interrupt_take(void)
{
    return atomic_exchange(&noted_signal, 0);
}
