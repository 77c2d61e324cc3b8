#include "script/script.h"

#include <stdlib.h>

#include "result/result.h"
#include "script/fiber.h"
#include "script/natives.h"
#include "script/sandbox.h"
#include "script/value.h"
#include "testbed/app.h"
#include "testbed/testbed_apps.h"
#include "upstream/endpoint_switch.h"

/* Lag shows only as a late timer, so a live run always has one that is due soon. */
#define HEARTBEAT_NS (5 * MILLISECOND)

static const char *const ending_names[] = {
    [ENDING_NONE] = "none",
    [ENDING_DONE] = "done",
    [ENDING_HALTED] = "halted",
    [ENDING_ABORTED] = "aborted",
    [ENDING_ERROR] = "error",
    [ENDING_FATAL_ERROR] = "fatal_error",
    [ENDING_INTERRUPTED] = "interrupted",
    [ENDING_OUT_OF_TIME] = "out_of_time",
    [ENDING_OUT_OF_STEPS] = "out_of_steps",
    [ENDING_UNWATCHED] = "unwatched",
};

static json_t *call_for_json(struct script *script, int arguments)
{
    lua_call(script->lua, arguments, 1);
    json_t *json = value_to_json(script->lua, -1, true);
    lua_pop(script->lua, 1);
    return json;
}

static void on_watch(struct task *task)
{
    struct script *script = CONTAINER_OF(task, struct script, watch);
    int64_t now_ns = task_now(task), limit_ns = script->options.time_limit_ns;
    if (error_is_set(&script->driver->fatal_error))
        script_end(script, ENDING_FATAL_ERROR);
    else if (now_ns > limit_ns)
        script_end(script, ENDING_OUT_OF_TIME);
    else
        timer_start(&script->heartbeat, task,
                    script->driver->is_virtual ? limit_ns + 1 : now_ns + HEARTBEAT_NS);
}

