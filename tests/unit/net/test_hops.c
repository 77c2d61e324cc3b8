/* A scenario cannot tell a hop in memory from one over a socket. Each scenario of data/hops.lua
 * runs both ways on one seed, against a server that notes what it receives. */
#include "base/text/suggest.h"
#include "core/message/response.h"
#include "core/relay.h"
#include "net/live.h"
#include "script/script.h"
#include "support/notation.h"

#define SCENARIOS "data/hops.lua"

struct served {
    struct relay relay;
    size_t bytes;
};

static struct driver *driver;
static __typeof__(driver->dial) dial;
static size_t hops_in_memory;
static json_t *received; /* How often the server got each request. */

static void note_request(const struct head *request, size_t bytes)
{
    struct buffer line = {0};
    buffer_format(&line, "%.*s %.*s, http2 %d, length %d, %zu bytes", SLICE_ARGS(request->method),
                  SLICE_ARGS(request->target), request->is_http2, (int)request->length, bytes);
    for (size_t i = 0; i < request->field_count; i++)
        if (!slice_is(request->fields[i].name, "grpc-timeout"))
            buffer_format(&line, ", %.*s: %.*s", SLICE_ARGS(request->fields[i].name),
                          SLICE_ARGS(request->fields[i].value));
    json_int_t count = json_integer_value(json_object_getn(received, line.data, line.length));
    json_object_setn_new(received, line.data, line.length, json_integer(count + 1));
    buffer_deinit(&line);
}

static struct head *head_new(int status, int64_t length, const char *name, const char *value)
{
    struct head_draft draft;
    draft_init_response(&draft, status);
    draft.head.length = length;
    draft_add(&draft, slice_of(name), slice_of(value));
    return head_build(&draft);
}

static void respond(struct channel **channel)
{
    const struct head *request = channel_request(*channel);
    struct slice target = request->target, body = SLICE("twenty bytes of body");
    const char *type = "text/plain";
    if (request->is_grpc) {
        type = "application/grpc";
        body = SLICE("\0\0\0\0\3one\0\0\0\0\3two");
    } else if (slice_is(target, "/web")) {
        type = "application/grpc-web";
        body = SLICE("\x80\0\0\0\x10grpc-status:14\r\n");
    }
    bool is_sized = slice_is(target, "/sized") || slice_is(target, "/web");
    if (slice_is(target, "/hints"))
        channel_send_head(*channel, head_new(103, LENGTH_NONE, "Link", "</a>"));
    channel_send_head(*channel, head_new(slice_is(target, "/empty") ? 204 : 200,
                                         is_sized ? (int64_t)body.length : LENGTH_UNKNOWN,
                                         "Content-Type", type));
    channel_send_data(*channel, blob_new(body));
    if (slice_is(target, "/broken"))
        channel_abort(channel, (struct failure){.kind = FAILURE_TRUNCATED, .reason = "broken"});
    else
        channel_send_end(*channel, head_new(0, LENGTH_NONE, "grpc-status", "0"));
}

static void on_served(struct task *task)
{
    struct served *served = CONTAINER_OF(task, struct served, relay.task);
    struct channel **channel = &served->relay.caller;
    while (*channel && channel_peek(*channel)) {
        struct message message = channel_take(*channel);
        if (message.kind == MESSAGE_DATA) {
            served->bytes += message.data->length;
        } else {
            note_request(channel_request(*channel), served->bytes);
            respond(channel);
        }
        message_release(message);
    }
    if (!relay_is_over(&served->relay))
        return;
    relay_deinit(&served->relay);
    free(served);
}

static void serve(struct stage *stage, struct channel *channel)
{
    (void)stage;
    relay_init(&NEW(struct served)->relay, &driver->runtime, channel, on_served);
    channel_invite_body(channel);
}

/* No socket connects at once. */
static struct upstream_conn *dial_and_count(struct driver *own, const struct address *address,
                                            const struct transport *transport,
                                            struct call_context *context, struct task *owner)
{
    struct upstream_conn *conn = dial(own, address, transport, context, owner);
    hops_in_memory += conn->state == CONN_IDLE;
    return conn;
}

static json_t *without(json_t *object, const char *const *keys)
{
    for (; *keys; keys++)
        json_object_del(object, *keys);
    return object;
}

