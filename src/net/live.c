#include "net/live.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netdb.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "base/freelist.h"
#include "net/dns/dns_server.h"
#include "net/dns/resolver.h"
#include "net/http/http_upstream_conn.h"
#include "net/http2/http2_upstream_conn.h"
#include "net/intercept/interception.h"
#include "net/intercept/seccomp/filter.h"
#include "net/io/alarm.h"
#include "net/io/listener.h"
#include "net/io/memory_hop.h"
#include "net/process/process.h"
#include "net/tcp/tcp_upstream_conn.h"
#include "net/tls/authority_folder.h"
#include "net/tls/tls_context.h"

/* After a stall the overdue timers take turns with the sockets, so that answers which came in time
 * are read before too many timeouts fire, and catching up does not open a connection per request.
 */
#define TIMERS_PER_TURN 32

/* How soon an idle loop notices an interrupt. */
#define LONGEST_SLEEP_NS (100 * MILLISECOND)

/* A sleeping core takes up to this long to wake, so for an exact timer the loop rises early. */
#define WAKING_NS (50 * MICROSECOND)

/* Giving memory back can take milliseconds, so it waits until there has been no traffic for this.
 */
#define QUIET_NS SECOND

/* Or until so many connections have dwindled to a quarter, for as long. Traffic may never pause. */
#define BURST_HANDLES 500

#define CLASSIC_SIGNALS 32

