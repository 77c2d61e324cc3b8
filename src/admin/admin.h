/* The state and the actions that the control port's routes share: Squall's own API under /v1, the
 * dashboard, the metrics, and Toxiproxy's API. */
#pragma once

#include "admin/dashboard/history.h"
#include "admin/dashboard/routes.h"
#include "admin/toxiproxy/proxy.h"
#include "script/script.h"
#include "testbed/health/health_monitor.h"

/* Strings are borrowed for as long as the server lives. */
struct admin_options {
    struct address address;
    const char *token; /* For /v1. With none, that works only on loopback. */
    bool has_toxiproxy;
    bool has_proxy_metrics;
    struct script *drill; /* NULL for `serve`. */
    const char *scenario;
};

struct admin {
    struct stage stage;
    struct admin_options options;
    struct testbed *testbed;
    struct listener *listener;
    struct proxies proxies;
    uint64_t requests;
    struct health_monitor health;
    struct history history;
    struct dashboard_routes routes;
    size_t viewer_count;
    const char *verdict; /* The owner sets it once a drill has one. */
    json_t *result;      /* Borrowed. The same, for the report. */
    bool is_exiting;
    bool is_closing; /* It is being freed, and each dashboard is due its last frame. */

    struct window *since_reset; /* NULL before the first. */
    /* By dependency: how many faults it had been given at the latest reset. */
    uint64_t *rules_checked;
    size_t checked_count;
};

/* The time that /v1 reports on: since the latest reset, or else since the start. */
static inline struct window *admin_window(const struct admin *admin)
{
    return admin->since_reset ? admin->since_reset : &admin->testbed->run_stats.whole;
}

/* Stops every fault and toxic, and a drill's scenario. Returns how many faults and toxics. */
size_t admin_stop(struct admin *admin, bool is_by_signal);

/* Has the driver return, so that the owner can drain and exit. */
void admin_exit(struct admin *admin);

/* Takes over `response`, and returns it with its number in that header. */
struct full_message admin_number_response(struct admin *admin, const char *header,
                                          struct full_message response);

void admin_note(const struct admin *admin, const char *format, ...) PRINTF_LIKE(2, 3);
void admin_note_proxy(const struct admin *admin, const struct proxy *proxy);
