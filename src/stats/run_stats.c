#include "stats/run_stats.h"

#include <stdlib.h>

#include "stats/retention.h"

static const struct moment END_OF_TIME = {NEVER, UINT64_MAX, SIZE_MAX};

void run_stats_init(struct run_stats *run_stats, struct driver *driver)
{
    *run_stats = (struct run_stats){.driver = driver, .whole.end = END_OF_TIME};
    list_init(&run_stats->counting);
    list_append(&run_stats->counting, &run_stats->whole.node);
    signal_init(&run_stats->request_ended);
}

static void window_deinit(struct window *window)
{
    list_remove(&window->node);
    for (size_t i = 0; i < window->tally_count; i++) {
        if (window->tallies[i])
            tally_deinit(window->tallies[i]);
        free(window->tallies[i]);
    }
    free(window->tallies);
    free(window->name);
}

void window_free(struct window *window)
{
    window_deinit(window);
    free(window);
}

void run_stats_deinit(struct run_stats *run_stats)
{
    window_deinit(&run_stats->whole);
    for (size_t i = 0; i < run_stats->phase_count; i++)
        window_free(run_stats->phases[i]);
    free(run_stats->phases);
    free(run_stats->transitions);
}

struct moment run_stats_now(const struct run_stats *run_stats, int64_t at_ns)
{
    return (struct moment){at_ns, run_stats->requests,
                           run_stats->transitions_forgotten + run_stats->transition_count};
}

struct moment run_stats_on_reaching(const struct run_stats *run_stats, int64_t at_ns)
{
    struct moment moment = run_stats_now(run_stats, at_ns);
    for (size_t i = run_stats->transition_count;
         i && run_stats->transitions[i - 1].transition.at_ns >= at_ns; i--)
        moment.transitions--;
    /* Nothing comes before time 0, whatever has been forgotten since. */
    if (at_ns <= 0)
        moment.transitions = 0;
    return moment;
}

struct tally *window_tally(struct window *window, size_t meter)
{
    if (meter >= window->tally_count) {
        size_t had = window->tally_count;
        window->tallies =
            array_reserve(window->tallies, meter + 1, &window->tally_count, sizeof(struct tally *));
        memset(&window->tallies[had], 0, (window->tally_count - had) * sizeof(struct tally *));
    }
    if (!window->tallies[meter])
        window->tallies[meter] = NEW(struct tally);
    return window->tallies[meter];
}

const struct tally *window_read(const struct window *window, size_t meter)
{
    static const struct tally empty;
    return meter < window->tally_count && window->tallies[meter] ? window->tallies[meter] : &empty;
}

static bool is_settled(const struct window *window, int64_t now_ns)
{
    /* A cancelled attempt can still be crossing a socket just after its request has ended. */
    if (!window->name || window->end.ns > now_ns - SECOND)
        return false;
    for (size_t i = 0; i < window->tally_count; i++)
        if (window->tallies[i] && tally_is_busy(window->tallies[i]))
            return false;
    return true;
}

static void stop_counting(struct window *window)
{
    list_remove(&window->node);
    for (size_t i = 0; i < window->tally_count; i++)
        if (window->tallies[i])
            tally_pack(window->tallies[i]);
}

static struct window *window_open(struct run_stats *run_stats, struct moment start,
                                  struct moment end)
{
    /* Every request visits every counting window, so those that can gain nothing more leave. */
    LIST_EACH (node, &run_stats->counting)
        if (is_settled(CONTAINER_OF(node, struct window, node), run_stats->driver->runtime.now_ns))
            stop_counting(CONTAINER_OF(node, struct window, node));
    struct window *window = NEW(struct window);
    window->start = start;
    window->end = end;
    list_append(&run_stats->counting, &window->node);
    return window;
}

struct window *run_stats_open_phase(struct run_stats *run_stats, const char *name,
                                    struct moment start)
{
    struct window *phase = window_open(run_stats, start, END_OF_TIME);
    phase->name = xstrdup(name);
    run_stats->phases = array_reserve(run_stats->phases, run_stats->phase_count + 1,
                                      &run_stats->phase_capacity, sizeof(struct window *));
    run_stats->phases[run_stats->phase_count++] = phase;
    return phase;
}

struct window *run_stats_open_window(struct run_stats *run_stats)
{
    return window_open(run_stats, run_stats_now(run_stats, run_stats->driver->runtime.now_ns),
                       END_OF_TIME);
}

struct window *run_stats_open_so_far(struct run_stats *run_stats, size_t meter, struct moment end)
{
    struct window *window = window_open(run_stats, run_stats->whole.start, end);
    for (size_t i = 0; i < run_stats->whole.tally_count; i++) {
        const struct tally *whole = window_read(&run_stats->whole, i);
        for (uint32_t j = 1; i == meter && j <= whole->endpoint_count; j++)
            if (tally_read_endpoint(whole, j))
                tally_merge(tally_of_endpoint(window_tally(window, i), j),
                            tally_read_endpoint(whole, j));
        if (i == meter)
            tally_merge(window_tally(window, i), whole);
        else if (tally_is_busy(whole))
            *window_tally(window, i) = (struct tally){
                .started = whole->started - tally_requests(whole), .held = whole->held};
    }
    return window;
}

void run_stats_log(struct run_stats *run_stats, const struct logged_transition *entry)
{
    if (run_stats->is_server && !run_stats->transitions) {
        run_stats->transition_capacity = 2 * SERVER_TRANSITIONS;
        run_stats->transitions = retention_claim(NULL, 0, 2 * SERVER_TRANSITIONS * sizeof(*entry));
    }
    if (run_stats->is_server && run_stats->transition_count == 2 * SERVER_TRANSITIONS) {
        memcpy(run_stats->transitions, run_stats->transitions + SERVER_TRANSITIONS,
               SERVER_TRANSITIONS * sizeof(*entry));
        run_stats->transition_count = SERVER_TRANSITIONS;
        run_stats->transitions_forgotten += SERVER_TRANSITIONS;
    }
    if (run_stats->transition_count == TRANSITION_LIMIT) {
        driver_fail(run_stats->driver, "the log is full at %d breaker transitions",
                    TRANSITION_LIMIT);
        return;
    }
    RESERVE(run_stats->transitions, run_stats->transition_count, run_stats->transition_capacity);
    run_stats->transitions[run_stats->transition_count++] = *entry;
}
