/* What the parts of the script host share. Nothing outside this folder includes it. */
#pragma once

#include <lauxlib.h>
#include <lua.h>

#include "script/pause.h"
#include "script/script_options.h"

/* How a script stopped, if it has. */
enum ending {
    ENDING_NONE,
    ENDING_DONE,
    ENDING_HALTED,  /* By the scenario library, which knows why. */
    ENDING_ABORTED, /* By the operator of a drill. */
    ENDING_ERROR,
    ENDING_FATAL_ERROR,
    ENDING_INTERRUPTED,
    ENDING_OUT_OF_TIME,
    ENDING_OUT_OF_STEPS,
    ENDING_UNWATCHED, /* It asked about something that was skipped for speed. */
};

struct script {
    struct driver *driver;
    struct script_options options;
    struct testbed *testbed;
    lua_State *lua;
    int library; /* The registry's reference to what main.lua returned. */
    bool has_run;
    size_t first_load; /* Those before it are not the scenario's. */
    enum ending ending;

    /* The scenario's own time. After a sleep it is the time asked for, however late the clock is,
     * so that a live run's phases are as long as a simulation's. */
    struct moment moment;
    struct list fibers;
    uint64_t pauses; /* That have waited for the operator. */

    size_t memory;    /* Lua's own. */
    size_t charged;   /* What C holds on the script's behalf, or will for its result. */
    bool is_confined; /* The script's code is running, so the limit on memory applies. */
    uint64_t instructions;
    json_t *scratch; /* Held here while Lua allocates, since that can fail with a long jump. */

    struct task watch;
    struct timer heartbeat;
    struct waiter fatal_error;
};

static inline struct script *script_of(lua_State *lua)
{
    return *(struct script **)lua_getextraspace(lua);
}

static inline struct moment script_now(const struct script *script)
{
    struct moment now = script->moment;
    now.requests = script->testbed->run_stats.requests;
    return now;
}

/* Pushes one of the functions that main.lua returned. */
void script_push_entry_point(struct script *script, const char *name);

/* The first ending stays. */
void script_end(struct script *script, enum ending ending);

/* Ends the script with the error on top of `thread`, whose stack shows where it was raised. */
void script_fail(struct script *script, lua_State *thread);
