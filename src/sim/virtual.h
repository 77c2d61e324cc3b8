/* The driver of virtual time. It has no sockets: a connection joins a client to a listener's stage
 * at no cost in time, and the clock jumps from one timer to the next. */
#pragma once

#include "core/driver.h"

struct driver *virtual_driver_new(void);

/* Makes `run` give up, and return false, after that many more timers. */
void virtual_driver_limit_steps(struct driver *driver, uint64_t steps);
