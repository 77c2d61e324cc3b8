#include "plan/call_log.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/timestamp.h"
#include "plan/setting.h"

static void add_call(struct call_log *log, struct logged_call call, struct error *error)
{
    if (log->count == LOG_CALL_LIMIT) {
        error_set(error, ERROR_INPUT, "there may be at most %d calls", LOG_CALL_LIMIT);
        return;
    }
    RESERVE(log->calls, log->count, log->capacity);
    call.index = (uint32_t)log->count;
    log->calls[log->count++] = call;
}

json_t *call_log_breaker(const json_t *trace)
{
    json_t *library = json_object_get(trace, "library"), *config = json_object_get(trace, "config");
    if (!library && !config)
        return NULL;
    json_t *breaker = config ? json_deep_copy(config) : json_object();
    if (library)
        json_object_set(breaker, "like", library);
    return breaker;
}

static int64_t read_milliseconds(struct setting setting)
{
    setting_require(setting, "100");
    return llround(setting_number(setting, 0, 0, to_milliseconds(DURATION_MAX)) * MILLISECOND);
}

static void read_trace(struct call_log *log, json_t *trace, struct error *error)
{
    struct setting root = setting_root(trace, error), calls = setting_at(&root, "calls");
    log->breaker = call_log_breaker(trace);
    for (size_t i = 0; i < setting_list(calls) && !error_is_set(error); i++) {
        struct setting item = setting_item(&calls, i);
        setting_table(item,
                      NAMES("at_ms", "duration_ms", "ok", "ignored", "admitted", "decided_ms"));
        struct logged_call call = {.at_ns = read_milliseconds(setting_at(&item, "at_ms"))};
        call.duration_ns = read_milliseconds(setting_at(&item, "duration_ms"));
        setting_require(setting_at(&item, "ok"), "true");
        call.status = setting_flag(setting_at(&item, "ok"), true) ? 200 : 500;
        if (setting_flag(setting_at(&item, "ignored"), false))
            call.status = STATUS_ABANDONED;
        add_call(log, call, error);
    }
}

/* By its whole name, or else as a path with dots. */
static struct setting field_of(const struct setting *line, const char *name, const char *flag)
{
    struct setting field = setting_at(line, name);
    json_t *json = json_object_get(line->json, name);
    if (!json) {
        json = line->json;
        for (struct slice rest = slice_of(name); json && rest.data;) {
            struct slice key = slice_split(&rest, '.');
            json = json_object_getn(json, key.data, key.length);
        }
    }
    field.json = json;
    if (!json)
        setting_fail(field, "there is no such field, so name it with %s; %s", flag,
                     suggest_key(slice_of(name), line->json).text);
    return field;
}

/* Logs often quote their numbers. Returns -1 for anything that is not one. */
static double number_of(const json_t *json)
{
    const char *text = json_string_value(json);
    char *end = NULL;
    double number = text ? strtod(text, &end) : json_number_value(json);
    return (text ? end != text && !*end : json_is_number(json)) && isfinite(number) ? number : -1;
}

static int64_t read_duration(struct setting field, int64_t unit_ns)
{
    double duration_ns = number_of(field.json) * (double)unit_ns;
    int64_t parsed_ns = 0;
    if (duration_ns >= 0 && duration_ns <= (double)DAY)
        return llround(duration_ns);
    if (duration_ns > 0 || !duration_parse(slice_of(json_string_value(field.json)), &parsed_ns) ||
        parsed_ns > DAY)
        setting_expected(field, "a duration of up to a day (see --duration-unit)");
    return parsed_ns;
}

static int64_t read_time(struct setting field)
{
    int64_t time_ns = 0;
    const json_t *json = field.json;
    bool is_read = json_is_string(json) ? timestamp_parse(json_string_value(json), &time_ns)
                                        : timestamp_from_number(json_number_value(json), &time_ns);
    if (!is_read)
        setting_expected(field, "a time such as \"2026-03-10T14:05:09.123Z\", or a Unix time");
    return is_read ? time_ns : 0;
}

static void note_cluster(struct call_log *log, json_t *cluster)
{
    if (!json_string_length(cluster) || slice_is(slice_of(json_string_value(cluster)), "-"))
        return;
    if (!log->cluster)
        log->cluster = json_incref(cluster);
    log->mixes_clusters |= !json_equal(log->cluster, cluster);
}

