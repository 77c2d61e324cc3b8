#include "report/terminal/progress.h"

#include <stdlib.h>

#include "result/result.h"

#define FRAME_NS (200 * MILLISECOND)
#define PIPE_LINE_NS (10 * SECOND)
#define RECENT_NS SECOND

static const char *current_phase(const struct run_stats *run_stats)
{
    for (size_t i = run_stats->phase_count; i > 0; i--)
        if (run_stats->phases[i - 1]->end.ns == NEVER)
            return run_stats->phases[i - 1]->name;
    return NULL;
}

/* The figures are of the calls that ended: one in flight is no error yet, and must not count in
 * every second that it spans. Returns false if it has been idle. */
static bool describe(struct dependency *dependency, int64_t now_ns, struct buffer *line)
{
    const struct meter *meter = &dependency->meter;
    struct tally ended = {0};
    recent_sum(&meter->recent, now_ns - RECENT_NS, &ended);
    struct pending_calls pending = vitals_read_pending(&meter->in_flight);
    size_t hung = pending.hung_injected + pending.hung_unexplained;
    int64_t p99_ns;
    uint64_t requests = tally_requests(&ended);
    enum breaker_state state = census_state(&meter->census);
    bool is_active = requests || meter->in_flight_count || state != BREAKER_CLOSED;
    if (is_active)
        buffer_format(line, " | %s", dependency->name);
    if (is_active && dependency->config.engine.breaker.enabled)
        buffer_format(line, "  %s", breaker_state_names[state]);
    if (requests)
        buffer_format(line, "  %.0f/s  errors %s",
                      (double)requests * SECOND / (double)LESSER(now_ns, RECENT_NS),
                      share_text((double)tally_errors(&ended) / (double)requests).text);
    if (tally_percentile(ended.latency, ANY_OUTCOME, 99, &p99_ns))
        buffer_format(line, "  p99 %s", duration_text(p99_ns).text);
    else if (is_active)
        buffer_format(line, "  %zu in flight", meter->in_flight_count);
    if (hung)
        buffer_format(line, "  %zu hanging", hung);
    tally_deinit(&ended);
    return is_active;
}

static void tell_real_errors(struct progress *progress, size_t index)
{
    const struct dependency *dependency = progress->testbed->dependencies[index];
    for (uint8_t *told = &progress->news[index].errors_told; *told < REAL_ERROR_KINDS; ++*told) {
        const struct real_error *error = &dependency->meter.real_errors[*told];
        if (!error->count)
            break;
        char response[32];
        snprintf(response, sizeof(response), "it answered %d", error->status);
        event_log_tell(&progress->testbed->event_log, task_now(&progress->task), "real_error",
                       json_pack("{so}", "dependency", result_text(slice_of(dependency->name))),
                       "%s really failed, with no fault injected: %s", dependency->name,
                       error->reason ? error->reason : response);
    }
}

static void tell_set_asides(struct progress *progress, size_t index)
{
    const struct dependency *dependency = progress->testbed->dependencies[index];
    uint64_t *told = &progress->news[index].set_asides_told;
    unsigned long long untold =
        dependency->queue ? dependency->queue->sync.times_set_aside - *told : 0;
    *told += untold;
    if (untold)
        event_log_tell(&progress->testbed->event_log, task_now(&progress->task), "trouble", NULL,
                       "the queue of %s has set aside %llu write%s that kept failing; see `squall "
                       "ctl queue`",
                       dependency->name, untold, untold == 1 ? "" : "s");
}

static void tell_store_error(struct progress *progress, enum store_error_kind kind)
{
    const struct store_error *error = &progress->testbed->stores->errors[kind];
    struct store_error_news *news = &progress->store_news[kind];
    struct event_log *event_log = &progress->testbed->event_log;
    int64_t now_ns = task_now(&progress->task);
    if (error->count != news->seen)
        news->seen_ns = now_ns;
    news->seen = error->count;
    if (error->count == news->told || now_ns < news->next_line_ns)
        return;
    unsigned long long untold = error->count - news->told;
    news->told = error->count;
    news->next_line_ns = now_ns + PIPE_LINE_NS;
    /* A line that was held back must not read as a new outage. Damage stays until it is mended. */
    long long age_s = (now_ns - news->seen_ns) / SECOND;
    if (kind == STORE_ERROR_DAMAGE && untold > 1)
        event_log_tell(event_log, now_ns, "trouble", NULL,
                       "malformed entries were met %llu times, and last at %s", untold,
                       error->latest.message);
    else if (kind != STORE_ERROR_DAMAGE && age_s)
        event_log_tell(event_log, now_ns, "trouble", NULL, "%s last failed %llds ago: %s",
                       kind == STORE_ERROR_SIGNAL ? "the signal" : "a store", age_s,
                       error->latest.message);
    else
        event_log_tell(event_log, now_ns, "trouble", NULL, "%s; %s", error->latest.message,
                       store_error_consequence(kind));
}

static void tell_events(struct progress *progress)
{
    struct testbed *testbed = progress->testbed;
    while (progress->news_count < testbed->dependency_count) {
        RESERVE(progress->news, progress->news_count, progress->news_capacity);
        progress->news[progress->news_count++] = (struct dependency_news){0};
    }
    for (size_t i = 0; i < testbed->dependency_count; i++) {
        tell_real_errors(progress, i);
        tell_set_asides(progress, i);
    }
    for (enum store_error_kind kind = 0; testbed->stores && kind < STORE_ERROR_KINDS; kind++)
        tell_store_error(progress, kind);
    const struct error *fatal_error = &testbed->driver->fatal_error;
    if (error_is_set(fatal_error) && !progress->has_told_fatal_error)
        event_log_tell(&testbed->event_log, task_now(&progress->task), "trouble", NULL, "%s%s%s",
                       ERROR_ARGS(fatal_error));
    progress->has_told_fatal_error = error_is_set(fatal_error);
}

static void show_line(struct progress *progress, int64_t now_ns)
{
    const char *phase = current_phase(&progress->testbed->run_stats);
    struct buffer line = {0};
    bool is_active = !progress->is_serving;
    buffer_format(&line, "  %.1fs%s%s", (double)now_ns / SECOND, phase ? "  " : "",
                  phase ? phase : "");
    for (size_t i = 0; i < progress->testbed->dependency_count; i++)
        is_active |= describe(progress->testbed->dependencies[i], now_ns, &line);
    if (progress->console->is_terminal)
        console_live_line(progress->console, buffer_slice(&line));
    else if (is_active)
        console_say(progress->console, "%s", line.data);
    buffer_deinit(&line);
}

static void on_frame(struct task *task)
{
    struct progress *progress = CONTAINER_OF(task, struct progress, task);
    int64_t now_ns = task_now(task);
    tell_events(progress);
    if (progress->console->is_terminal || now_ns >= progress->next_line_ns) {
        show_line(progress, now_ns);
        progress->next_line_ns = now_ns + PIPE_LINE_NS;
    }
    timer_start(&progress->timer, task, now_ns + FRAME_NS);
}

void progress_start(struct progress *progress)
{
    task_init(&progress->task, &progress->testbed->driver->runtime, on_frame);
    progress->next_line_ns = PIPE_LINE_NS;
    timer_start(&progress->timer, &progress->task, task_now(&progress->task) + FRAME_NS);
}

void progress_stop(struct progress *progress)
{
    timer_stop(&progress->timer);
    task_cancel(&progress->task);
    free(progress->news);
    console_flush(progress->console, &(struct buffer){0});
}
