/* Phases, statistics and breaker states. */
#include <inttypes.h>
#include <stdlib.h>

#include "config/message_config.h"
#include "result/blind_spots.h"
#include "result/result.h"
#include "script/fiber.h"
#include "script/natives.h"
#include "script/sandbox.h"
#include "script/value.h"
#include "testbed/dependency_faults.h"
#include "testbed/hung_requests.h"

#define SAMPLES_TYPE "samples"
#define ROUTE_TYPE "route"

/* A wait for requests checks this often whether it can still succeed. A live one says what it is
 * waiting for after the first number of checks, and again after each of the second. */
#define WAIT_CHECK_NS (100 * MILLISECOND)
#define CHECKS_BEFORE_NOTICE 20
#define CHECKS_BETWEEN_NOTICES 100

static int native_open_phase(lua_State *lua)
{
    struct script *script = script_of(lua);
    struct error error = {0};
    sandbox_charge(lua, value_size(lua, 1, true));
    struct window *phase =
        testbed_open_phase(script->testbed, luaL_checkstring(lua, 1), script_now(script), &error);
    return value_push_handle(lua, phase, &error);
}

static int native_close_phase(lua_State *lua)
{
    struct window *phase = value_handle(lua, 1);
    phase->end = script_now(script_of(lua));
    return 0;
}

static int free_samples(lua_State *lua)
{
    statistics_deinit(lua_touserdata(lua, 1));
    return 0;
}

/* Pushes statistics that Lua will free. They are empty until the caller fills them in. */
static struct statistics *push_samples(lua_State *lua)
{
    struct statistics *samples = lua_newuserdatauv(lua, sizeof(*samples), 1);
    *samples = (struct statistics){0};
    if (luaL_newmetatable(lua, SAMPLES_TYPE)) {
        lua_pushcfunction(lua, free_samples);
        lua_setfield(lua, -2, "__gc");
    }
    lua_setmetatable(lua, -2);
    return samples;
}

/* Lua cannot see the histograms of the samples on top of its stack. A block of their size, which is
 * never touched, makes them count against the memory limit and brings their collection forward. */
static void account_for(lua_State *lua, const struct statistics *samples)
{
    lua_newuserdatauv(lua, tally_size(&samples->tally), 0);
    lua_setiuservalue(lua, -2, 1);
}

static int free_route(lua_State *lua)
{
    request_match_deinit(lua_touserdata(lua, 1));
    return 0;
}

static int native_route(lua_State *lua)
{
    struct script *script = script_of(lua);
    struct run_stats *run_stats = &script->testbed->run_stats;
    if (run_stats->skips_requests && run_stats->requests) {
        run_stats->wants_requests = true;
        script_end(script, ENDING_UNWATCHED);
        return fiber_wait(lua, &(struct wait){.deadline_ns = NEVER});
    }
    run_stats->skips_requests = false;
    sandbox_charge(lua, value_size(lua, 1, true));
    bool is_of_statements = lua_toboolean(lua, 2);
    struct request_match *route = lua_newuserdatauv(lua, sizeof(*route), 0);
    *route = (struct request_match){0};
    if (luaL_newmetatable(lua, ROUTE_TYPE)) {
        lua_pushcfunction(lua, free_route);
        lua_setfield(lua, -2, "__gc");
    }
    lua_setmetatable(lua, -2);
    struct error error = {0};
    json_t *text = value_to_json(lua, 1, false);
    *route = is_of_statements
                 ? read_statement_pattern(setting_root(text, &error), PROTOCOL_POSTGRES)
                 : read_route(setting_root(text, &error));
    json_decref(text);
    return error_blame(&error, "route") ? 1 : value_push_error(lua, &error);
}

static int native_route_has_request(lua_State *lua)
{
    const struct dependency *dependency = value_handle(lua, 2);
    lua_pushboolean(lua, request_log_has_route(&dependency->meter.request_log,
                                               luaL_checkudata(lua, 1, ROUTE_TYPE),
                                               lua_toboolean(lua, 3)));
    return 1;
}

/* Pushes the samples, and their figures or nil if those would be partial. */
static int push_statistics(lua_State *lua, struct dependency *dependency,
                           const struct meter_query *query)
{
    struct statistics *samples = push_samples(lua);
    const struct window *phase = query->window && query->window->name ? query->window : NULL;
    *samples = meter_read(&dependency->meter, query);
    account_for(lua, samples);
    value_push(lua, samples->is_partial ? NULL : result_statistics(dependency, samples, phase));
    return 2;
}

