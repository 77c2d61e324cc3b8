/* One run of a scenario file: fresh Lua globals and libraries, and the testbed that it sets up. */
#pragma once

#include "base/file.h"
#include "script/pause.h"
#include "script/script_options.h"

struct script;

/* Runs the file's top level. If that fails, the outline and the result have an "error". */
struct script *script_new(struct driver *driver, const struct script_options *options);
void script_free(struct script *script);

/* What the top level declared: "scenarios" (each a name and a line), the names of its "params" and
 * "dependencies", the "places" of those, and "tune" with its "tune_place". */
json_t *script_outline(struct script *script);

/* Runs the driver until the scenario at `index` has ended. Call it at most once. */
void script_run(struct script *script, size_t index);

/* The same in parts, for an owner who has started the servers and runs the driver. Once it has been
 * stopped it may be started again, on the same testbed, and its verdict is then the new run's. */
void script_start(struct script *script, size_t index);
void script_stop(struct script *script);

/* The scenario's entry in a result file; and the same without its measurements. */
json_t *script_result(struct script *script);
json_t *script_verdict(struct script *script);

bool script_is_over(const struct script *script);

/* It stopped at a question that its skipping left with no data, so it has no result. */
bool script_needs_what_was_skipped(const struct script *script);

/* Ends a drill's scenario from outside, unless it is over. */
void script_abort(struct script *script, bool is_by_signal);

/* The earliest one that is waiting. */
struct pause script_pause(const struct script *script);

/* Lets that one go on. Returns false if there is none. */
bool script_next(struct script *script);

struct testbed *script_testbed(struct script *script);
