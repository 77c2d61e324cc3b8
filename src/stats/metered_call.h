/* A request or a connection in flight, which the meter follows and its readings look at. */
#pragma once

#include "core/message/grpc_web.h"
#include "core/relay.h"
#include "stats/tally.h"

struct metered_call {
    struct relay relay;
    struct list node;
    struct meter *meter;
    struct call_context *context; /* Held by the call to the next stage. */
    struct head *response;
    int64_t lag_at_start_ns;
    int64_t waits_since_ns;          /* Of a raw connection whose caller spoke last; or NEVER. */
    int64_t spoke_ns;                /* When that caller last sent bytes. */
    int64_t moved_ns;                /* When a piece of the response last passed. */
    struct grpc_web_reader grpc_web; /* A scenario's request has come back over a socket. */
    bool is_connection;
    bool is_grpc;
    bool has_closed_late;
};

static inline struct completion completion_of(const struct metered_call *call, enum outcome outcome)
{
    const struct runtime *runtime = call->relay.task.runtime;
    return (struct completion){
        .outcome = outcome,
        .is_connection = call->is_connection,
        .latency_ns = runtime->now_ns - call->context->due_ns,
        .lag_ns = runtime->lag.total_ns - call->lag_at_start_ns,
        .lost_ns = call->context->request_state->lost_ns,
    };
}
