#include "session/postgres/postgres_framer.h"

#include "base/freelist.h"
#include "base/math/random.h"
#include "core/message/postgres_opening.h"
#include "session/postgres/postgres_wire.h"
#include "session/postgres/prepared.h"
#include "session/postgres/sql_shape.h"

#define SQL_LIMIT (16 * MIB)

/* Of any other message that has to be looked into, this much is waited for. */
#define PEEK_LIMIT (64 * KIB)

#define AWAITED_LIMIT 500000

/* A syntax error needs no privilege or language, and fails in every state of a transaction. */
#define FAILING_SQL "squall_injected_this_error"
#define OWN_NAME "squall_injected"

#define CHANNEL_BINDING_ADVICE                                                                     \
    "SCRAM channel binding cannot pass through Squall, whose certificate is not the server's; "    \
    "set channel_binding=disable (PGCHANNELBINDING=disable), or give the dependency's tls the "    \
    "server's own cert and key"

/* The type that stands for the startup message, which has none. */
#define STARTUP '0'

/* A client's message that the server has yet to answer in full. */
struct awaited {
    struct list node;
    char type;
    bool has_call;
    bool commits;
    bool is_hidden;      /* It is Squall's own, and the client must not see it succeed. */
    int status;          /* Of the call so far. */
    uint64_t write;      /* Its digest, if it is a TRAIT_WRITE inside a block. */
    const char *trouble; /* With a status of 500. */
    struct blob *error;  /* Injected: it takes the place of the server's answer. Or NULL. */
    /* What a Parse, a Bind or a Close replaced, which is back in force if it fails. */
    struct prepared_name name;
    struct prepared former;
    const struct head *defined; /* Only to compare with. */
};

/* The rest of a message whose start has been dealt with. */
struct remainder {
    size_t length;
    char type;
    bool is_dropped;
};

struct postgres {
    enum { OPENING, LOGGING_IN, READY, CANCELLING, CLOSING } phase;
    struct list awaited; /* The oldest first. */
    size_t awaited_count;
    struct remainder from_client, from_server;
    struct prepared_table prepared;
    struct sql_scratch scratch;
    struct buffer fatal_error; /* Injected: it is due once the server has gone. */
    uint64_t asked_write;      /* As `write`, of the statement that is put to the faults. */
    uint64_t block_writes;     /* A digest of those of the open block that changed rows; or 0. */
    bool is_in_block;
    bool may_have_written; /* By the tags since the server was last idle. */
    bool is_aborted;       /* The block was, when the server was last ready. */
    bool asked_to_commit;
    bool asked_to_begin; /* With more statements behind the BEGIN. */
    bool is_skipping;    /* After an error in an extended query, the server awaits a Sync. */
    bool is_copying;     /* It awaits the end of the client's COPY, and ignores a Sync. */
    bool backslashes_escape;
    bool has_tls;
    bool was_refused_tls;
    bool binds_channel;
};

struct wire_message {
    char type;
    size_t size;        /* Of all of it, or 0 if the length is impossible. */
    struct slice bytes; /* As much of it as has come. */
    struct slice body;  /* The same, without the header. */
};

static struct wire_message message_at(struct slice bytes)
{
    uint32_t length = postgres_read_32(bytes.data + 1);
    if (length < 4 || length > INT32_MAX)
        return (struct wire_message){0};
    bytes = slice_first(bytes, (size_t)length + 1);
    return (struct wire_message){bytes.data[0], (size_t)length + 1, bytes,
                                 slice_skip(bytes, POSTGRES_HEADER_SIZE)};
}

/* Unlike a call of `strchr`, this folds into a few comparisons. */
static inline bool is_one_of(char type, const char *types)
{
    for (size_t i = 0; i < strlen(types); i++)
        if (types[i] == type)
            return true;
    return false;
}

static struct awaited *awaited_at(const struct postgres *postgres, struct list *node)
{
    return !node || node == &postgres->awaited ? NULL : CONTAINER_OF(node, struct awaited, node);
}

