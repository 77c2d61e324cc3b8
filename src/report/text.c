#include "report/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "core/redis_url.h"
#include "result/result.h"

/* U+202A to U+202E, and U+2066 to U+2069: they would reorder the text that follows. */
static bool is_bidi_control(const unsigned char *at)
{
    return at[0] == 0xe2 && ((at[1] == 0x80 && at[2] >= 0xaa && at[2] <= 0xae) ||
                             (at[1] == 0x81 && at[2] >= 0xa6 && at[2] <= 0xa9));
}

void text_append_plain(struct buffer *out, struct slice text)
{
    struct buffer masked = {0}, valid = {0};
    redis_append_masked(&masked, text);
    buffer_append_utf8(&valid, buffer_slice(&masked));
    buffer_deinit(&masked);
    const unsigned char *bytes = (const unsigned char *)buffer_slice(&valid).data;
    for (size_t i = 0; i < valid.length; i++) {
        if (bytes[i] == 0xc2 && bytes[i + 1] < 0xa0)
            buffer_format(out, "\\u%04X", bytes[++i]);
        else if (is_bidi_control(bytes + i))
            buffer_format(out, "\\u%04X",
                          0x2000 | (bytes[i + 1] & 0x3f) << 6 | (bytes[i + 2] & 0x3f)),
                i += 2;
        else if (bytes[i] == '\t')
            buffer_append(out, SLICE(" "));
        else if (bytes[i] < ' ' || bytes[i] == 0x7f)
            buffer_format(out, "\\x%02X", bytes[i]);
        else
            buffer_append(out, (struct slice){valid.data + i, 1});
    }
    buffer_deinit(&valid);
}

void text_append_markdown(struct buffer *out, const char *text)
{
    struct buffer plain = {0};
    text_append_plain(&plain, slice_of(text));
    for (size_t i = 0; i < plain.length; i++)
        buffer_format(out, strchr("\\`*_[]<>|~&#$!", plain.data[i]) ? "\\%c" : "%c", plain.data[i]);
    buffer_deinit(&plain);
}

void text_append_xml(struct buffer *out, const char *text)
{
    for (; *text; text++) {
        /* XML has no way to write most control characters, nor U+FFFE and U+FFFF. */
        bool is_no_character =
            !strncmp(text, "\xef\xbf\xbe", 3) || !strncmp(text, "\xef\xbf\xbf", 3);
        if (is_no_character || ((unsigned char)*text < ' ' && !strchr("\t\n\r", *text)))
            buffer_append(out, SLICE("\xef\xbf\xbd"));
        else
            buffer_format(out, strchr("<>&\"\t\n\r", *text) ? "&#%d;" : "%c", *text);
        text += is_no_character ? 2 : 0;
    }
}

void text_append_html(struct buffer *out, struct slice lines)
{
    while (lines.data) {
        struct buffer plain = {0};
        text_append_plain(&plain, slice_split(&lines, '\n'));
        text_append_xml(out, buffer_slice(&plain).data);
        buffer_append(out, lines.length ? SLICE("\n") : SLICE(""));
        buffer_deinit(&plain);
    }
}

static bool is_plain(const char *text)
{
    struct buffer plain = {0};
    text_append_plain(&plain, slice_of(text));
    bool is_same = slice_is(buffer_slice(&plain), text);
    buffer_deinit(&plain);
    return is_same;
}

/* A report cannot show such bytes, but any shell can make them. */
static void append_printf_word(struct buffer *out, const char *word)
{
    buffer_append(out, SLICE("\"$(printf '"));
    for (const unsigned char *byte = (const unsigned char *)word; *byte; byte++)
        buffer_format(out, isalnum(*byte) || strchr(" ./=", *byte) ? "%c" : "\\%03o", *byte);
    buffer_append(out, SLICE("')\""));
}

static void append_word(struct buffer *out, const char *word)
{
    static const char safe[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789%+,-./:=@_";
    if (*word && !word[strspn(word, safe)]) {
        buffer_append(out, slice_of(word));
        return;
    }
    if (!is_plain(word)) {
        append_printf_word(out, word);
        return;
    }
    buffer_append(out, SLICE("'"));
    for (; *word; word++)
        buffer_format(out, *word == '\'' ? "'\\%c'" : "%c", *word);
    buffer_append(out, SLICE("'"));
}

void text_append_shell_word(struct buffer *out, const char *word)
{
    struct buffer masked = {0};
    redis_append_masked(&masked, slice_of(word));
    append_word(out, buffer_slice(&masked).data);
    buffer_deinit(&masked);
}

/* Returns the bytes that fit in `limit` columns, and sets `width` to the columns they take.
 * `wcwidth` would need a UTF-8 locale, which many containers lack. */
static size_t measure(struct slice text, size_t limit, size_t *width)
{
    size_t length = 0;
    for (*width = 0; length < text.length;) {
        utf8proc_int32_t character;
        utf8proc_ssize_t size =
            utf8proc_iterate((const utf8proc_uint8_t *)text.data + length,
                             (utf8proc_ssize_t)(text.length - length), &character);
        size_t columns = size > 0 ? (size_t)utf8proc_charwidth(character) : 1;
        if (*width + columns > limit)
            break;
        *width += columns;
        length += size > 0 ? (size_t)size : 1;
    }
    return length;
}

size_t text_width(struct slice text)
{
    size_t width;
    measure(text, SIZE_MAX, &width);
    return width;
}

struct slice text_cut(struct slice text, size_t width)
{
    return slice_first(text, measure(text, width, &width));
}

char *text_of_value(const json_t *value)
{
    return json_is_string(value) ? xstrdup(json_string_value(value))
                                 : result_dump(value ? value : json_null(), 0);
}

void text_append_shell_pair(struct buffer *out, const char *flag, const char *name,
                            const json_t *value)
{
    char *text = text_of_value(value), *pair = xformat("%s=%s", name, text);
    buffer_format(out, " %s ", flag);
    text_append_shell_word(out, pair);
    free(pair);
    free(text);
}
