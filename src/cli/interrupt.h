/* SIGINT and SIGTERM ask Squall to stop in good order. A later one ends it at once. */
#pragma once

#include <signal.h>

/* The first signal that came, or 0. Drivers watch it. */
extern volatile sig_atomic_t interrupt_signal;

void interrupt_catch(void);

/* From now on signals end nothing, and are only noted, for a drill to act on. The terminal can
 * neither suspend Squall nor end it by hanging up. */
void interrupt_defer(void);

/* SIGTERM if that has come since the last call, or else SIGINT or SIGHUP, or else 0. */
int interrupt_take(void);
