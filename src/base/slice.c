#include "base/slice.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "base/memory.h"

bool slice_matches(struct slice a, struct slice b)
{
    if (a.length != b.length || !a.length)
        return a.length == b.length;
    /* Names of one length mostly differ in their last letter, or not even in their case. */
    return ((a.data[a.length - 1] ^ b.data[b.length - 1]) & ~('a' - 'A')) == 0 &&
           (memcmp(a.data, b.data, a.length) == 0 || strncasecmp(a.data, b.data, a.length) == 0);
}

bool slice_starts_with(struct slice slice, struct slice prefix)
{
    return slice_matches(slice_first(slice, prefix.length), prefix);
}

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t';
}

struct slice slice_trim(struct slice slice)
{
    while (slice.length && is_blank(slice.data[0]))
        slice = slice_skip(slice, 1);
    while (slice.length && is_blank(slice.data[slice.length - 1]))
        slice.length--;
    return slice;
}

struct slice slice_skip_mark(struct slice text)
{
    struct slice mark = SLICE("\xef\xbb\xbf");
    return slice_starts_with(text, mark) ? slice_skip(text, mark.length) : text;
}

struct slice slice_split(struct slice *rest, char separator)
{
    struct slice first = *rest;
    const char *found = first.length ? memchr(first.data, separator, first.length) : NULL;
    if (!found) {
        *rest = NO_SLICE;
        return first;
    }
    first.length = (size_t)(found - first.data);
    *rest = (struct slice){found + 1, rest->length - first.length - 1};
    return first;
}

bool slice_has_token(struct slice list, struct slice token)
{
    while (list.data)
        if (slice_matches(slice_trim(slice_split(&list, ',')), token))
            return true;
    return false;
}

bool slice_to_integer(struct slice slice, int64_t *value)
{
    int64_t total = 0;
    for (size_t i = 0; i < slice.length; i++) {
        int digit = slice.data[i] - '0';
        if (digit < 0 || digit > 9)
            return false;
        total = total > (INT64_MAX - digit) / 10 ? INT64_MAX : total * 10 + digit;
    }
    *value = total;
    return slice.length > 0;
}

static char lower(char byte)
{
    return (char)(byte >= 'A' && byte <= 'Z' ? byte | ' ' : byte);
}

static inline bool matches_glob(struct slice text, struct slice glob, bool in_any_case)
{
    size_t at = 0, glob_at = 0;
    size_t star = SIZE_MAX, star_end = 0; /* Only the last star is ever worth going back to. */
    while (at < text.length) {
        bool more = glob_at < glob.length;
        if (more && glob.data[glob_at] == '*') {
            star = glob_at++;
            star_end = at;
        } else if (more && (glob.data[glob_at] == '?' || glob.data[glob_at] == text.data[at] ||
                            (in_any_case && lower(glob.data[glob_at]) == lower(text.data[at])))) {
            glob_at++;
            at++;
        } else if (star != SIZE_MAX) {
            glob_at = star + 1;
            at = ++star_end;
        } else {
            return false;
        }
    }
    while (glob_at < glob.length && glob.data[glob_at] == '*')
        glob_at++;
    return glob_at == glob.length;
}

bool slice_matches_glob(struct slice text, struct slice glob)
{
    return matches_glob(text, glob, false);
}

bool slice_matches_glob_in_any_case(struct slice text, struct slice glob)
{
    return matches_glob(text, glob, true);
}

char *slice_copy(struct slice slice)
{
    char *copy = xmalloc(slice.length + 1);
    if (slice.length)
        memcpy(copy, slice.data, slice.length);
    copy[slice.length] = '\0';
    return copy;
}

char *slice_unescape(struct slice segment)
{
    char *text = slice_copy(segment), *end = text;
    for (const char *at = text; *at; at++) {
        bool is_escape =
            *at == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]);
        long byte = is_escape ? strtol((char[]){at[1], at[2], '\0'}, NULL, 16) : 0;
        *end++ = (char)(byte ? byte : *at);
        at += byte ? 2 : 0;
    }
    *end = '\0';
    return text;
}
