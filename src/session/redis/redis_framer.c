#include "session/redis/redis_framer.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/math/random.h"
#include "core/message/redis_command.h"
#include "session/redis/resp.h"
#include "session/redis/subscriptions.h"

/* A command is put to the faults once it is whole, or this much of it has come. */
#define START_LIMIT (4 * KIB)
#define NAME_LIMIT 32
#define TEXT_SIZE (2 * (NAME_LIMIT + 1) + RESP_WORD_LIMIT)

/* Refused commands are no calls of the session's, so its own limit does not count them. */
#define AWAITED_LIMIT 200000

/* An unknown command dooms an open transaction, as any refusal does. A refused EXEC discards it and
 * forgets the watched keys, and unlike DISCARD it needs no permission. */
#define SUBSTITUTE "*1\r\n$14\r\nsquall-refused\r\n"
#define EXEC_SUBSTITUTE "*2\r\n$4\r\nEXEC\r\n$14\r\nsquall-refused\r\n"

/* A command that the server has yet to answer. */
struct awaited {
    struct blob *error; /* Takes the place of the reply to a substitute; or NULL. */
    int64_t names_left; /* Of a change of subscriptions; 0 if it leaves them all. */
    enum redis_role role;
    struct subscription_change change;
};

enum value_use { VALUE_NONE, VALUE_REPLY, VALUE_UNASKED, VALUE_REPLACED };

struct redis_state {
    /* The client's side, as of the latest command. */
    struct awaited asked;
    struct statement statement;  /* Its traits and digest alone. */
    size_t known_length;         /* Of the same command, so far as it has been scanned. */
    struct resp_scanner command; /* Between values, unless that is not all of it. */
    bool is_dropping;
    bool has_sent_monitor;
    bool is_queueing;
    struct statement queued; /* What EXEC would run: the same two fields. */

    struct awaited *awaited; /* From `first` up to `end`. */
    size_t first, end, capacity;

    /* The server's side, as of the value under way. */
    struct resp_scanner value;
    enum value_use use;
    char type;
    bool is_confirmation;
    struct subscription_change confirmed;
    const struct redis_error *real_error; /* May be NULL. */
    struct subscriptions subscriptions;
    bool is_resp3;
    bool is_monitoring;
};

static bool is_within_command(const struct redis_state *state)
{
    return state->command.values_due || state->command.step != RESP_AT_TYPE;
}

static void append_in_capitals(char *out, size_t *length, struct slice word)
{
    for (size_t i = 0; i < word.length; i++)
        out[(*length)++] = (char)toupper((unsigned char)word.data[i]);
}

static bool is_name(struct slice word)
{
    if (!word.data || !word.length || word.length > NAME_LIMIT)
        return false;
    for (size_t i = 0; i < word.length; i++) {
        unsigned char byte = (unsigned char)word.data[i];
        if (!isalpha(byte) && byte != '.' && byte != '_' && byte != '-')
            return false;
    }
    return true;
}

/* Why replies could not be counted after the command, or NULL. */
static const char *obstacle_in(const struct redis_state *state, const struct resp_words *words,
                               struct slice shape, enum redis_role role)
{
    if (role == REDIS_REPLICATION)
        return "it is a replica's";
    if (slice_is(shape, "CLIENT REPLY") && !slice_matches(words->first[2], SLICE("on")))
        return "CLIENT REPLY turned replies off";
    if (slice_is(shape, "SCRIPT DEBUG") && !slice_matches(words->first[2], SLICE("no")))
        return "it debugs a script";
    if (state->is_queueing &&
        (role == REDIS_SUBSCRIPTION || role == REDIS_HELLO || role == REDIS_MONITOR))
        return "it subscribed or changed its protocol inside MULTI";
    if (role == REDIS_MONITOR && state->has_sent_monitor)
        return "it sent MONITOR twice, which gets no reply";
    return NULL;
}

static unsigned traits_of(const struct redis_command *command)
{
    unsigned flags = command->flags;
    return flags & REDIS_ACCUMULATES                 ? TRAIT_WRITE
           : flags & REDIS_MUST_LAND                 ? TRAIT_IDEMPOTENT
           : flags & REDIS_BLOCKS                    ? TRAIT_STREAMING
           : flags & (REDIS_CONTROLS | REDIS_PROBES) ? TRAIT_HOUSEKEEPING
                                                     : 0;
}

/* Fills in the verb, the shape and the text, which borrow from `text`. The first two are shown, so
 * they hold only known words: any other could be a password on the wrong line. */