static struct awaited *oldest(const struct postgres *postgres)
{
    return awaited_at(postgres, postgres->awaited.next);
}

static struct awaited *await(struct postgres *postgres, char type)
{
    struct awaited *awaited = FREELIST_TAKE(struct awaited);
    *awaited = (struct awaited){.type = type, .status = 200};
    if (!postgres->awaited.next)
        list_init(&postgres->awaited);
    list_append(&postgres->awaited, &awaited->node);
    postgres->awaited_count++;
    return awaited;
}

/* Returns the one after it, as `finish` does. */
static struct awaited *forget(struct postgres *postgres, struct awaited *awaited)
{
    struct awaited *next = awaited_at(postgres, awaited->node.next);
    list_remove(&awaited->node);
    postgres->awaited_count--;
    blob_release(awaited->error);
    head_release(awaited->former.statement);
    FREELIST_GIVE(awaited);
    return next;
}

/* Outside a block it is the Sync that commits, so an Execute's call lasts until that is answered.
 */
static struct awaited *finish(struct session *session, struct postgres *postgres,
                              struct awaited *awaited)
{
    struct awaited *next = awaited_at(postgres, awaited->node.next);
    if (awaited->has_call && awaited->type == 'E' && next && next->type == 'S') {
        next->has_call = true;
        next->status = awaited->status;
        next->trouble = awaited->trouble;
    } else if (awaited->has_call) {
        session_end_reply(session, awaited->status, awaited->trouble);
    }
    forget(postgres, awaited);
    /* Outside a COPY the server ignores the end of one. */
    while (next && next->type == 'c')
        next = forget(postgres, next);
    return next;
}

/* A later message may have defined the name anew. */
static void undo_definition(struct postgres *postgres, struct awaited *failed)
{
    if (!failed->name.length ||
        prepared_find(&postgres->prepared, &failed->name).statement != failed->defined)
        return;
    head_release(prepared_swap(&postgres->prepared, &failed->name, failed->former).statement);
    failed->former.statement = NULL;
}

/* The oldest has failed, and the server discards all from there to the next Sync. */
static void skip_to_sync(struct session *session, struct postgres *postgres)
{
    struct awaited *skipped = oldest(postgres), *sync = skipped;
    while (sync && sync->type != 'S')
        sync = awaited_at(postgres, sync->node.next);
    postgres->is_skipping = !sync;
    /* What was sent behind that Sync has been taken for the statement that never came to be. */
    if (sync && awaited_at(postgres, sync->node.next) && skipped->type == 'P' &&
        skipped->name.length > 1 && skipped->former.statement)
        session_lose_track(session, "a pipeline prepared two statements under one name");
    for (struct list *node = (sync ? &sync->node : &postgres->awaited)->previous;
         (skipped = awaited_at(postgres, node)); node = node->previous) {
        undo_definition(postgres, skipped);
        skipped->status = GREATER(skipped->status, 400);
    }
    for (skipped = oldest(postgres); skipped && skipped != sync;)
        skipped = finish(session, postgres, skipped);
}

/* From the client. */

static size_t take(struct session *session, struct postgres *postgres, struct wire_message message,
                   bool is_dropped)
{
    if (!is_dropped)
        session_to_server(session, message.bytes);
    postgres->from_client =
        (struct remainder){message.size - message.bytes.length, message.type, is_dropped};
    return message.bytes.length;
}

static size_t lose_track(struct session *session, const char *reason)
{
    session_lose_track(session, reason);
    return 0;
}

static size_t read_opening(struct session *session, struct postgres *postgres, struct slice bytes)
{
    size_t size;
    enum postgres_opening opening = postgres_opening_read(bytes, &size);
    switch (opening) {
    case OPENING_PARTIAL:
        return 0;
    case OPENING_TLS:
    case OPENING_GSS:
        postgres->has_tls = opening == OPENING_TLS && session_wiring(session)->offers_tls;
        postgres->was_refused_tls = opening == OPENING_TLS && !postgres->has_tls;
        if (!postgres->has_tls)
            session_to_client(session, SLICE("N"));
        return size;
    case OPENING_CANCEL:
        postgres->phase = CANCELLING;
        session_to_server(session, bytes);
        return bytes.length;
    case OPENING_STARTUP:
        session_ask_login(session);
        return 0;
    default:
        return lose_track(session, "it did not begin as version 3 of PostgreSQL's protocol does");
    }
}

