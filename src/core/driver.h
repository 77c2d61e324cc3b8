/* All that Squall needs from the world: a clock, listeners, connections, name lookups and child
 * processes. `net` provides real ones and `sim` virtual ones; every stage is the same code on both.
 */
#pragma once

#include <stdatomic.h>

#include "base/strings.h"
#include "core/address.h"
#include "core/call.h"
#include "core/interceptor.h"

/* How long a resolver waits for a DNS server, as glibc's does. */
#define LOOKUP_TIMEOUT_NS (5 * SECOND)

enum listener_mode {
    LISTENER_ACCEPT,
    LISTENER_REFUSE, /* `connect` fails at once. */
    LISTENER_STALL,  /* `connect` never completes. */
};
#define LISTENER_MODE_COUNT (LISTENER_STALL + 1)

enum disconnect {
    DISCONNECT_NONE,
    DISCONNECT_GENTLY, /* Idle connections close now, and busy ones after their response. */
    DISCONNECT_RESET,
};

/* What a TLS listener shows. With no files, it is a certificate from Squall's own CA. */
struct tls_identity {
    const char *cert_file;
    const char *key_file;
    const char *const *names; /* Host names and IP addresses, ending in NULL. */
};

/* What a TLS client asks of a server. The files are optional. */
struct tls_trust {
    const char *server_name;
    const char *ca_file; /* In place of the system's. */
    const char *cert_file;
    const char *key_file;
    bool accepts_any;
};

/* Which HTTP is spoken to a server. A listener takes both. */
enum http_version {
    HTTP_VERSION_1,
    HTTP_VERSION_2,
    HTTP_VERSION_NEGOTIATED, /* By ALPN. A pool prefers each request's own. */
    HTTP_VERSION_OF_REQUEST, /* For a pool, whose server takes either unasked. A hop's always does.
                              */
};

/* How the bytes of a connection are carried. A zeroed one is plain HTTP/1.1.
 *
 * A raw connection is one call, and a tunnel from its start. Its response's head comes with the
 * first thing that the server sends, so that the stages can tell a server that is mute. */
struct transport {
    enum protocol protocol;
    enum http_version version;
    bool is_hop; /* It is dialled to one of Squall's own listeners, and the context goes along. */
    bool is_private;          /* Its listener resets every connection that is not such a hop. */
    bool is_control;          /* Its listener may use the descriptors that are kept from traffic. */
    struct tls_context *tls;  /* The driver's. A listener's also serves to dial that listener. */
    struct stage *handshakes; /* Optional. ABORT names a bad certificate to show. */
};

/* The requests that a listener turned away as malformed or too large, and so no stage saw. */
struct bad_requests {
    uint64_t count;
    const char *problem; /* Of the first: static text. */
};

/* Hands each request that arrives to a stage. */
struct listener {
    struct address address; /* Where to connect to reach it. */
    void (*set_mode)(struct listener *listener, enum listener_mode mode);
    void (*disconnect)(struct listener *listener, enum disconnect how);
    /* Cancels its calls and frees it. */
    void (*close)(struct listener *listener);
    bool (*has_connections)(struct listener *listener); /* Only a live one has this. */
    /* Set when a caller is known to have met that mode, which may be a moment after the mode has
     * changed. The owner clears it. A live one must first be told to look. */
    bool was_met[LISTENER_MODE_COUNT];
    void (*look)(struct listener *listener);
    /* Only a live one has this. Tells HTTP/2 callers from outside, now and as they connect, to keep
     * to that many streams; UINT32_MAX lifts it. `*was_told`, unless NULL, is set once one has
     * been, and must last until the next call. */
    void (*limit_streams)(struct listener *listener, uint32_t limit, bool *was_told);
    struct bad_requests bad_requests;
    bool has_tls_fault; /* For the owner to keep true. A hop must then make a real handshake. */
};

/* What a TLS server chose of the protocols that it was offered. */
enum alpn { ALPN_NOT_ASKED, ALPN_NONE, ALPN_HTTP1, ALPN_HTTP2 };

enum conn_state {
    CONN_CONNECTING,
    CONN_IDLE,
    CONN_SHARED, /* It carries calls, and has room for another. */
    CONN_BUSY,
    CONN_BROKEN,
};

/* An outgoing connection. It carries one call at a time, unless it is HTTP/2 and not a hop. */
struct upstream_conn {
    enum conn_state state;
    enum alpn alpn;
    struct failure failure; /* Why it broke while connecting. */
    struct task *owner;     /* Scheduled when its state changes, other than in `carry`. */
    int64_t expires_ns;     /* From then on the server may drop it if it is idle; 0 for never. */
    /* Takes over a callee's channel. The connection must be idle or shared. */
    void (*carry)(struct upstream_conn *conn, struct channel *channel);
    /* Aborts its calls, and frees it. */
    void (*close)(struct upstream_conn *conn);
};