static void open_library(struct script *script)
{
    lua_State *lua = script->lua;
    luaL_getsubtable(lua, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    lua_newtable(lua);
    luaL_setfuncs(lua, fiber_natives, 0);
    luaL_setfuncs(lua, testbed_natives, 0);
    luaL_setfuncs(lua, measure_natives, 0);
    luaL_setfuncs(lua, app_natives, 0);
    luaL_setfuncs(lua, intercept_natives, 0);
    luaL_setfuncs(lua, text_natives, 0);
    luaL_setfuncs(lua, drill_natives, 0);
    luaL_newmetatable(lua, LIST_MARK);
    lua_setfield(lua, -2, "list_mark");
    lua_pushlightuserdata(lua, NULL);
    lua_setfield(lua, -2, "null");
    lua_pushinteger(lua, MEMORY_LIMIT / MIB);
    lua_setfield(lua, -2, "memory_limit_mib");
    lua_pushboolean(lua, script->options.testbed.is_dry);
    lua_setfield(lua, -2, "is_dry");
    lua_pushboolean(lua, script->options.stops_at_failure);
    lua_setfield(lua, -2, "stops_at_failure");
    lua_pushboolean(lua, script->options.allows_for_lag);
    lua_setfield(lua, -2, "allows_for_lag");
    lua_pushinteger(lua, (lua_Integer)script->options.only_scenario);
    lua_setfield(lua, -2, "only_scenario");
    sandbox_push_compiled(script);
    lua_setfield(lua, -2, "compiled");
    lua_setfield(lua, -2, "native");

    lua_getglobal(lua, "require");
    lua_pushliteral(lua, "main");
    lua_call(lua, 1, 1);
    script->library = luaL_ref(lua, LUA_REGISTRYINDEX);
    lua_settop(lua, 0);
}

/* Calls an entry point that makes a function, and makes a fiber of that. */
static struct fiber *call_for_fiber(struct script *script, int arguments)
{
    lua_call(script->lua, arguments, 1);
    struct fiber *fiber = fiber_new(script->lua);
    lua_pop(script->lua, 1);
    return fiber;
}

struct script *script_new(struct driver *driver, const struct script_options *options)
{
    struct script *script = NEW(struct script);
    script->driver = driver;
    script->options = *options;
    script->options.testbed.origin = options->path;
    script->testbed = testbed_new(driver, &script->options.testbed);
    script->testbed->run_stats.skips_history = options->skips_history;
    list_init(&script->fibers);
    task_init(&script->watch, &driver->runtime, on_watch);
    sandbox_open(script);
    open_library(script);

    script_push_entry_point(script, "top_level");
    lua_pushstring(script->lua, options->path);
    sandbox_push_source(script);
    value_push(script->lua, options->params ? json_incref(options->params) : json_object());
    lua_pushinteger(script->lua, (lua_Integer)options->testbed.seed);
    fiber_resume(call_for_fiber(script, 4));
    return script;
}

json_t *script_outline(struct script *script)
{
    script_push_entry_point(script, "outline");
    json_t *outline = call_for_json(script, 0);
    for (size_t i = 0; i < script->testbed->dependency_count; i++)
        json_array_append(json_object_get(outline, "inputs"),
                          script->testbed->dependencies[i]->config.imported.resilience);
    return outline;
}

/* The testbed may go on without it, so nothing that the scenario began is left running. */
void script_stop(struct script *script)
{
    struct testbed *testbed = script->testbed;
    LIST_EACH (node, &script->fibers)
        fiber_stop(CONTAINER_OF(node, struct fiber, node));
    task_cancel(&script->watch);
    timer_stop(&script->heartbeat);
    waiter_cancel(&script->fatal_error);
    for (size_t i = script->first_load; i < testbed->load_count; i++)
        load_stop(testbed->loads[i]);
    for (size_t i = 0; i < testbed->app_count; i++)
        if (!testbed->apps[i]->service)
            app_stop_runs(testbed->apps[i]);
    for (size_t i = 0; i < testbed->run_stats.phase_count; i++)
        if (testbed->run_stats.phases[i]->end.ns == NEVER)
            testbed->run_stats.phases[i]->end =
                run_stats_now(&testbed->run_stats, testbed->driver->runtime.now_ns);
}

void script_start(struct script *script, size_t index)
{
    struct driver *driver = script->driver;
    script->ending = ENDING_NONE;
    script->first_load = script->testbed->load_count;
    script->moment = run_stats_now(&script->testbed->run_stats, driver->runtime.now_ns);
    script_push_entry_point(script, "scenario");
    lua_pushinteger(script->lua, (lua_Integer)index + 1);
    struct fiber *fiber = call_for_fiber(script, 1);
    fiber->is_main = true;
    task_schedule(&fiber->task);
    task_schedule(&script->watch);
    signal_wait(&driver->failed, &script->fatal_error, &script->watch);
}

void script_run(struct script *script, size_t index)
{
    struct driver *driver = script->driver;
    INVARIANT(!script->has_run);
    script->has_run = true;
    script->testbed->run_stats.is_observing = true;
    script->testbed->run_stats.skips_loads = script->options.skips_loads;
    if (!script->ending)
        testbed_start_servers(script->testbed);
    if (driver->interrupt && *driver->interrupt)
        script_end(script, ENDING_INTERRUPTED);
    if (error_is_set(&driver->fatal_error))
        script_end(script, ENDING_FATAL_ERROR);
    if (script->ending)
        return;
    script_start(script, index);
    script_end(script, driver->run(driver) ? ENDING_INTERRUPTED : ENDING_OUT_OF_STEPS);
    script_stop(script);
    if (error_is_set(&driver->fatal_error) && script->ending <= ENDING_HALTED)
        script->ending = ENDING_FATAL_ERROR;
}

static void push_mock_misses(struct script *script)
{
    lua_newtable(script->lua);
    for (size_t i = 0; i < script->testbed->dependency_count; i++) {
        const struct dependency *dependency = script->testbed->dependencies[i];
        struct error miss = {0};
        for (uint32_t j = 1; dependency->mock && j <= dependency->config.engine.balancer.endpoints;
             j++)
            mock_need_no_miss(endpoint_switch_at(dependency->mock, j), &miss);
        if (error_is_set(&miss)) {
            lua_pushstring(script->lua, miss.message);
            lua_setfield(script->lua, -2, dependency->name);
        }
    }
}

json_t *script_verdict(struct script *script)
{
    const struct driver *driver = script->driver;
    script_push_entry_point(script, "result");
    lua_pushstring(script->lua, ending_names[script->ending]);
    lua_pushstring(script->lua, script->ending == ENDING_OUT_OF_TIME
                                    ? duration_text(script->options.time_limit_ns).text
                                    : driver->fatal_error.message);
    lua_pushstring(script->lua, testbed_has_lost_server(script->testbed)  ? "app"
                                : driver->fatal_error.kind == ERROR_INPUT ? "mistake"
                                                                          : "environment");
    lua_pushstring(script->lua, driver->fatal_error.field);
    push_mock_misses(script);
    return result_mask(call_for_json(script, 5));
}

json_t *script_result(struct script *script)
{
    json_t *result = script_verdict(script);
    result_add_measurements(result, script->testbed);
    /* Output may hold secrets, so it is kept only when it is needed. */
    if (script->testbed->app_count && !json_is_true(json_object_get(result, "passed")))
        json_object_set_new(result, "apps", testbed_apps_json(script->testbed));
    return result;
}

bool script_is_over(const struct script *script)
{
    return script->ending != ENDING_NONE;
}

bool script_needs_what_was_skipped(const struct script *script)
{
    return script->ending == ENDING_UNWATCHED;
}

void script_abort(struct script *script, bool is_by_signal)
{
    if (!script->ending)
        script_end(script, is_by_signal ? ENDING_INTERRUPTED : ENDING_ABORTED);
}

static struct fiber *first_paused(const struct script *script)
{
    struct fiber *first = NULL;
    LIST_EACH (node, &script->fibers) {
        struct fiber *fiber = CONTAINER_OF(node, struct fiber, node);
        if (fiber->pause.number && (!first || fiber->pause.number < first->pause.number))
            first = fiber;
    }
    return script->ending ? NULL : first;
}

struct pause script_pause(const struct script *script)
{
    const struct fiber *fiber = first_paused(script);
    return fiber ? fiber->pause : (struct pause){0};
}

/* What the scenario measures next may have been meant to have these faults on. */
static void note_expiries(const struct testbed *testbed, int64_t since_ns)
{
    for (size_t i = 0; i < testbed->dependency_count; i++) {
        for (size_t j = 0; j < testbed->dependencies[i]->faults.rule_count; j++) {
            struct rule *rule = testbed->dependencies[i]->faults.rules[j];
            rule->was_cut_short |= rule_has_expired(rule) && rule->ends_ns > since_ns;
        }
    }
}

bool script_next(struct script *script)
{
    struct fiber *fiber = first_paused(script);
    if (!fiber)
        return false;
    event_log_mark(&script->testbed->event_log, task_now(&fiber->task), "next",
                   "the operator went on");
    note_expiries(script->testbed, fiber->pause.since_ns);
    fiber->pause = (struct pause){0};
    signal_notify(&fiber->changed);
    return true;
}

struct testbed *script_testbed(struct script *script)
{
    return script->testbed;
}

void script_free(struct script *script)
{
    LIST_EACH (node, &script->fibers)
        fiber_stop(CONTAINER_OF(node, struct fiber, node));
    sandbox_close(script);
    json_decref(script->scratch);
    testbed_free(script->testbed);
    free(script);
}