static const struct redis_command *name_command(const struct resp_words *words,
                                                char text[TEXT_SIZE], struct statement *statement)
{
    size_t length = 0;
    append_in_capitals(text, &length, is_name(words->first[0]) ? words->first[0] : NO_SLICE);
    struct slice name = {text, length};
    const struct redis_command *command = redis_command_find(name);
    if (!*command->name && !redis_command_is_of_module(name)) {
        *statement =
            (struct statement){.verb = SLICE("UNKNOWN"), .shape = SLICE("UNKNOWN"), .text = name};
        return command;
    }
    bool has_subcommand = command->flags & REDIS_HAS_SUBCOMMANDS && is_name(words->first[1]) &&
                          redis_is_subcommand(words->first[1]);
    if (has_subcommand) {
        text[length++] = ' ';
        append_in_capitals(text, &length, words->first[1]);
    }
    *statement = (struct statement){.verb = name, .shape = {text, length}};
    struct slice key = words->first[1 + has_subcommand];
    if (key.length && !(command->flags & REDIS_LOGS_IN)) {
        text[length] = ' ';
        memcpy(&text[length + 1], key.data, key.length);
        statement->text = (struct slice){text, length + 1 + key.length};
    }
    return command;
}

static void ask(struct session *session, struct redis_state *state, const struct resp_words *words,
                struct slice start)
{
    char text[TEXT_SIZE];
    struct statement statement;
    const struct redis_command *command = name_command(words, text, &statement);
    const char *obstacle = command->flags & REDIS_CONTROLS
                               ? obstacle_in(state, words, statement.shape, command->role)
                               : NULL;
    if (obstacle) {
        session_lose_track(session, obstacle);
        return;
    }
    state->asked = (struct awaited){.role = command->role, .names_left = words->count - 1};
    if (command->role == REDIS_SUBSCRIPTION)
        subscription_change_read(statement.verb, &state->asked.change);
    state->statement.traits = traits_of(command);
    state->statement.digest = command->flags & REDIS_CONTROLS ? 0 : random_digest(start);
    const struct statement *work = command->role == REDIS_EXEC ? &state->queued : &state->statement;
    statement.digest = work->digest;
    statement.traits = work->traits;
    /* A command that is only queued can be sent again. It is EXEC that does the work. */
    if (state->is_queueing && command->role != REDIS_EXEC && work->traits == TRAIT_WRITE)
        statement.traits = TRAIT_IDEMPOTENT;
    session_ask(session, &statement);
}

static void follow_transaction(struct redis_state *state, bool was_refused)
{
    enum redis_role role = state->asked.role;
    if (role == REDIS_EXEC || (!was_refused && (role == REDIS_DISCARD || role == REDIS_RESET))) {
        state->is_queueing = false;
        state->queued = (struct statement){0};
    } else if (role == REDIS_MULTI) {
        state->is_queueing |= !was_refused;
    } else if (state->is_queueing) {
        unsigned traits = state->queued.traits | state->statement.traits;
        state->queued.traits = traits & TRAIT_WRITE ? TRAIT_WRITE : traits & TRAIT_IDEMPOTENT;
        state->queued.digest = random_derive(state->queued.digest, state->statement.digest);
    }
}

static size_t pass_rest_of_command(struct session *session, struct redis_state *state,
                                   struct slice bytes)
{
    struct slice rest = bytes;
    bool is_invalid = resp_scan(&state->command, &rest) == RESP_INVALID;
    size_t used = bytes.length - rest.length;
    if (!state->is_dropping)
        session_to_server(session, slice_first(bytes, used));
    /* The server has not seen its start, and would take the rest for commands. */
    if (is_invalid && state->is_dropping)
        session_hang_up(session);
    else if (is_invalid)
        session_lose_track(session, "the client sent something that is not RESP");
    return used;
}

static size_t read_client(struct session *session, void *opaque, struct slice bytes)
{
    struct redis_state *state = opaque;
    if (is_within_command(state))
        return pass_rest_of_command(session, state, bytes);
    if (state->end - state->first >= AWAITED_LIMIT) {
        session_lose_track(session, "over 200,000 commands were waiting for their replies");
        return 0;
    }

    struct resp_words words;
    struct resp_scanner scanner = {0};
    struct slice start = slice_first(bytes, START_LIMIT), rest = start;
    enum resp_status status = resp_read_command(bytes, &words);
    if (status == RESP_WHOLE && !words.inline_length) {
        status = resp_scan(&scanner, &rest);
        status = status == RESP_PARTIAL && start.length == START_LIMIT ? RESP_WHOLE : status;
    }
    if (status == RESP_INVALID)
        session_lose_track(session, "the client sent something that is not RESP");
    if (status != RESP_WHOLE)
        return 0;
    size_t length = words.inline_length ? words.inline_length : start.length - rest.length;
    if (!words.count) {
        session_to_server(session, slice_first(bytes, length));
        return length;
    }
    if (!words.first[0].data && words.inline_length) {
        session_lose_track(session, "the name of an inline command had escapes in it");
        return 0;
    }
    state->command = scanner;
    state->known_length = length;
    ask(session, state, &words, slice_first(start, length));
    return 0;
}

