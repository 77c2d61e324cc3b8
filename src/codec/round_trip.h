/* What becomes of a head that one end of a connection writes and the other reads, in the version of
 * its request. A script's and a mock's may have fields that do not survive that. Each function
 * returns a new reference, to the same head if it is plain that nothing would change. */
#pragma once

#include "core/message/head.h"

/* These two return NULL if the reader would refuse it, and `*problem` is then a static text. */
struct head *round_trip_request(struct head *request, const char **problem);
/* `is_last` says that no body and no trailers follow. */
struct head *round_trip_response(struct head *response, const struct head *request, bool is_last,
                                 const char **problem);

/* NULL if no field is left, or `trailers` is NULL. */
struct head *round_trip_trailers(struct head *trailers, const struct head *request);
