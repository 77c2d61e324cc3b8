/* A database's session: one client's connection, tied for life to one of the upstream's. It does no
 * I/O, since each connection is a raw call. A framer finds the statements and the replies in their
 * bytes, and the session makes a call of each pair:
 *
 *     client ==> session -> meter -> faults -> session_admit -> the same session ==> server
 *
 * A statement's bytes wait in the session until its call comes back, and the next statement waits
 * for that. Its reply travels as the call's response, so a fault can hold or cut it. Replies reach
 * the client in the order of their statements. */
#pragma once

#include "core/call.h"
#include "core/message/statement.h"

struct session;

/* One protocol. `state` is its own, and starts out zeroed.
 *
 * The readers get all the bytes that they have yet to use, and return how many they used. They pass
 * each byte on with the functions below, or drop it. What they leave comes again with more behind
 * it, so they must bound what they wait for. */
struct framer {
    enum protocol protocol;
    size_t state_size;
    /* It must return once it has asked about a statement, or lost track. */
    size_t (*read_client)(struct session *session, void *state, struct slice bytes);
    /* Acts on the answer. `bytes` go on from where `read_client` stopped. With no `error`, it must
     * send the statement, and in time end its reply. With one, the call is over, and it must give
     * the client that error in the statement's turn, and make it true of the server. */
    size_t (*decide)(struct session *session, void *state, struct slice bytes,
                     const struct statement_error *error);
    size_t (*read_server)(struct session *session, void *state, struct slice bytes);
    /* Whether the server has yet to answer something, be it a call or not. */
    bool (*awaits_server)(const void *state);
    /* Optional. Each is called once. */
    void (*on_server_end)(struct session *session, void *state);
    void (*deinit)(struct session *session, void *state);
};

enum session_notice {
    SESSION_LOST,      /* One is relayed unread from now on. */
    SESSION_UNTRACKED, /* Such a one has carried bytes to the server. */
    SESSION_ADVICE,    /* A setting is in a client's way. */
};

struct session_wiring {
    struct runtime *runtime;
    const struct framer *framer;
    struct stage *calls;    /* Takes each statement, and must lead to `session_admit`. */
    struct stage *logins;   /* Answers END, whose trailers are the error if it refuses one. */
    struct stage *upstream; /* Takes each raw connection. */
    bool offers_tls;        /* The listener does. */
    /* `text` is static. For the first two notices it is the reason, as a clause. */
    void (*on_notice)(void *context, enum session_notice notice, const char *text);
    /* `request_state` is NULL if the upstream could not be reached. */
    void (*on_real_error)(void *context, struct request_state *request_state, const char *reason);
    void *context;
};

/* Takes the raw connections of clients. */
struct session_stage {
    struct stage stage;
    struct session_wiring wiring;
    uint64_t started;
    struct list sessions;
};

void session_stage_init(struct session_stage *stage, const struct session_wiring *wiring);

/* A server answers the start of a login at once, unless it hangs. */
#define GREETING_WAIT_NS (1500 * MILLISECOND)

/* How many logins have had no byte from the server in that time. They are no calls, so no meter
 * sees them. Raises `*longest_ns` to the longest of those waits. */
size_t session_stage_count_ignored(const struct session_stage *stage, int64_t *longest_ns);

/* Gives a statement's call, which no fault has ended, back to its session. */
void session_admit(struct channel *channel);

/* The rest is for framers. */

const struct session_wiring *session_wiring(const struct session *session);

/* Each puts a question to the faults, which `decide` gets the answer to. */
void session_ask(struct session *session, const struct statement *statement);
void session_ask_login(struct session *session);

void session_to_server(struct session *session, struct slice bytes);

/* Bytes of no call's reply. They keep their place among the replies. */
void session_to_client(struct session *session, struct slice bytes);

/* Bytes of the reply to the oldest statement that was sent and has no whole reply. */
void session_reply(struct session *session, struct slice bytes);

/* Ends that reply. `status` is 200; or 204 for a write that changed nothing; or 400 if the
 * statement was at fault; or 500 if the server was, with static text in `reason`. */
void session_end_reply(struct session *session, int status, const char *reason);

/* Lets what there is of that reply go past the faults, since the client must act on it before the
 * rest can come. Returns false if it is too late for that. */
bool session_prompt(struct session *session);

/* From now on the client's bytes are relayed unread, and so are the server's once it has answered
 * all that is awaited. From `read_server`, that is at once. `reason` is a static clause. */
void session_lose_track(struct session *session, const char *reason);

/* Closes both connections, once the client has been sent what is due. */
void session_hang_up(struct session *session);

/* Tells the user. `text` is static. */
void session_advise(struct session *session, const char *text);
