/* The entries of a chronicle, as lines for people and as JSON Lines. */
#pragma once

#include "base/error.h"
#include "report/console.h"

void console_entry(struct console *console, const json_t *entry);

/* A zeroed one writes nothing. */
struct event_log {
    const char *path;
    struct outlet *outlet;
};

/* Appends to the file. A path of "-" is standard output, and NULL is none. */
bool event_log_open(struct event_log *log, const char *path, struct error *error);
void event_log_write(struct event_log *log, const json_t *entry);

/* Fails if any line was lost. */
bool event_log_close(struct event_log *log, struct error *error);
