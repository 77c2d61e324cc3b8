#include "stats/breaker_figures.h"

#include <stdlib.h>

#include "stats/retention.h"

enum breaker_state census_state(const struct breaker_census *census)
{
    if (census->in_state[BREAKER_OPEN])
        return BREAKER_OPEN;
    return census->in_state[BREAKER_HALF_OPEN] ? BREAKER_HALF_OPEN : BREAKER_CLOSED;
}

bool census_apply(struct breaker_census *census, const struct transition *transition)
{
    enum breaker_state before = census_state(census);
    census->in_state[transition->from]--;
    census->in_state[transition->to]++;
    return census_state(census) != before;
}

struct breaker_step {
    size_t number; /* Among all the run's transitions. */
    int64_t at_ns;
    uint32_t replica;
    enum breaker_state from, to;
    struct breaker_census after;
};

static struct breaker_walk walk_new(uint32_t replicas, struct breaker_census census)
{
    return (struct breaker_walk){
        .figures = {.to_first_open_ns = NEVER, .to_open_ns = NEVER, .to_close_ns = NEVER},
        .census = census,
        .replicas = replicas,
        .has_opened = xcalloc(replicas, sizeof(bool)),
    };
}

static void walk_to(struct breaker_walk *walk, int64_t after_ns)
{
    uint32_t not_closed = walk->replicas - walk->census.in_state[BREAKER_CLOSED];
    walk->open_ns += (double)not_closed * (double)(after_ns - walk->reached_ns);
    walk->reached_ns = after_ns;
}

/* A failed probe says nothing of how fast the breaker reacts: it was open before. */
static void note_opening(struct breaker_walk *walk, uint32_t replica, enum breaker_state from)
{
    struct breaker_figures *figures = &walk->figures;
    figures->opens++;
    if (from != BREAKER_CLOSED || walk->has_opened[replica])
        return;
    walk->has_opened[replica] = true;
    figures->to_first_open_ns = LESSER(figures->to_first_open_ns, walk->reached_ns);
    if (++figures->replicas_opened == walk->replicas)
        figures->to_open_ns = walk->reached_ns;
}

static void note_step(struct breaker_walk *walk, const struct breaker_step *step)
{
    struct breaker_figures *figures = &walk->figures;
    if (step->to == BREAKER_OPEN)
        note_opening(walk, step->replica, step->from);
    enum breaker_state before = census_state(&walk->census), state = census_state(&step->after);
    walk->census = step->after;
    if (state == before)
        return;
    RESERVE(figures->entered, figures->entered_count, walk->capacity);
    figures->entered[figures->entered_count++] = state;
    if (state == BREAKER_CLOSED)
        figures->to_close_ns = LESSER(figures->to_close_ns, walk->reached_ns);
}

void breaker_history_init(struct breaker_history *history, uint32_t replicas)
{
    struct breaker_census all_closed = {.in_state[BREAKER_CLOSED] = replicas};
    *history = (struct breaker_history){.forgotten = walk_new(replicas, all_closed)};
}

void breaker_history_deinit(struct breaker_history *history)
{
    free(history->steps);
    free(history->forgotten.has_opened);
    free(history->forgotten.figures.entered);
}

static void forget_older_half(struct breaker_history *history)
{
    size_t half = history->count / 2;
    for (size_t i = 0; i < half; i++) {
        walk_to(&history->forgotten, history->steps[i].at_ns);
        note_step(&history->forgotten, &history->steps[i]);
        history->forgotten.figures.entered_count = 0;
    }
    history->count -= half;
    memmove(history->steps, history->steps + half, history->count * sizeof(*history->steps));
}

static struct breaker_census census_before(const struct breaker_history *history, size_t index)
{
    return index ? history->steps[index - 1].after : history->forgotten.census;
}

void breaker_history_add(struct breaker_history *history, const struct run_stats *run_stats,
                         const struct logged_transition *entry)
{
    if (run_stats->transition_count == TRANSITION_LIMIT)
        return;
    if (run_stats->is_server && history->count == 2 * SERVER_TRANSITIONS)
        forget_older_half(history);
    struct breaker_step step = {
        .number = run_stats->transitions_forgotten + run_stats->transition_count,
        .at_ns = entry->transition.at_ns,
        .replica = entry->replica,
        .from = entry->transition.from,
        .to = entry->transition.to,
        .after = census_before(history, history->count),
    };
    census_apply(&step.after, &entry->transition);
    RESERVE(history->steps, history->count, history->capacity);
    history->steps[history->count++] = step;
}

static size_t count_steps_before(const struct breaker_history *history, struct moment moment)
{
    size_t low = 0, high = history->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (history->steps[middle].number < moment.transitions)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void take_up(struct breaker_walk *walk, const struct breaker_walk *earlier)
{
    walk->figures = earlier->figures;
    walk->figures.entered = NULL;
    walk->reached_ns = earlier->reached_ns;
    walk->open_ns = earlier->open_ns;
    memcpy(walk->has_opened, earlier->has_opened, walk->replicas * sizeof(bool));
}

struct breaker_figures breaker_figures_of(const struct breaker_history *history,
                                          struct moment start, struct moment end)
{
    size_t first = count_steps_before(history, start);
    struct breaker_walk walk = walk_new(history->forgotten.replicas, census_before(history, first));
    if (start.ns == 0 && first == 0)
        take_up(&walk, &history->forgotten);
    for (size_t i = first; i < history->count && history->steps[i].number < end.transitions; i++) {
        walk_to(&walk, GREATER(LESSER(history->steps[i].at_ns, end.ns) - start.ns, 0));
        note_step(&walk, &history->steps[i]);
    }
    walk_to(&walk, end.ns - start.ns);
    walk.figures.open_ns = (int64_t)(walk.open_ns / walk.replicas);
    free(walk.has_opened);
    return walk.figures;
}
