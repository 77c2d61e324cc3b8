/* All that the dashboard shows at one moment, as JSON. web/feed.js has its types. */
#pragma once

#include "admin/admin.h"

/* It has only the samples and the log's entries from those numbers on. */
json_t *frame_json(struct admin *admin, uint64_t first_sample, uint64_t first_entry);