static struct blob *error_line(const struct statement_error *error, enum redis_role role)
{
    struct buffer line = {0};
    buffer_format(&line, "-%s%.*s %.*s\r\n",
                  role == REDIS_EXEC ? "EXECABORT Transaction discarded because of: " : "",
                  SLICE_ARGS(error->code), SLICE_ARGS(error->message));
    struct blob *blob = blob_new(buffer_slice(&line));
    buffer_deinit(&line);
    return blob;
}

static void await(struct redis_state *state, struct awaited awaited)
{
    if (state->first && state->first >= state->end / 2) {
        state->end -= state->first;
        memmove(state->awaited, &state->awaited[state->first], state->end * sizeof(awaited));
        state->first = 0;
    }
    RESERVE(state->awaited, state->end, state->capacity);
    state->awaited[state->end++] = awaited;
}

static size_t decide(struct session *session, void *opaque, struct slice bytes,
                     const struct statement_error *error)
{
    struct redis_state *state = opaque;
    enum redis_role role = state->asked.role;
    INVARIANT(bytes.length >= state->known_length);
    follow_transaction(state, error != NULL);
    state->is_dropping = error != NULL;
    if (error) {
        session_to_server(session, role == REDIS_EXEC ? SLICE(EXEC_SUBSTITUTE) : SLICE(SUBSTITUTE));
        await(state, (struct awaited){.error = error_line(error, role), .role = role});
        return state->known_length;
    }
    session_to_server(session, slice_first(bytes, state->known_length));
    await(state, state->asked);
    if (role == REDIS_MONITOR || role == REDIS_RESET)
        state->has_sent_monitor = role == REDIS_MONITOR;
    return state->known_length;
}

static struct awaited *oldest(const struct redis_state *state)
{
    return state->first < state->end ? &state->awaited[state->first] : NULL;
}

static bool awaits_server(const void *opaque)
{
    const struct redis_state *state = opaque;
    return oldest(state) || state->use != VALUE_NONE;
}

/* Returns false if more of it must come first. */
static bool read_error_code(struct slice bytes, struct slice *code)
{
    struct slice start = slice_first(slice_skip(bytes, 1), REDIS_CODE_LIMIT);
    *code = slice_first(start, 0);
    while (code->length < start.length && isupper((unsigned char)start.data[code->length]))
        code->length++;
    return code->length < start.length || start.length == REDIS_CODE_LIMIT;
}

static enum value_use use_of_error(struct session *session, struct redis_state *state,
                                   struct slice code)
{
    const struct awaited *awaited = oldest(state);
    state->real_error = redis_error_find(code);
    if (slice_is(code, "MOVED") || slice_is(code, "ASK"))
        session_advise(session, "a cluster redirected a client to another node, whose commands "
                                "this dependency does not see");
    /* A server that turns a connection away says so at once. */
    if (!awaited)
        return VALUE_UNASKED;
    if (!awaited->error)
        return VALUE_REPLY;
    /* Redis before 6.2 may leave the transaction open. Closing ends it, as the client is told. */
    if (awaited->role == REDIS_EXEC && !slice_is(code, "EXECABORT"))
        session_hang_up(session);
    return VALUE_REPLACED;
}

/* `kind` is its first word, if that could matter. VALUE_NONE means that nothing explains it. */
static enum value_use use_of_value(struct redis_state *state, struct slice bytes, struct slice kind)
{
    const struct awaited *awaited = oldest(state);
    state->is_confirmation = kind.data && subscription_change_read(kind, &state->confirmed);
    if (state->is_confirmation) {
        /* A cluster also ends a subscription by itself, when a slot moves. */
        bool is_asked = awaited && !awaited->error && awaited->role == REDIS_SUBSCRIPTION &&
                        awaited->change.topic == state->confirmed.topic &&
                        awaited->change.is_leaving == state->confirmed.is_leaving;
        return is_asked ? VALUE_REPLY : VALUE_UNASKED;
    }
    /* Each line of MONITOR starts with the time. */
    if (state->type == '>' || subscription_is_message(kind) ||
        (state->is_monitoring && state->type == '+' && isdigit((unsigned char)bytes.data[1])))
        return VALUE_UNASKED;
    return awaited && !awaited->error ? VALUE_REPLY : VALUE_NONE;
}