static size_t decide_login(struct session *session, struct postgres *postgres, struct slice bytes,
                           const struct statement_error *error)
{
    size_t size;
    postgres_opening_read(bytes, &size);
    postgres->phase = error ? CLOSING : LOGGING_IN;
    if (error) {
        postgres_write_error(&postgres->fatal_error, error);
        session_hang_up(session);
    } else {
        session_to_server(session, slice_first(bytes, size));
        await(postgres, STARTUP);
    }
    return size;
}

/* A write inside a block is undone if its reply is lost. What lands is the block's COMMIT. */
static void ask(struct session *session, struct postgres *postgres, struct statement statement)
{
    postgres->asked_to_commit = sql_commits(statement.shape);
    postgres->asked_write = 0;
    if (postgres->asked_to_commit && postgres->block_writes) {
        statement.traits = TRAIT_WRITE;
        statement.digest = postgres->block_writes;
    } else if (postgres->is_in_block && statement.traits & TRAIT_WRITE) {
        statement.traits = TRAIT_IDEMPOTENT;
        postgres->asked_write = statement.digest;
    }
    bool begins = slice_is(statement.verb, "BEGIN") || slice_is(statement.verb, "START");
    postgres->is_in_block |= begins;
    postgres->asked_to_begin = begins && !(statement.traits & TRAIT_HOUSEKEEPING);
    statement.is_doomed = postgres->is_aborted && !oldest(postgres) &&
                          !slice_has_token(SLICE("ROLLBACK,ABORT"), statement.verb);
    session_ask(session, &statement);
}

static struct statement read_sql(struct postgres *postgres, struct slice body)
{
    return sql_read(slice_split(&body, '\0'), postgres->backslashes_escape, &postgres->scratch);
}

/* A portal that SQL declared, or one of a statement that SQL prepared, has no text here. */
static void ask_of_portal(struct session *session, struct postgres *postgres, struct slice body)
{
    struct prepared_name name = prepared_name(PREPARED_PORTAL, slice_split(&body, '\0'));
    struct prepared portal = prepared_find(&postgres->prepared, &name);
    const struct head *head = portal.statement;
    if (head)
        ask(session, postgres,
            (struct statement){.verb = head->method,
                               .shape = head->target,
                               .text = statement_text(head),
                               .digest = random_derive(statement_digest(head), portal.values),
                               .traits = head->traits});
    else if (postgres->prepared.has_forgotten)
        session_lose_track(session, "it had too many prepared statements to remember");
    else
        ask(session, postgres,
            (struct statement){.verb = SLICE("EXECUTE"), .shape = SLICE("EXECUTE")});
}

static void define(struct postgres *postgres, char type, struct prepared_name name,
                   struct prepared prepared)
{
    struct awaited *awaited = await(postgres, type);
    awaited->name = name;
    awaited->defined = prepared.statement;
    awaited->former = prepared_swap(&postgres->prepared, &name, prepared);
}

static void note_parse(struct postgres *postgres, struct slice body)
{
    struct prepared_name name = prepared_name(PREPARED_STATEMENT, slice_split(&body, '\0'));
    struct statement statement = read_sql(postgres, body);
    define(postgres, 'P', name,
           (struct prepared){statement_head_new(&statement, PROTOCOL_POSTGRES, NULL), 0});
}

static void note_bind(struct postgres *postgres, struct wire_message message)
{
    struct slice body = slice_first(message.body, PEEK_LIMIT - POSTGRES_HEADER_SIZE);
    struct prepared_name portal = prepared_name(PREPARED_PORTAL, slice_split(&body, '\0'));
    struct prepared_name source = prepared_name(PREPARED_STATEMENT, slice_split(&body, '\0'));
    define(postgres, 'B', portal,
           (struct prepared){head_retain(prepared_find(&postgres->prepared, &source).statement),
                             random_digest(body)});
}

