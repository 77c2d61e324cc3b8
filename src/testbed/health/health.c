#include "testbed/health/health.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* Real trouble begins and ends at these shares of the window's calls. The gap keeps a steady
 * trickle of errors from filling the log. */
#define TROUBLE_BEGINS 0.01
#define TROUBLE_ENDS 0.002

/* It is failing if half of the latest calls failed: those of as many readings as have this many. */
#define LATEST_CALLS 10
/* Or if calls hang, and this many readings have had no answer. */
#define SILENT_READINGS 4

#define BREAKER_IS_OPEN "its breaker is open"
#define MOSTLY 0.9
#define IDLE_AFTER_NS (15 * SECOND)

const char *const health_state_names[] = {"idle", "healthy", "waiting", "degraded", "failing"};
const char *const cause_names[] = {"real", "injected"};

static uint32_t answered(const struct health_counts *counts)
{
    return counts->of[VITAL_SOUND] + counts->of[VITAL_CLIENT_ERROR] + counts->of[VITAL_HINDERED] +
           counts->of[VITAL_RETRIED];
}

static uint32_t failed(const struct health_counts *counts)
{
    return counts->of[VITAL_INJECTED] + counts->of[VITAL_REAL] + counts->of[VITAL_REJECTED];
}

/* Adds up the latest readings, until it has that many of them or that many calls. */
static struct health_counts sum_latest(const struct health *health, size_t readings, uint32_t calls)
{
    struct health_counts sum = {0};
    for (size_t age = 1;
         age <= LESSER(readings, health->readings) && answered(&sum) + failed(&sum) < calls; age++)
        for (enum vital vital = 0; vital < VITAL_COUNT; vital++)
            sum.of[vital] +=
                health->window[(health->readings - age) % HEALTH_WINDOW_READINGS].of[vital];
    return sum;
}

/* What one judgement goes by. */
struct evidence {
    const struct health_reading *reading;
    struct health_counts whole, latest;
    double calls; /* Of the whole window, with those that hang. */
    bool is_silent;
};

static bool has_injected_trouble(const struct health *health, const struct evidence *evidence)
{
    const struct health_reading *reading = evidence->reading;
    const uint32_t *whole = evidence->whole.of;
    if (whole[VITAL_INJECTED] || reading->hung[CAUSE_INJECTED] || reading->is_port_shut ||
        (reading->has_fault && (whole[VITAL_HINDERED] || reading->pending.hit)))
        return true;
    /* A breaker that a fault opened outlasts that fault. */
    return health->troubles[CAUSE_INJECTED].state &&
           (whole[VITAL_REJECTED] || reading->is_breaker_open ||
            (reading->has_fault && !answered(&evidence->whole)));
}

static bool has_real_trouble(const struct health *health, const struct evidence *evidence,
                             bool is_injected)
{
    const struct health_reading *reading = evidence->reading;
    const uint32_t *whole = evidence->whole.of;
    double signs =
        whole[VITAL_REAL] + whole[VITAL_RETRIED] + (is_injected ? 0 : whole[VITAL_REJECTED]);
    if (reading->hung[CAUSE_REAL] || (reading->is_breaker_open && !is_injected))
        return true;
    if (health->troubles[CAUSE_REAL].state)
        return !answered(&evidence->whole) || signs >= TROUBLE_ENDS * evidence->calls;
    return signs > 0 && signs >= TROUBLE_BEGINS * evidence->calls;
}

static bool is_failing(const struct health *health, const struct evidence *evidence)
{
    const struct health_reading *reading = evidence->reading;
    if (reading->is_port_shut || reading->is_breaker_open || (health->hung && evidence->is_silent))
        return true;
    return answered(&evidence->latest) + failed(&evidence->latest)
               ? failed(&evidence->latest) >= answered(&evidence->latest)
               : health->state == HEALTH_FAILING;
}

static size_t blame(const struct evidence *evidence, enum cause cause)
{
    return evidence->latest.of[cause == CAUSE_REAL ? VITAL_REAL : VITAL_INJECTED] +
           evidence->reading->hung[cause] +
           (cause == CAUSE_INJECTED && evidence->reading->is_port_shut);
}