static void give_memory_back(struct live *live)
{
    live->read_at_ns = NEVER;
    live->most_handles = 0;
    freelists_free();
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

static bool has_burst_passed(struct live *live)
{
    unsigned handles = live->loop.active_handles;
    live->most_handles = GREATER(live->most_handles, handles);
    if (live->most_handles < BURST_HANDLES || handles > live->most_handles / 4)
        live->crowded_at_ns = live->driver.runtime.now_ns;
    return live->driver.runtime.now_ns - live->crowded_at_ns > QUIET_NS;
}

static void stay_awake(uv_idle_t *handle)
{
    (void)handle;
}

static void plan_sleep(struct live *live)
{
    struct runtime *runtime = &live->driver.runtime;
    int64_t sleep_ns = LESSER(runtime_next_deadline(runtime) - runtime->now_ns, LONGEST_SLEEP_NS);
    if (runtime_next_is_exact(runtime))
        sleep_ns -= WAKING_NS;
    if (sleep_ns <= 0 || !list_is_empty(&live->undelivered)) {
        uv_idle_start(&live->busy_poll, stay_awake);
        return;
    }
    uv_idle_stop(&live->busy_poll);
    alarm_set(live->alarm, live->origin_ns + (uint64_t)(runtime->now_ns + sleep_ns));
    if (has_burst_passed(live) || runtime->now_ns - live->read_at_ns > QUIET_NS)
        give_memory_back(live);
}

static void before_poll(uv_prepare_t *handle)
{
    struct live *live = CONTAINER_OF(handle, struct live, before_poll);
    struct runtime *runtime = &live->driver.runtime;
    live_read_clock(live);
    runtime_drain(runtime);
    for (int i = 0; i < TIMERS_PER_TURN && !driver_should_stop(&live->driver); i++) {
        live_read_clock(live);
        if (!runtime_fire_next(runtime))
            break;
    }
    if (!list_is_empty(&live->undelivered)) {
        memory_hops_deliver(live);
        runtime_drain(runtime);
    }
    for (struct list *node; (node = list_shift(&live->deferred)); runtime_drain(runtime))
        task_schedule(CONTAINER_OF(node, struct task, node));
    if (driver_should_stop(&live->driver))
        uv_stop(&live->loop);
    plan_sleep(live);
    for (size_t i = COUNT_OF(live->lag_at_polls_ns) - 1; i > 0; i--)
        live->lag_at_polls_ns[i] = live->lag_at_polls_ns[i - 1];
    live->lag_at_polls_ns[0] = runtime->lag.total_ns;
}

static int64_t wall_clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static bool live_run(struct driver *driver)
{
    struct live *live = live_of(driver);
    if (!live->origin_ns) {
        live->origin_ns = uv_hrtime();
        driver->runtime.epoch_ns = wall_clock_ns();
    }
    uv_prepare_start(&live->before_poll, before_poll);
    uv_run(&live->loop, UV_RUN_DEFAULT);
    uv_prepare_stop(&live->before_poll);
    uv_idle_stop(&live->busy_poll);
    return true;
}

static void live_free(struct driver *driver)
{
    struct live *live = live_of(driver);
    if (live->resolver)
        resolver_free(live->resolver);
    if (live->dns_server)
        dns_server_free(live->dns_server);
    live->dns_server = NULL;
    if (live->alarm)
        alarm_free(live->alarm);
    uv_close((uv_handle_t *)&live->before_poll, NULL);
    uv_close((uv_handle_t *)&live->busy_poll, NULL);
    uv_run(&live->loop, UV_RUN_DEFAULT);
    int busy = uv_loop_close(&live->loop);
    INVARIANT(!busy && list_is_empty(&live->interceptions));
    live_tls_free(live);
    runtime_deinit(&driver->runtime);
    head_release(live->raw_request);
    head_release(live->raw_response);
    blob_release(live->input);
    buffer_deinit(&live->output);
    free(live);
}

struct upstream_conn *live_dial_socket(struct driver *driver, const struct address *address,
                                       const struct transport *transport,
                                       struct call_context *context, struct task *owner)
{
    context = transport->is_hop ? context : NULL;
    if (transport->protocol != PROTOCOL_HTTP)
        return tcp_dial(driver, address, transport, context, owner);
    return transport->version == HTTP_VERSION_2
               ? http2_dial(driver, address, transport, context, owner)
               : http_dial(driver, address, transport, context, owner);
}

static struct upstream_conn *live_dial(struct driver *driver, const struct address *address,
                                       const struct transport *transport,
                                       struct call_context *context, struct task *owner)
{
    struct upstream_conn *conn =
        transport->is_hop ? listener_dial_in_memory(live_of(driver), address, owner) : NULL;
    return conn ? conn : live_dial_socket(driver, address, transport, context, owner);
}

static void look_up(struct driver *driver, struct lookup *lookup)
{
    if (lookup->lookup_faults || !interception_look_up(live_of(driver), lookup))
        live_look_up(driver, lookup);
}

static void live_publish(struct driver *driver, const char *name, const struct address *address,
                         struct stage *lookup_faults)
{
    dns_server_publish(live_of(driver)->dns_server, name, address, lookup_faults);
}

static void live_unpublish_all(struct driver *driver)
{
    dns_server_clear(live_of(driver)->dns_server);
}

static struct head *bare_head(const struct head *model)
{
    struct head_draft draft;
    draft_init(&draft, model);
    return head_build(&draft);
}

struct driver *live_driver_new(const struct address *dns_address, struct error *error)
{
    struct live *live = NEW(struct live);
    int failed = uv_loop_init(&live->loop);
    if (failed) {
        error_set(error, ERROR_ENVIRONMENT, "cannot start the event loop: %s", uv_strerror(failed));
        free(live);
        return NULL;
    }
    struct driver *driver = &live->driver;
    *driver = (struct driver){
        .is_local = is_of_this_machine,
        .listen = live_listen,
        .dial = live_dial,
        .look_up = look_up,
        .cancel_lookup = live_cancel_lookup,
        .publish = live_publish,
        .unpublish_all = live_unpublish_all,
        .tls_serve = live_tls_serve,
        .tls_connect = live_tls_connect,
        .tls_ca_file = live_tls_ca_file,
#ifdef __linux__
        .spawn = live_spawn,
        .stop_child = live_stop_child,
        .abandon_child = live_abandon_child,
        .can_intercept = live_can_intercept,
#endif
        .intercept = live_intercept,
        .run = live_run,
        .free = live_free,
    };
    runtime_init(&driver->runtime, wall_clock_ns());
    signal_init(&driver->failed);
    list_init(&driver->forwarders);
    live->input = blob_new_blank(BULK_READ_SIZE);
    live->read_at_ns = NEVER;
    live->raw_request = bare_head(&(struct head){.method = SLICE("CONNECT"), .upgrade = true});
    live->raw_response = bare_head(&(struct head){.status = 101, .upgrade = true});
    list_init(&live->deferred);
    list_init(&live->undelivered);
    list_init(&live->listeners);
    list_init(&live->interceptions);
    list_init(&live->preconnects);
    list_init(&live->tls_contexts);
    struct rlimit limit = {INT_MAX, INT_MAX};
    getrlimit(RLIMIT_NOFILE, &limit);
    live->descriptor_limit = (int)LESSER(limit.rlim_cur, INT_MAX);
    uv_random(NULL, NULL, &driver->nonce, sizeof(driver->nonce), 0, NULL);
    uv_prepare_init(&live->loop, &live->before_poll);
    uv_idle_init(&live->loop, &live->busy_poll);

    struct address anywhere = address_loopback(0);
    live->alarm = alarm_new(live);
    if (!live->alarm)
        error_set(error, ERROR_ENVIRONMENT, "cannot make a timer: %s", strerror(errno));
    else if ((live->dns_server =
                  dns_server_new(live, dns_address ? dns_address : &anywhere, error)))
        live->resolver = resolver_new(live);
    if (live->resolver)
        return driver;
    live_free(driver);
    return NULL;
}

static rlim_t first_descriptor_limit = RLIM_INFINITY;

unsigned long long live_first_descriptor_limit(void)
{
    return first_descriptor_limit;
}

static unsigned long long first_ignored_signals;

unsigned long long live_first_ignored_signals(void)
{
    return first_ignored_signals;
}

void live_prepare_process(void)
{
    /* Or a descriptor of Squall's own would get the number, and pass to a child. */
    for (int number = STDIN_FILENO; number <= STDERR_FILENO; number++)
        if (fcntl(number, F_GETFD) < 0)
            open("/dev/null", O_RDWR);
    for (int number = 1; number < CLASSIC_SIGNALS; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            first_ignored_signals |= 1ULL << number;
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
#ifdef __GLIBC__
    /* By default the buffers of one turn of the loop go back to the kernel, which must then clear
     * them again for the next. */
    mallopt(M_MMAP_THRESHOLD, 4 * MIB);
    mallopt(M_TRIM_THRESHOLD, 8 * MIB);
#endif
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        first_descriptor_limit = limit.rlim_cur;
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

struct address live_dns_address(const struct driver *driver)
{
    return dns_server_address(CONTAINER_OF(driver, struct live, driver)->dns_server);
}

bool live_forward_dns(struct driver *driver, const struct address *target, struct error *error)
{
    return dns_server_forward(live_of(driver)->dns_server, target, error);
}

bool live_keep_authority(struct driver *driver, const char *folder, struct error *error)
{
    struct live *live = live_of(driver);
    INVARIANT(!live->authority);
    live->authority = authority_open(folder, error);
    return live->authority != NULL;
}

unsigned live_core_count(void)
{
    return uv_available_parallelism();
}

bool live_resolve_now(const char *host, struct address *address)
{
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM};
    if (getaddrinfo(host, NULL, &hints, &found) != 0)
        return false;
    *address = address_from_system(found->ai_addr);
    for (const struct addrinfo *item = found; item && address->is_v6; item = item->ai_next)
        if (item->ai_family == AF_INET)
            *address = address_from_system(item->ai_addr);
    freeaddrinfo(found);
    return true;
}