/* In RESP2 a message is an array like any other, but a subscriber can ask for no such array. */
static bool may_be_push(const struct redis_state *state)
{
    const struct awaited *awaited = oldest(state);
    return state->type == '>' || (state->type == '*' && !state->is_resp3 &&
                                  (subscriptions_are_any(&state->subscriptions) ||
                                   (awaited && awaited->role == REDIS_SUBSCRIPTION)));
}

/* Returns false if it needs more bytes, or has lost track. */
static bool begin_value(struct session *session, struct redis_state *state, struct slice bytes)
{
    struct slice word = NO_SLICE;
    state->type = bytes.data[0];
    state->real_error = NULL;
    state->is_confirmation = false;
    if (state->type == '-') {
        if (!read_error_code(bytes, &word))
            return false;
        state->use = use_of_error(session, state, word);
        return true;
    }
    if (bytes.length < 2 || (may_be_push(state) && resp_read_kind(bytes, &word) == RESP_PARTIAL))
        return false;
    state->use = use_of_value(state, bytes, word);
    if (state->use == VALUE_NONE)
        session_lose_track(session, "the server sent a reply that fits no command");
    return state->use != VALUE_NONE;
}

static void follow_mode(struct redis_state *state, enum redis_role role)
{
    if (role == REDIS_HELLO) {
        state->is_resp3 = state->type == '%';
    } else if (role == REDIS_MONITOR) {
        state->is_monitoring = true;
    } else if (role == REDIS_RESET) {
        state->subscriptions = (struct subscriptions){0};
        state->is_resp3 = state->is_monitoring = false;
    }
}

static bool has_more_confirmations(const struct redis_state *state, struct awaited *awaited)
{
    return awaited->names_left ? --awaited->names_left > 0
                               : state->subscriptions.counts[awaited->change.topic] > 0;
}

static void end_reply(struct session *session, struct redis_state *state)
{
    struct awaited *awaited = oldest(state);
    if (state->is_confirmation && has_more_confirmations(state, awaited))
        return;
    state->first++;
    bool is_error = state->type == '-' || state->type == '!';
    /* A watched key had changed, so the transaction did not run. */
    bool is_conflict =
        awaited->role == REDIS_EXEC &&
        (state->type == '_' || (state->value.is_negative && !state->value.is_nested));
    if (!is_error)
        follow_mode(state, awaited->role);
    if (state->real_error && state->real_error->is_servers)
        session_end_reply(session, 500, state->real_error->code);
    else
        session_end_reply(session, is_error || is_conflict ? 400 : 200, NULL);
}

static void end_value(struct session *session, struct redis_state *state)
{
    if (state->is_confirmation)
        subscriptions_confirm(&state->subscriptions, state->confirmed.topic, state->value.number);
    if (state->use == VALUE_REPLY) {
        end_reply(session, state);
    } else if (state->use == VALUE_REPLACED) {
        struct blob *error = state->awaited[state->first++].error;
        session_to_client(session, blob_slice(error));
        blob_release(error);
    }
    state->use = VALUE_NONE;
}

static size_t read_server(struct session *session, void *opaque, struct slice bytes)
{
    struct redis_state *state = opaque;
    if (state->use == VALUE_NONE && !begin_value(session, state, bytes))
        return 0;
    struct slice rest = bytes;
    enum resp_status status = resp_scan(&state->value, &rest);
    if (status == RESP_INVALID) {
        session_lose_track(session, "the server sent something that is not RESP");
        return 0;
    }
    bytes.length -= rest.length;
    if (state->use == VALUE_REPLY)
        session_reply(session, bytes);
    else if (state->use == VALUE_UNASKED)
        session_to_client(session, bytes);
    if (status == RESP_WHOLE)
        end_value(session, state);
    return bytes.length;
}

static void deinit(struct session *session, void *opaque)
{
    (void)session;
    struct redis_state *state = opaque;
    for (size_t i = state->first; i < state->end; i++)
        blob_release(state->awaited[i].error);
    free(state->awaited);
}

const struct framer redis_framer = {
    .protocol = PROTOCOL_REDIS,
    .state_size = sizeof(struct redis_state),
    .read_client = read_client,
    .decide = decide,
    .read_server = read_server,
    .awaits_server = awaits_server,
    .deinit = deinit,
};
