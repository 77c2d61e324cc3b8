#include "stats/request_log.h"

#include <stdlib.h>

struct logged_request {
    struct blob *line; /* Its method, a space and its target. Equal neighbours share one. */
    uint64_t serial;
    int64_t at_ns; /* When it ended, or of a background call its latest event; -1 until then. */
    struct completion completion;
    uint16_t events[EVENT_COUNT];
    bool is_background;
    bool has_key;
};

static struct logged_request *entry_at(const struct request_log *log, uint64_t number)
{
    INVARIANT(request_log_has(log, number) && number <= log->added);
    return &log->entries[(number - 1) % log->limit];
}

static void drop_oldest(struct request_log *log)
{
    struct logged_request *entry = entry_at(log, log->dropped + 1);
    log->whole_from_serial = GREATER(log->whole_from_serial, entry->serial + 1);
    log->whole_from_ns = GREATER(log->whole_from_ns, entry->at_ns + 1);
    if (entry->line->references == 1)
        log->text_bytes -= entry->line->length;
    blob_release(entry->line);
    log->dropped++;
}

void request_log_deinit(struct request_log *log)
{
    while (log->dropped < log->added)
        drop_oldest(log);
    free(log->entries);
}

static struct blob *line_of(struct request_log *log, const struct head *request)
{
    struct blob *latest = log->added > log->dropped ? entry_at(log, log->added)->line : NULL;
    struct slice target = blob_slice(latest), method = slice_split(&target, ' ');
    if (latest && slice_equals(method, request->method) && slice_equals(target, request->target))
        return blob_retain(latest);
    struct blob *line = blob_new_blank(request->method.length + 1 + request->target.length);
    memcpy(line->data, request->method.data, request->method.length);
    line->data[request->method.length] = ' ';
    memcpy(line->data + request->method.length + 1, request->target.data, request->target.length);
    log->text_bytes += line->length;
    return line;
}

uint64_t request_log_add(struct request_log *log, const struct head *request, uint64_t serial,
                         bool is_background)
{
    while (log->added - log->dropped == log->limit ||
           log->text_bytes > log->limit * REQUEST_LOG_TEXT_EACH)
        drop_oldest(log);
    struct blob *line = line_of(log, request);
    if (log->added < log->limit)
        RESERVE(log->entries, log->added, log->capacity);
    *entry_at(log, ++log->added) = (struct logged_request){
        .line = line, .serial = serial, .at_ns = -1, .is_background = is_background};
    return log->added;
}

void request_log_count(struct request_log *log, uint64_t number, enum event event, int64_t now_ns)
{
    if (!request_log_has(log, number)) {
        log->whole_from_ns = now_ns + 1;
        return;
    }
    struct logged_request *entry = entry_at(log, number);
    entry->events[event]++;
    if (entry->is_background)
        entry->at_ns = now_ns;
}

void request_log_finish(struct request_log *log, uint64_t number,
                        const struct completion *completion, int64_t now_ns)
{
    if (!request_log_has(log, number)) {
        log->whole_from_ns = now_ns + 1;
        return;
    }
    struct logged_request *entry = entry_at(log, number);
    entry->completion = *completion;
    entry->at_ns = now_ns;
}

void request_log_note_key(struct request_log *log, uint64_t number)
{
    if (request_log_has(log, number))
        entry_at(log, number)->has_key = true;
}

const struct completion *request_log_completion(const struct request_log *log, uint64_t number,
                                                int64_t *ended_ns)
{
    const struct logged_request *entry = entry_at(log, number);
    *ended_ns = entry->at_ns;
    return entry->is_background || entry->at_ns < 0 ? NULL : &entry->completion;
}

static bool is_of(const struct logged_request *entry, const struct request_match *route)
{
    struct slice target = blob_slice(entry->line), method = slice_split(&target, ' ');
    return request_match_line(route, method, target);
}

bool request_log_matches(const struct request_log *log, uint64_t number,
                         const struct request_match *route)
{
    return is_of(entry_at(log, number), route);
}

bool request_log_has_route(const struct request_log *log, const struct request_match *route,
                           bool needs_key)
{
    for (uint64_t number = log->added; request_log_has(log, number); number--) {
        const struct logged_request *entry = entry_at(log, number);
        if ((entry->has_key || !needs_key) && is_of(entry, route))
            return true;
    }
    return false;
}

static void add_entry(const struct logged_request *entry, bool with_unlagged, struct tally *sum)
{
    if (!entry->is_background && entry->at_ns >= 0)
        tally_add(sum, &entry->completion, with_unlagged);
    for (size_t i = 0; i < EVENT_COUNT; i++)
        sum->events[i] += entry->events[i];
}

bool request_log_sum_window(const struct request_log *log, const struct request_match *route,
                            const struct window *window, bool with_unlagged, struct tally *sum)
{
    for (uint64_t number = log->added; request_log_has(log, number); number--) {
        const struct logged_request *entry = entry_at(log, number);
        if (entry->serial >= window->start.requests && entry->serial < window->end.requests &&
            is_of(entry, route))
            add_entry(entry, with_unlagged, sum);
    }
    return window->start.requests >= log->whole_from_serial;
}

bool request_log_sum_since(const struct request_log *log, const struct request_match *route,
                           int64_t since_ns, bool with_unlagged, struct tally *sum)
{
    since_ns = GREATER(since_ns, 0);
    for (uint64_t number = log->added; request_log_has(log, number); number--) {
        const struct logged_request *entry = entry_at(log, number);
        if (entry->at_ns >= since_ns && is_of(entry, route))
            add_entry(entry, with_unlagged, sum);
    }
    return since_ns >= log->whole_from_ns;
}