/* Hung requests get the age that the whole wait would have given them. At their real one they could
 * pass for fast. */
static int push_window(lua_State *lua, struct fiber *fiber)
{
    const struct wait *wait = &fiber->wait;
    push_statistics(lua, wait->dependency,
                    &(struct meter_query){.window = wait->window,
                                          .route = wait->route,
                                          .endpoint = wait->endpoint,
                                          .extra_age_ns = wait->skipped_ns});
    lua_pushboolean(lua, wait->skipped_ns > 0);
    return 3;
}

/* Another fiber or an operator could stop a hang. */
static bool is_hopeless(const struct fiber *fiber)
{
    const struct script *script = fiber->script;
    const struct wait *wait = &fiber->wait;
    return script->fibers.next->next == &script->fibers && !script->options.testbed.is_drill &&
           testbed_has_only_hung(script->testbed, wait->dependency, wait->window,
                                 wait->deadline_ns);
}

static void print_notice(const struct fiber *fiber, int64_t left_ns)
{
    const struct script *script = fiber->script;
    const struct wait *wait = &fiber->wait;
    if (script->driver->is_virtual || !script->options.on_print)
        return;
    uint64_t count = testbed_count_pending(script->testbed, wait->dependency, wait->window);
    char *line =
        xformat("stats of %s is waiting for %" PRIu64 " request%s to end, for up to %s more",
                wait->dependency->name, count, count == 1 ? "" : "s",
                duration_text(to_whole_seconds(left_ns) * SECOND).text);
    script->options.on_print(script->options.context, slice_of(line));
    free(line);
}

static bool is_settled(struct fiber *fiber)
{
    struct wait *wait = &fiber->wait;
    if (wait->deadline_ns < 0 ||
        !testbed_is_busy_with(fiber->script->testbed, wait->dependency, wait->window))
        return true;
    int64_t now_ns = task_now(&fiber->task), left_ns = wait->deadline_ns - now_ns;
    if (timer_is_running(&fiber->recheck) || left_ns <= 0)
        return false;
    if (wait->count && is_hopeless(fiber)) {
        wait->skipped_ns = left_ns;
        return true;
    }
    if (wait->count++ % CHECKS_BETWEEN_NOTICES == CHECKS_BEFORE_NOTICE)
        print_notice(fiber, left_ns);
    timer_start(&fiber->recheck, &fiber->task, now_ns + WAIT_CHECK_NS);
    return false;
}

static int native_stats(lua_State *lua)
{
    struct script *script = script_of(lua);
    struct run_stats *run_stats = &script->testbed->run_stats;
    struct wait wait = {
        .is_over = is_settled,
        .signal = &run_stats->request_ended,
        .deadline_ns = luaL_optinteger(lua, 3, -1),
        .finish = push_window,
        .dependency = value_handle(lua, 1),
        .window = lua_touserdata(lua, 2),
        .route = lua_touserdata(lua, 4),
        .endpoint = (uint32_t)luaL_optinteger(lua, 5, 0),
    };
    INVARIANT(wait.endpoint <= dependency_endpoint_count(wait.dependency));
    if (!wait.window) {
        struct fiber *fiber = fiber_of(lua);
        fiber_release(fiber);
        wait.window = fiber->window = run_stats_open_so_far(
            run_stats, wait.dependency->meter.config.index, script_now(script));
    }
    return fiber_wait(lua, &wait);
}

static int native_stats_of_last(lua_State *lua)
{
    struct script *script = script_of(lua);
    struct dependency *dependency = value_handle(lua, 1);
    struct meter_query query = {.span_ns = luaL_checkinteger(lua, 2),
                                .route = lua_touserdata(lua, 3)};
    struct meter *meter = &dependency->meter;
    if (!query.route &&
        !recent_reaches(&meter->recent, meter_runtime(meter)->now_ns - query.span_ns)) {
        meter->run_stats->wants_history = true;
        script_end(script, ENDING_UNWATCHED);
        return fiber_wait(lua, &(struct wait){.deadline_ns = NEVER});
    }
    return push_statistics(lua, dependency, &query);
}

