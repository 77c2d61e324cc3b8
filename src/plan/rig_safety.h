/* Ending the harm that a rig does to real traffic, and leaving without doing more. */
#pragma once

#include "plan/rig.h"

#define DRAIN_LIMIT_NS (10 * SECOND)

/* The reason of the transitions that the next function forces. */
#define STOP_REASON "all faults were stopped"

/* Stops every fault now. Each breaker that a fault could have reached starts afresh, since it would
 * go on refusing real calls for failures that never were. `why` goes in the timeline, if there was
 * anything to stop. Returns the number of faults. */
size_t rig_stop_harm(struct rig *rig, const char *why);

/* Takes no new connections, and runs the driver until those that are open have been answered and
 * closed and queued writes have been delivered, or DRAIN_LIMIT_NS has passed. */
void rig_drain(struct rig *rig);
