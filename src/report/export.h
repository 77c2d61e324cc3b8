/* What happened to a rig, as a scenario file that `run` and `sim` accept. It holds no address,
 * store or credential of the environment that it came from. */
#pragma once

#include "base/buffer.h"
#include "plan/rig.h"

/* How such a file begins. */
#define EXPORT_HEADING "-- Written by squall drill --export."

/* `name` is for its scenarios. Returns false if they have no fault to replay. */
bool export_rig(const struct rig *rig, const char *name, bool has_passed, struct buffer *out);

/* Its parts. */

/* Raw connections and apps cannot be simulated. */
static inline bool export_takes(const struct dependency *dependency)
{
    return !dependency->is_app && !dependency->config.is_raw;
}

void export_dependency(const struct dependency *dependency, struct buffer *out);

/* The arguments of `inject`, with no schedule. */
void export_fault(const struct dependency *dependency, const struct rule *rule, struct buffer *out);

/* The options of a load that stands for all of a dependency's own traffic. */
void export_load(const struct rig *rig, const struct dependency *dependency, double rate,
                 struct buffer *out);

/* That traffic's requests a second, to three figures. */
double export_rate(const struct dependency *dependency, int64_t from_ns, int64_t to_ns);

/* When that traffic is first seen from `from_ns` on; or NEVER. */
int64_t export_traffic_start(const struct dependency *dependency, int64_t from_ns);

/* Adds up the buckets of its timeline that touch a stretch. */
void export_sum(const struct dependency *dependency, int64_t from_ns, int64_t to_ns,
                struct tally *sum);