static void note_close(struct postgres *postgres, struct slice body)
{
    struct slice name = slice_split(&body, '\0');
    bool is_portal = name.length && name.data[0] == PREPARED_PORTAL;
    define(postgres, 'C',
           prepared_name(is_portal ? PREPARED_PORTAL : PREPARED_STATEMENT,
                         slice_skip(name, name.length > 0)),
           (struct prepared){0});
}

/* Notes what the server will answer to a message that is no call. */
static void note(struct postgres *postgres, struct wire_message message)
{
    if (message.type == 'P') {
        note_parse(postgres, message.body);
    } else if (message.type == 'B') {
        note_bind(postgres, message);
    } else if (message.type == 'C') {
        note_close(postgres, message.body);
    } else if (is_one_of(message.type, "DF") || (message.type == 'S' && !postgres->is_copying)) {
        await(postgres, message.type);
    } else if (is_one_of(message.type, "cf")) {
        if (!postgres->is_copying && oldest(postgres))
            await(postgres, 'c');
        postgres->is_copying = false;
    } else if (message.type == 'p') {
        postgres->binds_channel |= slice_starts_with(message.body, SLICE("SCRAM-SHA-256-PLUS\0"));
    }
}

static size_t read_message(struct session *session, struct postgres *postgres, struct slice bytes)
{
    struct wire_message message = message_at(bytes);
    bool has_sql = is_one_of(message.type, "QP");
    if (!is_one_of(message.type, "QPBEDCSHFXdcfp"))
        return lose_track(session, "the client sent a message that is not PostgreSQL's");
    if (has_sql && message.size > SQL_LIMIT)
        return lose_track(session, "a statement was over 16 MiB long");
    if (postgres->awaited_count >= AWAITED_LIMIT)
        return lose_track(session, "over 500,000 messages were waiting for their replies");
    if (message.type != 'd' &&
        message.bytes.length < (has_sql ? message.size : LESSER(message.size, PEEK_LIMIT)))
        return 0;

    postgres->is_skipping &= message.type != 'S';
    if (postgres->is_skipping)
        return take(session, postgres, message, false);
    if (message.type == 'Q') {
        ask(session, postgres, read_sql(postgres, message.body));
    } else if (message.type == 'E') {
        ask_of_portal(session, postgres, message.body);
    } else {
        note(postgres, message);
    }
    if (postgres->scratch.text.capacity > PEEK_LIMIT)
        sql_scratch_deinit(&postgres->scratch);
    return is_one_of(message.type, "QE") ? 0 : take(session, postgres, message, false);
}

static size_t read_client(struct session *session, void *state, struct slice bytes)
{
    struct postgres *postgres = state;
    struct remainder *remainder = &postgres->from_client;
    if (postgres->phase == OPENING)
        return read_opening(session, postgres, bytes);
    if (postgres->phase == CANCELLING)
        session_to_server(session, bytes);
    if (postgres->phase == CANCELLING || postgres->phase == CLOSING)
        return bytes.length;
    if (!remainder->length)
        return bytes.length < POSTGRES_HEADER_SIZE ? 0 : read_message(session, postgres, bytes);
    bytes = slice_first(bytes, remainder->length);
    remainder->length -= bytes.length;
    if (!remainder->is_dropped)
        session_to_server(session, bytes);
    return bytes.length;
}

static struct awaited *send_own(struct session *session, struct postgres *postgres, char type,
                                struct slice body)
{
    struct buffer message = {0};
    postgres_write(&message, type, body);
    session_to_server(session, buffer_slice(&message));
    buffer_deinit(&message);
    struct awaited *awaited = await(postgres, type);
    awaited->is_hidden = type != 'Q';
    return awaited;
}

/* A real COMMIT that fails leaves no transaction, so that one is rolled back. The names are
 * Squall's own, since the client may still want its unnamed statement. */
