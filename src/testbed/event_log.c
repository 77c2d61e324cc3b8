#include "testbed/event_log.h"

#include <stdlib.h>

#include "stats/retention.h"
#include "json/json_value.h"

void event_log_init(struct event_log *event_log, struct event_log_listener listener)
{
    *event_log = (struct event_log){.listener = listener, .marks = json_array()};
    signal_init(&event_log->grew);
}

void event_log_deinit(struct event_log *event_log)
{
    for (size_t i = 0; i < LESSER(event_log->count, EVENT_LOG_MEMORY); i++)
        json_decref(event_log->latest[i]);
    json_decref(event_log->marks);
}

static json_t *entry_new(int64_t at_ns, const char *event, struct slice text)
{
    return json_pack("{so ss so}", "at_ms", result_time(at_ns), "event", event, "text",
                     result_mask(result_text(text)));
}

/* Takes over `entry`. */
static void add(struct event_log *event_log, json_t *entry)
{
    json_t **slot = &event_log->latest[event_log->count++ % EVENT_LOG_MEMORY];
    json_decref(*slot);
    *slot = entry;
    signal_notify(&event_log->grew);
    event_log->listener.on_entry(event_log->listener.context, entry);
}

void event_log_tell(struct event_log *event_log, int64_t at_ns, const char *event, json_t *fields,
                    const char *format, ...)
{
    if (event_log_is_heard(event_log)) {
        va_list arguments;
        va_start(arguments, format);
        char *text = xvformat(format, arguments);
        va_end(arguments);
        json_t *entry = entry_new(at_ns, event, slice_first(slice_of(text), 4 * KIB));
        json_object_update_missing(entry, fields);
        add(event_log, entry);
        free(text);
    }
    json_decref(fields);
}

void event_log_mark(struct event_log *event_log, int64_t at_ns, const char *event, const char *text)
{
    json_t *entry = entry_new(at_ns, event, slice_first(slice_of(text), MARK_TEXT_LIMIT));
    if (json_array_size(event_log->marks) == SERVER_MARKS && event_log->forgets_marks) {
        json_array_remove(event_log->marks, 0);
        event_log->marks_forgotten++;
    }
    json_array_append_new(event_log->marks, entry);
    if (event_log_is_heard(event_log))
        add(event_log, json_incref(entry));
}

bool event_log_need_room(const struct event_log *event_log, struct error *error)
{
    return json_array_size(event_log->marks) < MARK_LIMIT ||
           error_set(error, ERROR_INPUT, "there may be at most %d notes and pauses", MARK_LIMIT);
}

json_t *event_log_since(const struct event_log *event_log, uint64_t first)
{
    json_t *entries = json_array();
    uint64_t oldest = event_log->count - LESSER(event_log->count, EVENT_LOG_MEMORY);
    for (uint64_t i = GREATER(first, oldest); i < event_log->count; i++)
        json_array_append(entries, event_log->latest[i % EVENT_LOG_MEMORY]);
    return entries;
}