/* Of two troubles at once, the lesser is not what makes the dependency fail. */
static bool makes_it_fail(const struct health *health, const struct evidence *evidence,
                          enum cause cause, bool has_rival)
{
    size_t own = blame(evidence, cause);
    bool is_unrefuted = health->troubles[cause].state == HEALTH_FAILING &&
                        !answered(&evidence->latest) && (cause == CAUSE_REAL || own);
    return !has_rival || is_unrefuted || (own && own >= blame(evidence, !cause));
}

/* Leaves the reason as it was, unless the reading has a sign of the trouble. */
static void explain(struct trouble *trouble, enum cause cause, const struct evidence *evidence,
                    int64_t now_ns)
{
    const struct health_reading *reading = evidence->reading;
    const uint32_t *ended = reading->ended.of;
    size_t hung = reading->hung[cause], size = sizeof(trouble->reason);
    const struct health_counts *counts =
        trouble->state == HEALTH_FAILING ? &evidence->latest : &evidence->whole;
    bool is_real = cause == CAUSE_REAL;
    if (!is_real && reading->is_port_shut)
        snprintf(trouble->reason, size, "no connection gets through");
    else if (is_real && ended[VITAL_REAL] + ended[VITAL_RETRIED])
        snprintf(trouble->reason, size, "%s", reading->real_reason);
    else if (hung)
        snprintf(trouble->reason, size, "%zu %s had no answer, for %s%s", hung,
                 hung == 1 ? "call has" : "calls have", hung == 1 ? "" : "up to ",
                 duration_text(reading->pending.longest_wait_ns / SECOND * SECOND).text);
    else if (reading->is_breaker_open && !(is_real && *trouble->reason))
        snprintf(trouble->reason, size, BREAKER_IS_OPEN);
    else if (!is_real && ended[VITAL_INJECTED])
        snprintf(trouble->reason, size, "%s of its calls fail",
                 share_text(ceil(100.0 * counts->of[VITAL_INJECTED] /
                                 (answered(counts) + failed(counts))) /
                            100)
                     .text);
    else if (ended[VITAL_REJECTED] && !*trouble->reason)
        snprintf(trouble->reason, size, "the engine rejects its calls");
    else if (!is_real && reading->has_fault && !failed(&evidence->whole) &&
             ended[VITAL_HINDERED] + reading->pending.hit)
        snprintf(trouble->reason, size, "a fault hits its calls, but fails none");
    else if (!*trouble->reason)
        snprintf(trouble->reason, size, "%s",
                 is_real ? reading->real_reason : "a fault hits its calls");
    else if (!ended[VITAL_REJECTED])
        return;
    trouble->seen_ns = now_ns;
}

static enum health_state state_without_trouble(const struct health *health,
                                               const struct evidence *evidence, int64_t now_ns)
{
    const struct pending_calls *pending = &evidence->reading->pending;
    if (health->client_error)
        return HEALTH_DEGRADED;
    if (pending->waiting && evidence->is_silent &&
        (health->state != HEALTH_HEALTHY || pending->longest_wait_ns >= SECOND))
        return HEALTH_WAITING;
    if (answered(&evidence->whole) || evidence->whole.of[VITAL_UNSENT] || pending->open)
        return HEALTH_HEALTHY;
    bool was_well = health->state == HEALTH_HEALTHY && now_ns - health->active_ns < IDLE_AFTER_NS;
    return was_well ? HEALTH_HEALTHY : HEALTH_IDLE;
}

