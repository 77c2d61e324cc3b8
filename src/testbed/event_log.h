/* What happens to a testbed, in words: faults, transitions, phases and notes. The terminal, --log
 * and the dashboard all tell the same entries.
 *
 * An entry is an object with "at_ms", "event" and "text", and more fields by its kind. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "core/runtime.h"

#define EVENT_LOG_MEMORY 500

/* The most marks that a scenario and its operators may make, and the longest text of one. */
#define MARK_LIMIT 10000
#define MARK_TEXT_LIMIT 500

struct event_log_listener {
    void (*on_entry)(void *context, const json_t *entry); /* With NULL, only marks are kept. */
    void *context;
};

struct event_log {
    struct event_log_listener listener;
    json_t *latest[EVENT_LOG_MEMORY]; /* A ring. */
    uint64_t count;
    struct signal grew;
    json_t *marks;      /* The entries that the result keeps. */
    bool forgets_marks; /* A server's oldest makes way for a new one. */
    uint64_t marks_forgotten;
};

void event_log_init(struct event_log *event_log, struct event_log_listener listener);
void event_log_deinit(struct event_log *event_log);

static inline bool event_log_is_heard(const struct event_log *event_log)
{
    return event_log->listener.on_entry != NULL;
}

/* Takes over `fields`, which may be NULL. */
void event_log_tell(struct event_log *event_log, int64_t at_ns, const char *event, json_t *fields,
                    const char *format, ...) PRINTF_LIKE(5, 6);

/* An entry that marks the timeline of the result too. A longer text is cut. */
void event_log_mark(struct event_log *event_log, int64_t at_ns, const char *event,
                    const char *text);

/* Fails if there is no room for another mark. */
bool event_log_need_room(const struct event_log *event_log, struct error *error);

/* A list of the entries from number `first` on, as far as they are still remembered. */
json_t *event_log_since(const struct event_log *event_log, uint64_t first);