static void substitute(struct session *session, struct postgres *postgres, char type,
                       const struct statement_error *error)
{
    /* A syntax error in the same query would keep the block from opening. */
    if (type == 'Q' && postgres->asked_to_begin)
        send_own(session, postgres, 'Q', SLICE("BEGIN\0"))->is_hidden = true;
    if (type == 'E' && postgres->asked_to_commit) {
        send_own(session, postgres, 'P', SLICE(OWN_NAME "\0ROLLBACK\0\0\0"));
        send_own(session, postgres, 'B', SLICE(OWN_NAME "\0" OWN_NAME "\0\0\0\0\0\0\0"));
        send_own(session, postgres, 'E', SLICE(OWN_NAME "\0\0\0\0\0"));
        send_own(session, postgres, 'C', SLICE("S" OWN_NAME "\0"));
    }
    struct awaited *failing =
        type == 'E' ? send_own(session, postgres, 'P', SLICE(OWN_NAME "\0" FAILING_SQL "\0\0\0"))
        : postgres->asked_to_commit ? send_own(session, postgres, 'Q', SLICE("ROLLBACK\0"))
                                    : send_own(session, postgres, 'Q', SLICE(FAILING_SQL "\0"));
    struct buffer message = {0};
    postgres_write_error(&message, error);
    failing->error = blob_new(buffer_slice(&message));
    buffer_deinit(&message);
}

static size_t decide(struct session *session, void *state, struct slice bytes,
                     const struct statement_error *error)
{
    struct postgres *postgres = state;
    if (postgres->phase == OPENING)
        return decide_login(session, postgres, bytes, error);
    struct wire_message message = message_at(bytes);
    if (error && error->is_fatal) {
        /* Flush and Terminate: the server answers what came before, rolls back and leaves. */
        session_to_server(session, SLICE("H\0\0\0\4X\0\0\0\4"));
        postgres_write_error(&postgres->fatal_error, error);
        postgres->phase = CLOSING;
    } else if (error) {
        substitute(session, postgres, message.type, error);
    } else {
        struct awaited *awaited = await(postgres, message.type);
        awaited->has_call = true;
        awaited->commits = postgres->asked_to_commit;
        awaited->write = postgres->asked_write;
    }
    /* An earlier message failed while a fault held this one. */
    if (postgres->is_skipping)
        skip_to_sync(session, postgres);
    return take(session, postgres, message, error != NULL);
}

/* From the server. */

static void pass(struct session *session, const struct postgres *postgres, struct slice bytes)
{
    const struct awaited *awaited = oldest(postgres);
    (awaited && awaited->has_call ? session_reply : session_to_client)(session, bytes);
}

/* A client without TLS refuses a server that offers to bind the login to a TLS channel. */
static void pass_authentication(struct session *session, const struct postgres *postgres,
                                struct wire_message message)
{
    const struct slice sasl = SLICE("\0\0\0\12");
    if (postgres->has_tls || message.bytes.length < message.size ||
        !slice_equals(slice_first(message.body, sasl.length), sasl)) {
        pass(session, postgres, message.bytes);
        return;
    }
    struct buffer body = {0}, offer = {0};
    buffer_append(&body, sasl);
    for (struct slice rest = slice_skip(message.body, sasl.length); rest.length;) {
        struct slice mechanism = slice_split(&rest, '\0');
        if (!slice_matches_glob(mechanism, SLICE("*-PLUS")))
            buffer_append(&body, (struct slice){mechanism.data, mechanism.length + !!rest.data});
    }
    postgres_write(&offer, 'R', buffer_slice(&body));
    pass(session, postgres, buffer_slice(&offer));
    buffer_deinit(&body);
    buffer_deinit(&offer);
}