static void take_figures(struct health *health, const struct evidence *evidence, int64_t now_ns)
{
    const struct health_reading *reading = evidence->reading;
    const struct health_counts *whole = &evidence->whole, *ended = &reading->ended;
    uint32_t client_errors = whole->of[VITAL_CLIENT_ERROR];
    if (answered(ended) + failed(ended) + ended->of[VITAL_UNSENT] + reading->pending.waiting)
        health->active_ns = now_ns;
    health->rate = (double)(answered(whole) + failed(whole) + whole->of[VITAL_UNSENT]) * SECOND /
                   (double)(LESSER(health->readings, HEALTH_WINDOW_READINGS) * HEALTH_READING_NS);
    /* A figure over the whole window would lag behind the word beside it. */
    const struct health_counts *counts =
        health->troubles[CAUSE_REAL].state == HEALTH_FAILING ||
                health->troubles[CAUSE_INJECTED].state == HEALTH_FAILING
            ? &evidence->latest
            : whole;
    double errors = failed(counts) + (double)health->hung, calls = errors + answered(counts);
    health->error_rate = calls > 0 ? errors / calls : NAN;
    health->client_error =
        client_errors > 1 && client_errors >= MOSTLY * evidence->calls ? reading->client_error : 0;
}

static void discount(struct health_counts *counts, enum vital vital)
{
    counts->of[VITAL_UNSENT] += counts->of[vital];
    counts->of[vital] = 0;
}

/* A breaker that closes on answers is evidence of recovery. The calls that it rejected no longer
 * count against the dependency, nor do those that a fault failed, if that fault has ended. */
static void note_breaker_closed(struct health *health, const struct health_reading *reading)
{
    for (enum cause cause = 0; cause < CAUSE_COUNT; cause++) {
        struct trouble *trouble = &health->troubles[cause];
        if (strcmp(trouble->reason, BREAKER_IS_OPEN) == 0)
            snprintf(trouble->reason, sizeof(trouble->reason),
                     "its breaker was open, and has closed");
    }
    if (!answered(&reading->ended))
        return;
    for (size_t i = 0; i < HEALTH_WINDOW_READINGS; i++) {
        discount(&health->window[i], VITAL_REJECTED);
        if (!reading->has_fault)
            discount(&health->window[i], VITAL_INJECTED);
    }
}

void health_judge(struct health *health, const struct health_reading *reading, int64_t now_ns)
{
    INVARIANT(!reading->ended.of[VITAL_UNEXPLAINED]);
    health->window[health->readings++ % HEALTH_WINDOW_READINGS] = reading->ended;
    if (health->was_breaker_tripped && !reading->is_breaker_tripped)
        note_breaker_closed(health, reading);
    health->was_breaker_tripped = reading->is_breaker_tripped;
    health->hung = reading->hung[CAUSE_REAL] + reading->hung[CAUSE_INJECTED];
    struct health_counts lately = sum_latest(health, SILENT_READINGS, UINT32_MAX);
    struct evidence evidence = {
        .reading = reading,
        .whole = sum_latest(health, HEALTH_WINDOW_READINGS, UINT32_MAX),
        .latest = sum_latest(health, HEALTH_WINDOW_READINGS, LATEST_CALLS),
        .is_silent = !answered(&lately),
    };
    evidence.calls = answered(&evidence.whole) + failed(&evidence.whole) + (double)health->hung;

    bool has[CAUSE_COUNT] = {[CAUSE_INJECTED] = has_injected_trouble(health, &evidence)};
    has[CAUSE_REAL] = has_real_trouble(health, &evidence, has[CAUSE_INJECTED]);
    bool fails = is_failing(health, &evidence);
    enum health_state worst = HEALTH_IDLE;
    for (enum cause cause = 0; cause < CAUSE_COUNT; cause++) {
        struct trouble *trouble = &health->troubles[cause];
        if (has[cause] && !trouble->state)
            *trouble = (struct trouble){.since_ns = now_ns - HEALTH_READING_NS};
        trouble->state = !has[cause] ? HEALTH_IDLE
                         : fails && makes_it_fail(health, &evidence, cause, has[!cause])
                             ? HEALTH_FAILING
                             : HEALTH_DEGRADED;
        if (has[cause])
            explain(trouble, cause, &evidence, now_ns);
        worst = GREATER(worst, trouble->state);
    }
    take_figures(health, &evidence, now_ns);
    health->state = !worst  ? state_without_trouble(health, &evidence, now_ns)
                    : fails ? HEALTH_FAILING
                            : worst;
}
