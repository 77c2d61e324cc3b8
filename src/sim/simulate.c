#include "sim/simulate.h"

#include "sim/virtual.h"

struct script *simulation_start(const struct script_options *options, const atomic_int *interrupt)
{
    struct driver *driver = virtual_driver_new();
    driver->interrupt = interrupt;
    return script_new(driver, options);
}

void simulation_free(struct script *script)
{
    struct driver *driver = script_testbed(script)->driver;
    script_free(script);
    driver->free(driver);
}

/* Passes on each line that a scenario prints, but once only if the scenario is run again. */
struct printer {
    const struct script_options *options;
    size_t count, most;
};

static void print_if_new(void *context, struct slice line)
{
    struct printer *printer = context;
    if (++printer->count > printer->most)
        printer->options->on_print(printer->options->context, line);
    printer->most = GREATER(printer->most, printer->count);
}

/* Watching a load's attempts more than doubles the cost of a simulation, and few scenarios ask what
 * was seen. One that does is run again from the start, with them watched. The same goes for the log
 * of requests, which only a route needs, and for the history that only a long `last` needs.
 *
 * Watching can reorder the steps of one instant. So with a tracer those runs are silent, and the
 * last is repeated aloud: the trace shows, once, the very run that the seed gives without it. */
json_t *simulate(const struct script_options *options, size_t index, enum simulation_detail detail,
                 const atomic_int *interrupt)
{
    struct printer printer = {.options = options};
    struct script_options own = *options;
    own.only_scenario = index + 1;
    own.skips_loads = own.skips_history = true;
    own.testbed.tracer = NULL;
    own.context = &printer;
    struct script *script;
    for (bool skips_requests = true;;) {
        bool is_silent = options->testbed.tracer && !own.testbed.tracer;
        own.on_print = options->on_print && !is_silent ? print_if_new : NULL;
        script = simulation_start(&own, interrupt);
        struct run_stats *run_stats = &script_testbed(script)->run_stats;
        run_stats->skips_requests = skips_requests;
        script_run(script, index);
        if (run_stats->wants_history) {
            INVARIANT(own.skips_history);
            own.skips_history = false;
        } else if (script_needs_what_was_skipped(script)) {
            INVARIANT(own.skips_loads || skips_requests);
            skips_requests = run_stats->skips_requests && !run_stats->wants_requests;
            own.skips_loads = false;
        } else if (is_silent && !(interrupt && *interrupt)) {
            own.testbed.tracer = options->testbed.tracer;
        } else {
            break;
        }
        printer.count = 0;
        simulation_free(script);
    }
    json_t *result = detail == SIMULATE_ALL ? script_result(script) : script_verdict(script);
    simulation_free(script);
    return result;
}

json_t *simulate_top_level(const struct script_options *options, const atomic_int *interrupt)
{
    struct script *script = simulation_start(options, interrupt);
    json_t *outline = script_outline(script);
    simulation_free(script);
    return outline;
}