static int native_percentile(lua_State *lua)
{
    const struct statistics *samples = luaL_checkudata(lua, 1, SAMPLES_TYPE);
    double percentile = luaL_checknumber(lua, 2);
    int outcome =
        lua_isnoneornil(lua, 3) ? ANY_OUTCOME : luaL_checkoption(lua, 3, NULL, outcome_names);
    int64_t value_ns = NEVER, unlagged_ns = NEVER, unhindered_ns = NEVER;
    uint64_t count = tally_percentile(samples->tally.latency, outcome, percentile, &value_ns);
    tally_percentile(samples->tally.unlagged, outcome, percentile, &unlagged_ns);
    tally_percentile(samples->tally.unhindered, outcome, percentile, &unhindered_ns);
    lua_pushinteger(lua, (lua_Integer)count);
    value_push(lua, result_time(value_ns));
    value_push(lua, result_time(unlagged_ns));
    value_push(lua, result_time(unhindered_ns));
    return 4;
}

static int native_lifetime(lua_State *lua)
{
    const struct statistics *samples = luaL_checkudata(lua, 1, SAMPLES_TYPE);
    const struct histogram *lifetime = &samples->tally.lifetime;
    double percentile = luaL_checknumber(lua, 2);
    value_push(lua,
               result_time(lifetime->samples ? histogram_percentile(lifetime, percentile) : NEVER));
    return 1;
}

static const struct tally *whole_tally(const struct dependency *dependency)
{
    return window_read(&dependency->meter.run_stats->whole, dependency->meter.config.index);
}

static int native_has_had_requests(lua_State *lua)
{
    lua_pushboolean(lua, whole_tally(value_handle(lua, 1))->started > 0);
    return 1;
}

static int native_has_forwarded_key(lua_State *lua)
{
    const struct dependency *dependency = value_handle(lua, 1);
    lua_pushboolean(lua, dependency->meter.forwarded_keys.newer.count > 0);
    return 1;
}

static int native_misses_callers(lua_State *lua)
{
    lua_pushboolean(lua, dependency_misses_callers(value_handle(lua, 1),
                                                   luaL_checkudata(lua, 2, SAMPLES_TYPE)));
    return 1;
}

/* 409 and 429 say "not now", which a key store and a rate limit say to sound requests. */
static bool is_wrong_request(int status)
{
    return status / 100 == 4 && status != 409 && status != 429;
}

/* A gRPC server has no 404: a misspelt method is UNIMPLEMENTED. */
static bool is_wrong_grpc_request(enum grpc_code code)
{
    return code == GRPC_UNIMPLEMENTED || is_wrong_request(grpc_code_to_status(code));
}

static bool says_wrong_request(const struct head *response)
{
    struct call_result result = call_result_of(response, NULL, NULL);
    return is_wrong_request(result.status) || result.grpc == GRPC_UNIMPLEMENTED;
}

static bool has_injected_wrong_request(const struct testbed *testbed,
                                       const struct dependency *entry)
{
    for (size_t i = 0; i < testbed->dependency_count; i++) {
        const struct fault_set *faults = &testbed->dependencies[i]->faults;
        for (size_t j = 0; j < faults->rule_count; j++) {
            const struct head *response = faults->rules[j]->config.fault.response.head;
            if (response && says_wrong_request(response) && faults->rules[j]->hits &&
                dependency_leads_to(entry, testbed->dependencies[i]))
                return true;
        }
    }
    return false;
}

static int native_count_wrong_requests(lua_State *lua)
{
    const struct dependency *dependency = value_handle(lua, 1);
    const struct tally *tally = whole_tally(dependency);
    uint64_t count = 0;
    /* A gRPC server may answer a plain request with any status, and grpcio's stands for 500. */
    bool lacks_grpc = dependency->config.url.scheme == SCHEME_GRPC && !tally->grpc_codes;
    uint64_t unimplemented = tally->grpc_codes ? tally->grpc_codes[GRPC_UNIMPLEMENTED] : 0;
    for (size_t i = 0; i < tally->status_count; i++) {
        const struct status_count *each = &tally->statuses[i];
        if (is_wrong_request(each->status))
            count += each->count;
        else if (each->status == grpc_code_to_status(GRPC_UNIMPLEMENTED))
            count += LESSER(each->count, unimplemented);
    }
    if (lacks_grpc)
        count = GREATER(count, tally->events[EVENT_REAL_ERROR]);
    bool is_suspect = count && !tally->outcomes[OUTCOME_OK] && tally->events[EVENT_FORWARDED] &&
                      !has_injected_wrong_request(script_of(lua)->testbed, dependency);
    lua_pushinteger(lua, is_suspect ? (lua_Integer)count : 0);
    lua_pushstring(lua, lacks_grpc ? "not_grpc" : tally->grpc_codes ? "grpc" : "http");
    return 2;
}

