/* The head of a request or a response, free of any protocol's framing: it never holds
 * Content-Length, Transfer-Encoding or Connection. Heads are immutable and counted. Trailers are a
 * head with fields alone. */
#pragma once

#include "base/memory.h"
#include "core/address.h"
#include "core/message/request_traits.h"

#define LENGTH_UNKNOWN INT64_C(-1) /* A body of a length not stated. */
#define LENGTH_NONE INT64_C(-2)    /* No body, and no length stated. */

struct field {
    struct slice name;
    struct slice value;
};

/* How a request line gave its target. In a head the target is a path all the same, and a URL's host
 * is in Host. */
enum target_form { TARGET_PATH, TARGET_HTTP_URL, TARGET_HTTPS_URL };

struct head {
    size_t references;
    struct slice method; /* Requests only. */
    struct slice target;
    int status;    /* Responses only. */
    uint32_t size; /* Of its memory. Set by `head_build`. */
    struct slice reason;
    int64_t length;
    bool upgrade;         /* Asks for a tunnel, or (101) grants one. */
    uint8_t traits;       /* Of a request. Set by `head_build`. */
    bool is_event_stream; /* Of a response. The same. */
    bool is_open_ended;   /* An engine has found that the response's body is a stream. */
    bool is_http2;        /* A request came in HTTP/2, and goes on in it wherever it can. */
    /* A gRPC call, or the response to one. `head_build` sets it by the media type, and a call sets
     * it on a response of another type. */
    bool is_grpc;
    uint8_t target_form;
    uint8_t protocol; /* HTTP, unless it is a database's; see statement.h. */
    /* The connection or stream that a request came on from outside, or NULL. */
    struct downstream *downstream;
    /* A bit for each length, modulo 64, that no field's name has. Most lookups miss, and this ends
     * them at once. Set by `head_build`. */
    uint64_t absent_lengths;
    size_t field_count;
    struct field *fields;
};

/* A head under construction. It borrows every slice until `head_build`, and must not be moved. */
struct head_draft {
    struct head head;
    size_t capacity;
    struct field first_fields[24];
};

/* Starts from a copy of `base`, or from nothing if that is NULL. */
void draft_init(struct head_draft *draft, const struct head *base);
void draft_init_response(struct head_draft *draft, int status);
void draft_add(struct head_draft *draft, struct slice name, struct slice value);
void draft_set(struct head_draft *draft, struct slice name, struct slice value);
void draft_remove(struct head_draft *draft, struct slice name);
void draft_remove_if(struct head_draft *draft, bool (*unwanted)(struct slice name, void *context),
                     void *context);

/* Both end the draft. */
struct head *head_build(struct head_draft *draft);
void draft_discard(struct head_draft *draft);

/* These two accept NULL. */
struct head *head_retain(struct head *head);
void head_release(struct head *head);

/* A new head: `head` with one field set. */
struct head *head_with(const struct head *head, struct slice name, struct slice value);

/* The last head that a stage made from another. A load sends one head again and again, and a mock
 * answers with one. A zeroed memo is empty. */
struct head_memo {
    struct head *from;
    uint64_t detail; /* All else that `made` depends on. */
    struct head *made;
};

/* A new reference to what was made of the same, or NULL. */
struct head *head_memo_recall(const struct head_memo *memo, const struct head *from,
                              uint64_t detail);
/* Retains both heads, and returns `made`. */
struct head *head_memo_keep(struct head_memo *memo, struct head *from, uint64_t detail,
                            struct head *made);
void head_memo_deinit(struct head_memo *memo);

/* The first field of that name, in any letter case; absent if there is none. */
struct slice head_get(const struct head *head, struct slice name);

/* Whether any field of that name lists `token`. */
bool head_has_token(const struct head *head, struct slice name, struct slice token);

/* Whether its Content-Type is gRPC's. That of gRPC-Web is not. */
bool head_has_grpc_type(const struct head *head);

/* Idempotency-Key, without the quotes that it may have. */
struct slice head_idempotency_key(const struct head *request);

/* The wait that Retry-After asks for, or -1 if there is none that can be read. */
int64_t head_retry_after(const struct head *response, int64_t wall_ns);

/* The request must have been built, or be a draft of one with the same method and target. */
static inline bool head_has_trait(const struct head *request, enum request_trait trait)
{
    INVARIANT(request->references > 0);
    return request->traits & trait;
}

static inline bool head_is_statement(const struct head *request)
{
    return protocol_has_statements(request->protocol);
}

static inline bool head_is_read(const struct head *request)
{
    return head_has_trait(request, TRAIT_READ);
}

/* POST and PATCH. A PUT or a DELETE is neither this nor a read, nor is a gRPC call of which
 * nothing is known. */
static inline bool head_is_write(const struct head *request)
{
    return head_has_trait(request, TRAIT_WRITE);
}

bool head_expects_continue(const struct head *request);

/* Whether it has credentials that stay with the connection: NTLM, Negotiate or Kerberos. */
bool head_authenticates_connection(const struct head *request);

/* Nonzero if the request came on a connection that has sent such credentials, and then unique to
 * that connection. No header shows whose such a request is. */
uint64_t head_connection_user(const struct head *request);

/* A 1xx that another head will follow. */
static inline bool head_is_interim(const struct head *response)
{
    return response->status < 200 && !response->upgrade;
}

/* A tunnel, an event stream or another open-ended body: it may never end, so it is never held back.
 */
static inline bool head_is_stream(const struct head *response)
{
    return response->upgrade || response->is_event_stream || response->is_open_ended;
}

static inline bool head_is_fallback(const struct head *response)
{
    return head_get(response, SLICE("Squall-Fallback")).data != NULL;
}

static inline bool head_is_fallback_named(const struct head *response, const char *name)
{
    return slice_is(head_get(response, SLICE("Squall-Fallback")), name);
}

/* Whether Squall made it, with no upstream's response to go by: a fault's, an error of the engine
 * or the proxy, a default response or a queued write's receipt. */
bool head_is_from_squall(const struct head *response);

bool head_has_body(const struct head *response, const struct head *request);

/* What may stand in a method or a field's name; and in a field's value. */
bool is_token(struct slice text);
bool is_field_value(struct slice text);

/* How much of the start of `text` may. */
size_t token_length(struct slice text);
size_t field_value_length(struct slice text);

/* The usual reason phrase, or "". */
const char *status_reason(int status);
