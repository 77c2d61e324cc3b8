/* Of many settings, one may pass a few seeds by luck; and being chosen for it, it likely did. So
 * the best must also pass seeds that played no part in the choice. */
#pragma once

#include "tools/tune/sweep.h"

/* Runs a setting on the fresh seeds until one fails, and gives its entry "fresh". After an
 * interrupt it has none. */
void sweep_fresh_confirm(struct sweep *sweep, json_t *entry);

/* Takes entries that each failed a fresh seed. Finds the one that fails fewest of them all, the
 * earlier in a tie, and gives its "fresh" the "seeds" and the "seeds_failed". */
void sweep_fresh_find_nearest(struct sweep *sweep, const json_t *entries);
