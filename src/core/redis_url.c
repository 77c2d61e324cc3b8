#include "core/redis_url.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#define DEFAULT_PORT 6379

/* 0 if it does not start with one. */
static size_t scheme_length(struct slice text)
{
    static const char *const schemes[] = {"redis://", "rediss://", "valkey://", "valkeys://", NULL};
    for (const char *const *scheme = schemes; *scheme; scheme++)
        if (slice_starts_with(text, slice_of(*scheme)))
            return strlen(*scheme);
    return 0;
}

bool redis_url_is_meant(struct slice text)
{
    return slice_starts_with(slice_trim(text), SLICE("redis")) ||
           slice_starts_with(slice_trim(text), SLICE("valkey"));
}

/* Up to the last @ and with it, since people do not escape one in a password. */
static size_t credentials_length(struct slice rest)
{
    while (rest.length && rest.data[rest.length - 1] != '@')
        rest.length--;
    return rest.length;
}

static bool copy_unescaped(struct slice text, char *into, size_t size)
{
    char *plain = slice_unescape(text);
    bool fits = (size_t)snprintf(into, size, "%s", plain) < size;
    free(plain);
    return fits;
}

static bool read_credentials(struct slice text, struct redis_url *url)
{
    struct slice user = slice_split(&text, ':');
    /* As for redis-cli, a word alone is the password. */
    return text.data ? copy_unescaped(user, url->user, sizeof(url->user)) &&
                           copy_unescaped(text, url->password, sizeof(url->password))
                     : copy_unescaped(user, url->password, sizeof(url->password));
}

static bool is_host(struct slice host)
{
    for (size_t i = 0; i < host.length; i++)
        if (!isalnum((unsigned char)host.data[i]) &&
            (!host.data[i] || !strchr(".-_:", host.data[i])))
            return false;
    return host.length > 0 && host.length < 254;
}

bool redis_url_parse(struct slice text, struct redis_url *url, struct error *error)
{
    text = slice_trim(text);
    *url = (struct redis_url){.has_tls = slice_starts_with(text, SLICE("rediss")) ||
                                         slice_starts_with(text, SLICE("valkeys"))};
    struct slice rest = slice_skip(text, scheme_length(text)), host = NO_SLICE;
    size_t credentials = credentials_length(rest);
    if (credentials && !read_credentials(slice_first(rest, credentials - 1), url))
        return error_set(error, ERROR_INPUT, "the user or the password is too long");
    rest = slice_skip(rest, credentials);
    struct slice authority = slice_split(&rest, '/');
    int64_t port = -1;
    if (!scheme_length(text) || !authority.length || !authority_split(authority, &host, &port) ||
        !is_host(host) || port == 0 || (rest.length && !slice_to_integer(rest, &url->database)))
        return error_set(error, ERROR_INPUT,
                         "expected redis://HOST, or rediss:// for TLS, with an optional :PORT and "
                         "/DATABASE; a password goes in " REDIS_PASSWORD_VARIABLE);
    snprintf(url->host, sizeof(url->host), "%.*s", SLICE_ARGS(host));
    url->port = port < 0 ? DEFAULT_PORT : (uint16_t)port;
    snprintf(url->text, sizeof(url->text), "redis%s://%.*s%s%.*s", url->has_tls ? "s" : "",
             SLICE_ARGS(authority), rest.length ? "/" : "", SLICE_ARGS(rest));
    return true;
}

/* A password may hold spaces and quotes, so a URL is taken to run to the end of the line, or to a
 * quote with no @ in the rest of its word. */
static struct slice reach_of(struct slice rest)
{
    size_t quote = SIZE_MAX, end = 0;
    for (; end < rest.length && rest.data[end] != '\n'; end++) {
        if (rest.data[end] == ' ' && quote != SIZE_MAX)
            break;
        if (rest.data[end] == '"' || rest.data[end] == '@')
            quote = rest.data[end] == '@' ? SIZE_MAX : LESSER(quote, end);
    }
    return slice_first(rest, LESSER(quote, end));
}

/* Some clients take the password in the query. */
static void append_masked_url(struct buffer *out, struct slice rest)
{
    size_t credentials = credentials_length(rest);
    if (credentials)
        buffer_append(out, SLICE("***@"));
    rest = slice_skip(rest, credentials);
    struct slice query = slice_split(&rest, ' '), place = slice_split(&query, '?');
    buffer_append(out, place);
    buffer_append(out, slice_of(query.data ? "?***" : ""));
    buffer_append(out, slice_of(rest.data ? " " : ""));
    buffer_append(out, rest);
}

void redis_append_masked(struct buffer *out, struct slice text)
{
    size_t done = 0;
    for (size_t at = 0; at < text.length; at++) {
        size_t start = at + scheme_length(slice_skip(text, at));
        if (start == at)
            continue;
        struct slice rest = reach_of(slice_skip(text, start));
        buffer_append(out, (struct slice){text.data + done, start - done});
        append_masked_url(out, rest);
        done = start + rest.length;
        at = done - 1;
    }
    buffer_append(out, slice_skip(text, done));
}