static int native_unlisted_method(lua_State *lua)
{
    const struct dependency *dependency = value_handle(lua, 1);
    const struct head *request = NULL;
    for (uint32_t i = 0; dependency->replicas && !request && i < dependency->config.replicas; i++)
        request = engine_unlisted_request(dependency->replicas[i].engine);
    if (request)
        lua_pushlstring(lua, request->target.data + 1, request->target.length - 1);
    return request != NULL;
}

static int native_grpc_codes(lua_State *lua)
{
    lua_newtable(lua);
    for (enum grpc_code code = GRPC_OK; code < GRPC_CODE_LIMIT; code++) {
        lua_pushboolean(lua, is_wrong_grpc_request(code));
        lua_setfield(lua, -2, grpc_code_name(code));
    }
    return 1;
}

static int native_unknown_bodies(lua_State *lua)
{
    const struct rule *rule = value_handle(lua, 1);
    lua_pushinteger(lua, (lua_Integer)rule->unknown_bodies);
    return 1;
}

static int native_untracked_reason(lua_State *lua)
{
    const struct rule *rule = value_handle(lua, 1);
    lua_pushstring(lua, rule->untracked_reason);
    return 1;
}

static int native_http1_calls(lua_State *lua)
{
    const struct rule *rule = value_handle(lua, 1);
    lua_pushinteger(lua, (lua_Integer)rule->http1_calls);
    return 1;
}

static int native_scheme_hint(lua_State *lua)
{
    char *hint = dependency_scheme_hint(value_handle(lua, 1));
    lua_pushstring(lua, hint);
    free(hint);
    return 1;
}

static int native_state(lua_State *lua)
{
    const struct dependency *dependency = value_handle(lua, 1);
    lua_pushstring(lua, breaker_state_names[census_state(&dependency->meter.census)]);
    return 1;
}

static int native_state_changes(lua_State *lua)
{
    const struct dependency *dependency = value_handle(lua, 1);
    uint64_t changes = 0;
    for (size_t i = 0; i < COUNT_OF(dependency->meter.times_entered); i++)
        changes += dependency->meter.times_entered[i];
    lua_pushinteger(lua, (lua_Integer)changes);
    return 1;
}

static bool has_entered(struct fiber *fiber)
{
    const struct meter *meter = &fiber->wait.dependency->meter;
    return census_state(&meter->census) == fiber->wait.state ||
           meter->times_entered[fiber->wait.state] > fiber->wait.count;
}

static int push_has_entered(lua_State *lua, struct fiber *fiber)
{
    lua_pushboolean(lua, has_entered(fiber));
    return 1;
}

static int native_await_state(lua_State *lua)
{
    struct dependency *dependency = value_handle(lua, 1);
    enum breaker_state state = luaL_checkoption(lua, 2, NULL, breaker_state_names);
    return fiber_wait(lua, &(struct wait){.is_over = has_entered,
                                          .signal = &dependency->meter.state_changed,
                                          .deadline_ns = luaL_checkinteger(lua, 3),
                                          .finish = push_has_entered,
                                          .dependency = dependency,
                                          .state = state,
                                          .count = dependency->meter.times_entered[state]});
}

static int native_lag(lua_State *lua)
{
    const struct lag *lag = &script_of(lua)->driver->runtime.lag;
    lua_pushnumber(lua, to_milliseconds(lag->total_ns));
    lua_pushnumber(lua, to_milliseconds(lag->late_ns));
    lua_pushnumber(lua, to_milliseconds(lag->longest_ns));
    return 3;
}

const luaL_Reg measure_natives[] = {
    {"open_phase", native_open_phase},
    {"close_phase", native_close_phase},
    {"route", native_route},
    {"route_has_request", native_route_has_request},
    {"stats", native_stats},
    {"stats_of_last", native_stats_of_last},
    {"percentile", native_percentile},
    {"lifetime", native_lifetime},
    {"has_had_requests", native_has_had_requests},
    {"has_forwarded_key", native_has_forwarded_key},
    {"misses_callers", native_misses_callers},
    {"count_wrong_requests", native_count_wrong_requests},
    {"unlisted_method", native_unlisted_method},
    {"grpc_codes", native_grpc_codes},
    {"unknown_bodies", native_unknown_bodies},
    {"untracked_reason", native_untracked_reason},
    {"http1_calls", native_http1_calls},
    {"scheme_hint", native_scheme_hint},
    {"state", native_state},
    {"state_changes", native_state_changes},
    {"await_state", native_await_state},
    {"lag", native_lag},
    {NULL, NULL},
};