static void read_line(struct call_log *log, json_t *json, const struct log_format *format,
                      struct error *error)
{
    struct setting line = setting_root(json, error);
    if (!json_is_object(json))
        setting_expected(line, "a JSON object for each call");
    struct logged_call call = {.at_ns =
                                   read_time(field_of(&line, format->time_field, "--time-field"))};
    call.duration_ns = read_duration(field_of(&line, format->duration_field, "--duration-field"),
                                     format->duration_unit_ns);
    call.at_ns -= format->time_is_end ? call.duration_ns : 0;

    struct setting field = field_of(&line, format->status_field, "--status-field");
    bool is_blank =
        json_is_null(field.json) || slice_is(slice_of(json_string_value(field.json)), "-");
    double status = is_blank ? 0 : number_of(field.json);
    if (status == floor(status) && (status == 0 || (status >= 100 && status <= 599)))
        call.status = (uint16_t)(status > 0 && status < 200 ? 200 : status);
    else
        setting_expected(field, "an HTTP status, or 0 for none");
    struct slice envoy_flags = slice_of(json_string_value(json_object_get(json, "response_flags")));
    if (!call.status && slice_has_token(envoy_flags, SLICE("DC")))
        call.status = STATUS_ABANDONED;
    if (error_is_set(error))
        return;
    add_call(log, call, error);
    note_cluster(log, json_object_get(json, "upstream_cluster"));
    log->quick_calls += call.duration_ns < MILLISECOND && format->duration_unit_ns == MILLISECOND;
    log->has_fractions |= call.duration_ns % MILLISECOND != 0;
}

/* Appends the next line, but no more than `limit` bytes of it. Returns false at the end. */
static bool append_line(FILE *file, struct buffer *text, size_t limit)
{
    size_t before = text->length;
    int byte = 0;
    while (text->length <= limit && byte != '\n' && (byte = getc_unlocked(file)) != EOF) {
        if (text->length + 2 > text->capacity)
            text->data = array_reserve(text->data, text->length + 2, &text->capacity, 1);
        text->data[text->length++] = (char)byte;
        text->data[text->length] = '\0';
    }
    return text->length > before;
}

static bool is_blank(struct slice text)
{
    return strspn(text.data, " \t\r\n") >= text.length;
}

/* A log's bytes are its clients', so they need not be UTF-8; and the fields that matter are ASCII.
 */
static json_t *parse(struct slice text, json_error_t *problem)
{
    struct buffer valid = {0};
    buffer_append_utf8(&valid, slice_skip_mark(text));
    json_t *json = json_loadb(buffer_slice(&valid).data, valid.length,
                              JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, problem);
    buffer_deinit(&valid);
    return json;
}

static void fail_at(struct error *error, const char *path, size_t line, const struct error *problem)
{
    char place[24] = "";
    if (line)
        snprintf(place, sizeof(place), ":%zu", line);
    error_set(error, ERROR_INPUT, "%s%s: %s%s%s", path, place, ERROR_ARGS(problem));
}

/* `text` holds the file's first line that is not blank, and `number` is that line's. */
static void read_lines(struct call_log *log, FILE *file, struct buffer *text, size_t number,
                       const char *path, const struct log_format *format, struct error *error)
{
    struct error first_problem = {0};
    log->has_dates = true;
    do {
        struct error problem = {0};
        json_error_t complaint;
        bool is_skipped = is_blank(buffer_slice(text));
        json_t *json = is_skipped ? NULL : parse(buffer_slice(text), &complaint);
        if (text->length > LOG_LINE_LIMIT)
            error_set(error, ERROR_INPUT, "%s:%zu: a line may take at most %zu MiB", path, number,
                      LOG_LINE_LIMIT / MIB);
        else if (json)
            read_line(log, json, format, &problem);
        else if (!is_skipped)
            error_set(&problem, ERROR_INPUT, "this line is not JSON (%s); %s", complaint.text,
                      log->count ? "--skip-bad-lines passes over such lines"
                                 : "the log must be written as JSON Lines, though "
                                   "--skip-bad-lines passes over a few other lines");
        if (error_is_set(&problem)) {
            fail_at(format->skips_bad_lines && log->count < LOG_CALL_LIMIT ? &first_problem : error,
                    path, number, &problem);
            log->skipped_lines++;
        }
        json_decref(json);
        text->length = 0;
        number++;
    } while (!error_is_set(error) && append_line(file, text, LOG_LINE_LIMIT));
    if (!log->count && error_is_set(&first_problem))
        error_set(error, ERROR_INPUT, "%s", first_problem.message);
}