/* All of a result that is neither a time nor a port, as one flat table. */
static json_t *findings_of(json_t *result)
{
    json_t *findings = json_copy(json_object_get(result, "records")), *item;
    size_t i;
    json_array_foreach (json_object_get(result, "faults"), i, item)
        json_object_set(findings, text("fault %zu", i), without(item, NAMES("start_ms", "end_ms")));
    json_array_foreach (json_object_get(result, "dependencies"), i, item) {
        without(json_object_get(item, "stats"),
                NAMES("p50", "p90", "p95", "p99", "p999", "max", "lagged"));
        json_object_set(findings, json_string_value(json_object_get(item, "name")),
                        without(item, NAMES("upstream", "endpoints")));
    }
    json_object_set_new(findings, "received", received);
    return findings;
}

static size_t index_of(struct script *script, const char *name)
{
    json_t *outline = script_outline(script), *scenario;
    size_t index;
    json_array_foreach (json_object_get(outline, "scenarios"), index, scenario)
        if (strcmp(json_string_value(json_object_get(scenario, "name")), name) == 0)
            break;
    json_decref(outline);
    return index;
}

static void fail_on_error(json_t *result)
{
    if (json_object_get(result, "error"))
        fail_msg("%s", json_dumps(json_object_get(result, "error"), 0));
    json_decref(result);
}

static json_t *run(const char *name, bool forces_sockets)
{
    struct error error = {0};
    struct buffer source = {0};
    assert_true(file_read(SCENARIOS, SOURCE_LIMIT, &source, &error));
    driver = live_driver_new(NULL, &error);
    assert_non_null(driver);
    driver->nonce = 1;
    dial = forces_sockets ? live_dial_socket : driver->dial;
    driver->dial = dial_and_count;
    hops_in_memory = 0;
    received = json_object();

    struct stage server = {.accept = serve};
    struct address anywhere = address_loopback(0);
    struct listener *listener =
        driver->listen(driver, &anywhere, &(struct transport){0}, &server, &error);
    struct script_options options = {
        .path = SCENARIOS,
        .source = buffer_slice(&source),
        .params = json_pack("{ss}", "address", address_text(&listener->address).text),
        .testbed.seed = 1,
        .allows_for_lag = true,
        .time_limit_ns = MINUTE,
    };
    struct script *script = script_new(driver, &options);
    fail_on_error(script_outline(script));
    script_run(script, index_of(script, name));
    json_t *result = script_result(script), *findings = findings_of(result);
    fail_on_error(result);

    script_free(script);
    listener->close(listener);
    runtime_drain(&driver->runtime);
    driver->free(driver);
    json_decref(options.params);
    buffer_deinit(&source);
    assert_int_equal(hops_in_memory == 0, forces_sockets);
    return findings;
}

static void print_json(const char *label, const json_t *json)
{
    fprintf(stderr, "  %s: ", label);
    json_dumpf(json, stderr, JSON_ENCODE_ANY);
    fputc('\n', stderr);
}

static void both_ways_agree(void **name)
{
    json_t *over_sockets = run(*name, true), *in_memory = run(*name, false), *expected;
    size_t differences = 0;
    const char *key;
    json_object_foreach (over_sockets, key, expected) {
        if (json_equal(expected, json_object_get(in_memory, key)))
            continue;
        differences++;
        fprintf(stderr, "%s differs\n", key);
        print_json("over sockets", expected);
        print_json("in memory", json_object_get(in_memory, key));
    }
    assert_int_equal(differences, 0);
    assert_int_equal(json_object_size(in_memory), json_object_size(over_sockets));
    assert_non_null(json_object_get(in_memory, "step 40"));
    json_decref(over_sockets);
    json_decref(in_memory);
}

TEST(time_passes_for_a_script_that_never_sleeps)
{
    assert_json(run("impatient_script", false), "recovered: true");
}

#define BOTH_WAYS(name)                                                                            \
    {                                                                                              \
        "both_ways_agree: " name, both_ways_agree, .initial_state = name                           \
    }

int main(void)
{
    live_prepare_process();
    const struct CMUnitTest tests[] = {
        BOTH_WAYS("plain"),        BOTH_WAYS("mock"),
        BOTH_WAYS("engine"),       BOTH_WAYS("engine_to_http2"),
        BOTH_WAYS("endpoints"),    BOTH_WAYS("tls"),
        BOTH_WAYS("grpc"),         BOTH_WAYS("grpc_mock"),
        BOTH_WAYS("layer"),        BOTH_WAYS("outside"),
        BOTH_WAYS("outside_grpc"), cmocka_unit_test(time_passes_for_a_script_that_never_sleeps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
