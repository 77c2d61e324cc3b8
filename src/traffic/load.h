/* Open-loop traffic: requests start when they are due, whatever became of those before, and their
 * latency counts from then. So a slow dependency cannot hide by slowing the test down. */
#pragma once

#include "core/driver.h"
#include "traffic/exchange.h"

#define LOAD_RATE_LIMIT 1e6

/* Past this many requests in flight, a load reports trouble and stops. */
#define LOAD_IN_FLIGHT_LIMIT 200000

struct load_config {
    struct request_config request;
    double rate; /* Per second; 0 pauses. */
    bool is_poisson;
    int64_t duration_ns; /* NEVER for none. */
};

struct load;

/* Takes over the request in `config`. The first request of a uniform load is due at `at_ns`. */
struct load *load_new(struct driver *driver, struct stage *stage, const struct load_config *config,
                      uint64_t key, int64_t at_ns);

void load_set_rate(struct load *load, double rate, int64_t at_ns);

/* The highest rate that it was ever given. */
double load_peak_rate(const struct load *load);

const struct stage *load_target(const struct load *load);
const struct request_config *load_request(const struct load *load);

/* Starts no more requests. Those in flight go on. */
void load_stop(struct load *load);

/* Cancels those in flight. */
void load_free(struct load *load);