/* Returns false if the client is not to get the server's own. */
static bool read_error(struct session *session, struct postgres *postgres, struct slice body)
{
    struct awaited *awaited = oldest(postgres);
    struct slice code = postgres_error_field(body, 'C');
    postgres->is_copying = false;
    if (!awaited)
        return true;
    awaited->trouble = postgres_server_trouble(code);
    awaited->status = awaited->trouble ? 500 : 400;
    if (awaited->type == STARTUP && postgres->binds_channel && slice_is(code, "28000") &&
        slice_matches_glob(postgres_error_field(body, 'M'), SLICE("*SCRAM*"))) {
        session_advise(session, CHANNEL_BINDING_ADVICE);
        postgres_write_error(&postgres->fatal_error,
                             &(struct statement_error){code, SLICE(CHANNEL_BINDING_ADVICE), true});
        return false;
    }
    /* Squall's own BEGIN fails in an aborted block, and the injected error comes next. */
    if (awaited->type == 'Q' && awaited->is_hidden && slice_is(code, "25P02"))
        return false;
    return !awaited->error || !slice_is(code, "42601");
}

/* Whether a message of that type is the last of the answer to `awaited`, other than an error. */
static bool completes(const struct awaited *awaited, char type)
{
    switch (awaited->type) {
    case 'P':
        return type == '1';
    case 'B':
        return type == '2';
    case 'C':
        return type == '3';
    case 'D':
        return type == 'T' || type == 'n';
    case 'E':
        return type == 'C' || type == 'I' || type == 's';
    default:
        return type == 'Z';
    }
}

static bool is_extended(const struct awaited *awaited)
{
    return is_one_of(awaited->type, "PBCDE");
}

/* Until the client's COPY ends, the server ignores each Sync, even one that was sent before. */
static void begin_copy(struct session *session, struct postgres *postgres, char type)
{
    struct awaited *copy = oldest(postgres), *next = awaited_at(postgres, copy->node.next);
    while (next && next->type == 'S')
        next = forget(postgres, next);
    postgres->is_copying = !next || next->type != 'c';
    if (!postgres->is_copying)
        forget(postgres, next);
    /* Replication's COPY, which goes both ways, may never end. */
    if (copy->has_call && (!session_prompt(session) || type == 'W')) {
        session_end_reply(session, 200, NULL);
        copy->has_call = false;
    }
}

static void read_parameter(struct postgres *postgres, struct slice body)
{
    if (slice_is(slice_split(&body, '\0'), "standard_conforming_strings"))
        postgres->backslashes_escape = slice_is(slice_split(&body, '\0'), "off");
}

/* A tag is such as "UPDATE 1". */
static void read_completion(struct postgres *postgres, struct awaited *awaited, struct slice tag)
{
    tag = slice_split(&tag, '\0');
    struct slice counts = tag, verb = slice_split(&counts, ' ');
    bool is_idle = slice_matches_glob(tag, SLICE("* 0")) &&
                   slice_has_token(SLICE("INSERT,UPDATE,DELETE,MERGE"), verb);
    if (slice_is(tag, "COMMIT"))
        is_idle = !postgres->may_have_written;
    else if (!is_idle && !slice_has_token(
                             SLICE("BEGIN,START,SELECT,SHOW,SET,SAVEPOINT,RELEASE,ROLLBACK"), verb))
        postgres->may_have_written = true;
    awaited->status = awaited->commits && slice_is(tag, "ROLLBACK") ? 400 : is_idle ? 204 : 200;
    if (slice_is(tag, "COMMIT") || slice_is(tag, "ROLLBACK"))
        postgres->block_writes = 0;
    else if (awaited->write && !is_idle)
        postgres->block_writes = random_derive(postgres->block_writes, awaited->write) | 1;
}

/* Behind it there may be a BEGIN that the server has yet to see. */
static void read_ready(struct postgres *postgres, struct slice state)
{
    if (!slice_is(state, "T"))
        postgres->block_writes = 0;
    postgres->may_have_written &= !slice_is(state, "I");
    postgres->is_aborted = slice_is(state, "E");
    if (postgres->awaited_count == 1)
        postgres->is_in_block = !slice_is(state, "I");
}

