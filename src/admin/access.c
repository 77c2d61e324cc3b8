#include "admin/access.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "admin/route.h"
#include "engine/digest.h"

/* A page whose own name has been pointed at 127.0.0.1 still sends that name. */
static bool names_loopback(struct slice authority)
{
    struct slice host;
    struct address address;
    int64_t port;
    if (!authority.data || !authority_split(authority, &host, &port))
        return false;
    char *name = slice_copy(host);
    bool is_loopback = slice_matches(host, SLICE("localhost")) ||
                       (address_parse_ip(name, 0, &address) && address_is_loopback(&address));
    free(name);
    return is_loopback;
}

/* Digests are compared, so the time that it takes says nothing of the secret. */
static bool is_secret(struct slice given, const char *secret)
{
    struct digest theirs = digest_payload(&(struct head){0}, given);
    struct digest ours = digest_payload(&(struct head){0}, slice_of(secret));
    return slice_equals(KEY_OF(theirs), KEY_OF(ours));
}

static bool has_token(const struct head *request, const char *token)
{
    struct slice given = head_get(request, SLICE("Authorization"));
    return slice_starts_with(given, SLICE("Bearer ")) &&
           is_secret(slice_trim(slice_skip(given, strlen("Bearer "))), token);
}

struct full_message refuse_other_origins(const struct admin *admin, const struct head *request)
{
    struct slice host = head_get(request, SLICE("Host")),
                 origin = head_get(request, SLICE("Origin"));
    if (address_is_loopback(&admin->options.address) && !names_loopback(host))
        return own_api.complain(403, "Host must be localhost or a loopback address");
    if (origin.data && !(slice_starts_with(origin, SLICE("http://")) &&
                         slice_matches(slice_skip(origin, strlen("http://")), host)))
        return own_api.complain(403, "a page from another origin may not use this API");
    return (struct full_message){0};
}

struct full_message refuse_unknown_caller(const struct admin *admin, const struct head *request)
{
    const struct admin_options *options = &admin->options;
    struct full_message refusal = refuse_other_origins(admin, request);
    if (refusal.head || (options->token ? has_token(request, options->token)
                                        : address_is_loopback(&options->address)))
        return refusal;
    struct full_message problem = own_api.complain(
        401, options->token ? "it needs the server's SQUALL_TOKEN, as Authorization: Bearer TOKEN"
                            : "off loopback, /v1 works only if the server has SQUALL_TOKEN set");
    struct head *head = head_with(problem.head, SLICE("WWW-Authenticate"), SLICE("Bearer"));
    head_release(problem.head);
    return (struct full_message){head, problem.body};
}

struct report_key report_key(const struct admin *admin)
{
    struct report_key key = {0};
    if (!admin->options.token)
        return key;
    char *text = xformat("report %" PRId64 " %s", admin->testbed->driver->runtime.epoch_ns,
                         admin->options.token);
    struct digest digest = digest_payload(&(struct head){0}, slice_of(text));
    for (size_t i = 0; i < sizeof(key.text) / 2; i++)
        snprintf(&key.text[2 * i], 3, "%02x", digest.bytes[i]);
    free(text);
    return key;
}

struct full_message refuse_unknown_reader(const struct admin *admin, const struct head *request,
                                          struct slice key)
{
    return admin->options.token && is_secret(key, report_key(admin).text)
               ? refuse_other_origins(admin, request)
               : refuse_unknown_caller(admin, request);
}