/* A question about a name. The asker fills in the first part and keeps it until it is done. */
struct lookup {
    const char *name;
    uint16_t port; /* That is to be dialled. An intercepted host may have an address for each. */
    /* If set, this stage gives the answer (core/faulted_lookup.h): END for an address, or ABORT
     * with a DNS failure. Otherwise the question goes to the system's DNS server. */
    struct stage *lookup_faults;
    struct call_context *context;
    struct task *owner; /* Scheduled when it is done. */

    bool is_done;
    struct failure failure;
    struct address addresses[4]; /* With no port. */
    size_t address_count;
    void *pending; /* The driver's. */
};

struct child_config {
    struct strings arguments;
    struct strings variables; /* NAME=VALUE, on top of Squall's own environment. */
    const char *folder;       /* Empty for Squall's own. */
    bool has_private_dns;
    /* Optional. Takes its lookups and connections. Ask `can_intercept` first. */
    struct interception *interception;
    /* It has Squall's descriptors, terminal and process group, so `on_output` is not called. While
     * it runs, the signals that would end Squall go to it. Only one child at a time may be so. */
    bool is_foreground;
};

enum child_stream { CHILD_STDOUT, CHILD_STDERR };

/* A program, with all that it starts. The owner fills in the first part. */
struct child {
    struct task *owner; /* Scheduled when none of them is left. */
    void (*on_output)(struct child *child, enum child_stream stream, struct slice bytes);

    void *running;      /* The driver's; NULL from then on. */
    int pid;            /* While it runs, of the process from which all the others descend. */
    struct error error; /* Why it did not run. */
    int exit_code;      /* After a signal, 128 plus its number. */
    int signal;
    int64_t lifetime_ns;
};

struct driver {
    struct runtime runtime;
    bool is_virtual;
    uint64_t
        nonce; /* Differs between live runs, for values that a real server must not see twice. */

    /* Optional. Once a signal handler has set it, `run` returns. */
    const atomic_int *interrupt;

    /* The first thing that went wrong with Squall itself, such as running out of descriptors. What
     * is measured after that means nothing. */
    struct error fatal_error;
    struct signal failed;

    size_t delayed_bytes;   /* Of all raw connections, which share one bound. */
    struct list forwarders; /* See upstream/proxy_graph.h. */

    /* Optional. Whether an IP address is one of this machine's. */
    bool (*is_local)(struct address address);

    struct listener *(*listen)(struct driver *driver, const struct address *address,
                               const struct transport *transport, struct stage *stage,
                               struct error *error);
    /* Always gives a connection, which may turn out broken. */
    struct upstream_conn *(*dial)(struct driver *driver, const struct address *address,
                                  const struct transport *transport, struct call_context *context,
                                  struct task *owner);
    void (*look_up)(struct driver *driver, struct lookup *lookup);
    void (*cancel_lookup)(struct driver *driver, struct lookup *lookup);
    /* Makes Squall's DNS server answer other programs for `name`, through `lookup_faults`. A driver
     * with no other programs has neither this nor the next. */
    void (*publish)(struct driver *driver, const char *name, const struct address *address,
                    struct stage *lookup_faults);
    /* Withdraws every name, and cancels the queries that faults are holding. */
    void (*unpublish_all)(struct driver *driver);

    /* A driver with no TLS has none of these. The first two return NULL after an error, and the
     * third until there has been a listener. */
    struct tls_context *(*tls_serve)(struct driver *driver, const struct tls_identity *identity,
                                     struct error *error);
    struct tls_context *(*tls_connect)(struct driver *driver, const struct tls_trust *trust,
                                       struct error *error);
    const char *(*tls_ca_file)(struct driver *driver);

    /* A driver with no other programs has none of these. The last two take a running child, and end
     * it with TERM and then KILL. An abandoned one is the driver's, whose `free` waits for it. */
    void (*spawn)(struct driver *driver, const struct child_config *config, struct child *child);
    void (*stop_child)(struct child *child);
    void (*abandon_child)(struct child *child);
    /* Whether this kernel and container let a child's connections be taken; if not, why. */
    bool (*can_intercept)(struct driver *driver, struct error *error);
    /* Works even if they do not, for a forward proxy. From then on there is a `tls_ca_file`.
     * Returns NULL after an error. */
    struct interception *(*intercept)(struct driver *driver, struct interceptor *interceptor,
                                      struct error *error);

    /* Runs until `runtime.stopping`. The clock stands at 0 until the first call. Returns false if
     * it stopped because nothing could ever happen again. */
    bool (*run)(struct driver *driver);
    /* Everything opened through it must have been closed. */
    void (*free)(struct driver *driver);
};

static inline bool driver_should_stop(const struct driver *driver)
{
    return driver->runtime.stopping || (driver->interrupt && *driver->interrupt);
}

static inline void upstream_conn_set_state(struct upstream_conn *conn, enum conn_state state)
{
    conn->state = state;
    task_schedule(conn->owner);
}

/* Sets `fatal_error`, unless it is set already, and notifies `failed`. */
void driver_fail(struct driver *driver, const char *format, ...) PRINTF_LIKE(2, 3);