/* Acts on a message that has been passed on whole. */
static void advance(struct session *session, struct postgres *postgres, char type)
{
    struct awaited *awaited = oldest(postgres);
    if (!awaited)
        return;
    if (type == 'E' && is_extended(awaited)) {
        skip_to_sync(session, postgres);
    } else if (type == 'G' || type == 'W') {
        begin_copy(session, postgres, type);
    } else if (completes(awaited, type)) {
        postgres->phase = postgres->phase == LOGGING_IN ? READY : postgres->phase;
        finish(session, postgres, awaited);
    }
}

static bool is_in_turn(const struct awaited *awaited, char type)
{
    if (is_one_of(type, "ENAS"))
        return true;
    return awaited && (completes(awaited, type) || !is_one_of(type, "Z123"));
}

/* Returns false if the client is not to get it as it is. */
static bool look_into(struct session *session, struct postgres *postgres,
                      struct wire_message message)
{
    struct awaited *awaited = oldest(postgres);
    bool is_replaced = false;
    if (message.type == 'C')
        read_completion(postgres, awaited, message.body);
    if (message.type == 'Z')
        read_ready(postgres, message.body);
    if (message.type == 'S') {
        read_parameter(postgres, message.body);
    } else if (message.type == 'R') {
        pass_authentication(session, postgres, message);
        return false;
    } else if (message.type == 'E') {
        is_replaced = !read_error(session, postgres, message.body);
    } else if (awaited) {
        is_replaced = (awaited->error && message.type == 'C') ||
                      (awaited->is_hidden && completes(awaited, message.type));
    }
    if (is_replaced && awaited->error)
        pass(session, postgres, blob_slice(awaited->error));
    return !is_replaced;
}

static size_t read_server(struct session *session, void *state, struct slice bytes)
{
    struct postgres *postgres = state;
    struct remainder *remainder = &postgres->from_server;
    if (!remainder->length) {
        if (bytes.length < POSTGRES_HEADER_SIZE)
            return 0;
        struct wire_message message = message_at(bytes);
        if (!message.size || !is_in_turn(oldest(postgres), message.type))
            return lose_track(session, "the server sent a message that nothing had asked for");
        if (is_one_of(message.type, "ERSCZ") &&
            message.bytes.length < LESSER(message.size, PEEK_LIMIT))
            return 0;
        bool is_passed = look_into(session, postgres, message);
        *remainder = (struct remainder){message.size, message.type, !is_passed};
    }
    bytes = slice_first(bytes, remainder->length);
    remainder->length -= bytes.length;
    if (!remainder->is_dropped)
        pass(session, postgres, bytes);
    if (!remainder->length)
        advance(session, postgres, remainder->type);
    return bytes.length;
}

static bool awaits_server(const void *state)
{
    return oldest(state) != NULL;
}

/* After a FATAL error the server closes with no ReadyForQuery, and that is the whole reply. */
static void on_server_end(struct session *session, void *state)
{
    struct postgres *postgres = state;
    const struct awaited *awaited = oldest(postgres);
    if (awaited && awaited->has_call && awaited->status >= 400)
        session_end_reply(session, awaited->status, awaited->trouble);
    session_to_client(session, buffer_slice(&postgres->fatal_error));
}

static void deinit(struct session *session, void *state)
{
    struct postgres *postgres = state;
    if (postgres->phase == OPENING && postgres->was_refused_tls)
        session_advise(session, "a client left when it was refused TLS; give the dependency "
                                "tls = true (serve --tls), or the client sslmode=prefer");
    for (struct awaited *awaited = oldest(postgres); awaited;)
        awaited = forget(postgres, awaited);
    prepared_table_deinit(&postgres->prepared);
    sql_scratch_deinit(&postgres->scratch);
    buffer_deinit(&postgres->fatal_error);
}

const struct framer postgres_framer = {
    .protocol = PROTOCOL_POSTGRES,
    .state_size = sizeof(struct postgres),
    .read_client = read_client,
    .decide = decide,
    .read_server = read_server,
    .awaits_server = awaits_server,
    .on_server_end = on_server_end,
    .deinit = deinit,
};