static void read_document(struct call_log *log, FILE *file, struct buffer *text, size_t first_line,
                          const char *path, struct error *error)
{
    while (append_line(file, text, TRACE_FILE_LIMIT))
        continue;
    struct error problem = {0};
    json_error_t complaint = {0};
    json_t *trace = text->length > TRACE_FILE_LIMIT ? NULL : parse(buffer_slice(text), &complaint);
    if (text->length > TRACE_FILE_LIMIT)
        error_set(&problem, ERROR_INPUT, "a trace may take at most %zu MiB",
                  TRACE_FILE_LIMIT / MIB);
    else if (!trace)
        error_set(&problem, ERROR_INPUT, "this is not JSON: %s", complaint.text);
    else if (!json_object_get(trace, "calls"))
        error_set(&problem, ERROR_INPUT,
                  "a trace needs \"calls\", and an access log one JSON object on each line");
    else
        read_trace(log, trace, &problem);
    if (error_is_set(&problem))
        fail_at(error, path,
                !trace && complaint.line > 0 ? first_line - 1 + (size_t)complaint.line : 0,
                &problem);
    json_decref(trace);
}

/* A trace is one document: its first line has its calls, or is not whole. */
static bool starts_document(struct slice line)
{
    json_error_t complaint;
    json_t *json = parse(line, &complaint);
    bool is_document = json ? json_is_array(json) || json_is_array(json_object_get(json, "calls"))
                            : json_error_code(&complaint) == json_error_premature_end_of_input ||
                                  strstr(line.data, "\"calls\"");
    json_decref(json);
    return is_document;
}

static int by_start(const void *first, const void *second)
{
    const struct logged_call *a = first, *b = second;
    if (a->at_ns != b->at_ns)
        return a->at_ns < b->at_ns ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

static void put_in_order(struct call_log *log, const char *path, struct error *error)
{
    qsort(log->calls, log->count, sizeof(*log->calls), by_start);
    log->origin_s = log->has_dates ? log->calls[0].at_ns / SECOND - (log->calls[0].at_ns < 0) : 0;
    for (size_t i = 0; i < log->count; i++)
        log->calls[i].at_ns -= log->origin_s * SECOND;
    if (log->calls[log->count - 1].at_ns > DURATION_MAX)
        error_set(error, ERROR_INPUT, "the calls in %s span more than ten years", path);
}

bool call_log_read(struct call_log *log, const char *path, const struct log_format *format,
                   struct error *error)
{
    FILE *file = strcmp(path, "-") ? fopen(path, "rb") : stdin;
    if (!file)
        return error_set(error, ERROR_INPUT, "cannot read %s: %s", path, strerror(errno));
    struct buffer text = {0};
    size_t number = 1;
    for (; append_line(file, &text, TRACE_FILE_LIMIT) && is_blank(buffer_slice(&text)); number++)
        text.length = 0;
    if (slice_starts_with(buffer_slice(&text), SLICE("\x1f\x8b")))
        error_set(error, ERROR_INPUT, "%s is compressed; use zcat, and give - as the file", path);
    else if (slice_starts_with(buffer_slice(&text), SLICE("\xff\xfe")))
        error_set(error, ERROR_INPUT, "%s is saved as UTF-16; save it as UTF-8", path);
    else if (text.length && starts_document(buffer_slice(&text)))
        read_document(log, file, &text, number, path, error);
    else if (text.length)
        read_lines(log, file, &text, number, path, format, error);
    if (ferror(file))
        error_set(error, ERROR_INPUT, "cannot read %s: %s", path, strerror(errno));
    if (!log->count)
        error_set(error, ERROR_INPUT, "%s holds no calls", path);
    else
        put_in_order(log, path, error);
    buffer_deinit(&text);
    fclose(file);
    return !error_is_set(error);
}

json_t *call_log_time(const struct call_log *log, int64_t at_ns)
{
    return log->has_dates ? json_string(timestamp_text(log->origin_s * SECOND + at_ns).text) : NULL;
}

json_t *call_log_doubts(const struct call_log *log)
{
    json_t *doubts = json_array();
    if (log->has_fractions && log->quick_calls > log->count / 2)
        json_array_append_new(doubts, json_string("most calls took under 1ms; if the log's "
                                                  "durations are seconds, give --duration-unit s"));
    if (log->mixes_clusters)
        json_array_append_new(doubts,
                              json_string("the log has several values of upstream_cluster, and all "
                                          "went through one breaker; keep one dependency's lines"));
    return doubts;
}

void call_log_deinit(struct call_log *log)
{
    json_decref(log->cluster);
    free(log->calls);
    json_decref(log->breaker);
}
