/* What a meter shows for a stretch of time, the requests in flight included. */
#include <stdlib.h>

#include "stats/meter.h"
#include "stats/metered_call.h"

/* An open connection whose caller has had no reply for this long is not taken for a healthy one. */
#define TELLING_WAIT_NS SECOND

static void add_events(struct tally *tally, const struct request_state *request_state)
{
    for (size_t i = 0; i < EVENT_COUNT; i++)
        tally->events[i] += request_state->events[i];
}

int64_t meter_oldest_start(const struct meter *meter)
{
    return meter->in_flight_count
               ? CONTAINER_OF(meter->in_flight.next, struct metered_call, node)->context->due_ns
               : NEVER;
}

bool meter_is_busy_with(struct meter *meter, struct window *window)
{
    return meter->config.protocol != PROTOCOL_TCP &&
           tally_is_busy(window_read(window, meter->config.index));
}

static bool has_waited_long(const struct metered_call *call)
{
    return call->waits_since_ns <= relay_now(&call->relay) - TELLING_WAIT_NS;
}

static bool is_asked_for(const struct metered_call *call, const struct meter_query *query)
{
    if (query->endpoint)
        return call->context->request_state->endpoint == query->endpoint;
    return !query->route || request_match_head(query->route, call->relay.next->call->request);
}

static bool is_live(const struct meter *meter)
{
    return !meter->run_stats->driver->is_virtual;
}

static void add_unfinished(struct tally *tally, const struct metered_call *call,
                           const struct meter_query *query)
{
    bool is_well = call->is_connection && !has_waited_long(call);
    struct completion completion = completion_of(call, is_well ? OUTCOME_OK : OUTCOME_UNFINISHED);
    completion.latency_ns += query->extra_age_ns;
    tally_add(tally, &completion, is_live(call->meter));
}

/* Both return false if they lack part of the stretch. */
static bool sum_window(struct meter *meter, const struct meter_query *query, int64_t end_ns,
                       struct tally *sum)
{
    LIST_EACH (node, &meter->in_flight) {
        const struct metered_call *call = CONTAINER_OF(node, struct metered_call, node);
        if ((window_covers(query->window, call->context->request_state) ||
             (has_waited_long(call) && call->waits_since_ns < end_ns)) &&
            is_asked_for(call, query))
            add_unfinished(sum, call, query);
    }
    if (query->route)
        return request_log_sum_window(&meter->request_log, query->route, query->window,
                                      is_live(meter), sum);
    const struct tally *tally = window_read(query->window, meter->config.index);
    tally = query->endpoint ? tally_read_endpoint(tally, query->endpoint) : tally;
    if (tally)
        tally_merge(sum, tally);
    return true;
}

static bool sum_since(struct meter *meter, const struct meter_query *query, int64_t since_ns,
                      struct tally *sum, struct recent_margins *margins)
{
    LIST_EACH (node, &meter->in_flight) {
        const struct metered_call *call = CONTAINER_OF(node, struct metered_call, node);
        if (call->context->due_ns > since_ns)
            break;
        if (is_asked_for(call, query)) {
            add_unfinished(sum, call, query);
            add_events(sum, call->context->request_state);
        }
    }
    if (query->route)
        return request_log_sum_since(&meter->request_log, query->route, since_ns, is_live(meter),
                                     sum);
    *margins = recent_sum(&meter->recent, since_ns, sum);
    return true;
}

static void count_in_flight(struct meter *meter, const struct meter_query *query,
                            struct statistics *statistics)
{
    LIST_EACH (node, &meter->in_flight) {
        const struct metered_call *call = CONTAINER_OF(node, struct metered_call, node);
        if (is_asked_for(call, query) && !statistics->in_flight++)
            statistics->oldest_in_flight_ns =
                relay_now(&call->relay) - call->context->due_ns + query->extra_age_ns;
        if (!query->route && !query->endpoint) {
            statistics->in_flight = meter->in_flight_count;
            break;
        }
    }
}

/* The figures from time 0 are kept whole. Where a span begins is looked up in the run's log. */
static bool lacks_transitions(const struct run_stats *run_stats,
                              const struct breaker_history *history,
                              const struct meter_query *query, int64_t start_ns)
{
    if (!start_ns || !history->count || !run_stats->transitions_forgotten)
        return false;
    return start_ns <= history->forgotten.reached_ns ||
           (!query->window && start_ns <= run_stats->transitions[0].transition.at_ns);
}

struct statistics meter_read(struct meter *meter, const struct meter_query *query)
{
    const struct window *window = query->window;
    int64_t now_ns = meter_runtime(meter)->now_ns, since_ns = now_ns - query->span_ns;
    struct moment start =
        window ? window->start : run_stats_on_reaching(meter->run_stats, GREATER(since_ns, 0));
    struct moment end =
        window && window->end.ns != NEVER ? window->end : run_stats_now(meter->run_stats, now_ns);
    INVARIANT(!query->endpoint || (window && !query->route));
    const struct breaker_history *history = query->endpoint && meter->config.ejectable
                                                ? &meter->endpoint_histories[query->endpoint - 1]
                                                : &meter->breaker_history;
    struct statistics statistics = {
        .start_ns = start.ns,
        .end_ns = end.ns,
        .breaker = breaker_figures_of(history, start, end),
        .lacks_transitions = lacks_transitions(meter->run_stats, history, query, start.ns),
        .queue_depth = meter->observer.queue_depth,
    };
    count_in_flight(meter, query, &statistics);
    statistics.is_partial =
        window ? !sum_window(meter, query, end.ns, &statistics.tally)
               : !sum_since(meter, query, since_ns, &statistics.tally, &statistics.margins);
    return statistics;
}

struct statistics meter_read_window(struct meter *meter, struct window *window)
{
    return meter_read(meter, &(struct meter_query){.window = window});
}

struct statistics meter_read_last(struct meter *meter, int64_t span_ns)
{
    return meter_read(meter, &(struct meter_query){.span_ns = span_ns});
}

void meter_sum_since(struct meter *meter, int64_t since_ns, struct tally *sum)
{
    sum_since(meter, &(struct meter_query){0}, since_ns, sum, &(struct recent_margins){0});
}

bool statistics_are_idle(const struct statistics *statistics)
{
    const struct tally *tally = &statistics->tally;
    for (size_t i = 0; i < EVENT_COUNT; i++)
        if (tally->events[i])
            return false;
    return !tally_requests(tally) && !tally->bytes[BYTES_IN] && !tally->bytes[BYTES_OUT] &&
           !statistics->breaker.entered_count && !statistics->breaker.opens &&
           !statistics->breaker.open_ns;
}

void statistics_deinit(struct statistics *statistics)
{
    tally_deinit(&statistics->tally);
    free(statistics->breaker.entered);
}
