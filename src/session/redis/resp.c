#include "session/redis/resp.h"

#include <ctype.h>

#include "base/memory.h"

/* Far above any length that a server takes, and far below an overflow. */
#define LENGTH_LIMIT (INT64_C(1) << 40)
#define HEADER_LIMIT 24

static bool is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

static bool begin_line(struct resp_scanner *scanner, char type)
{
    *scanner = (struct resp_scanner){.type = type,
                                     .is_nested = scanner->values_due > 0,
                                     .values_due = GREATER(scanner->values_due, 1)};
    switch (type) {
    case '+':
    case '-':
    case '_':
    case '#':
    case ',':
    case '(':
        scanner->step = RESP_IN_TEXT;
        return true;
    case ':':
    case '$':
    case '!':
    case '=':
    case '*':
    case '~':
    case '%':
    case '|':
    case '>':
        scanner->step = RESP_IN_NUMBER;
        return true;
    default:
        return false;
    }
}

/* RESP3's streamed types, whose length is "?", are refused: no version of Redis sends them. */
static bool read_number(struct resp_scanner *scanner, char byte)
{
    if (is_digit(byte)) {
        scanner->number = LESSER(scanner->number * 10 + (byte - '0'), LENGTH_LIMIT);
        scanner->has_digits = true;
    } else if (byte == '\r' && scanner->has_digits) {
        scanner->step = RESP_AT_LINE_FEED;
    } else if (byte == '-' && !scanner->has_digits && !scanner->is_negative) {
        scanner->is_negative = true;
    } else {
        return false;
    }
    return true;
}

static bool end_line(struct resp_scanner *scanner)
{
    int64_t length = scanner->is_negative ? 0 : scanner->number;
    scanner->step = RESP_AT_TYPE;
    scanner->values_due--;
    switch (scanner->type) {
    case '$':
    case '!':
    case '=':
        scanner->step = scanner->is_negative ? RESP_AT_TYPE : RESP_IN_BULK;
        scanner->bulk_left = length + 2;
        return length < LENGTH_LIMIT;
    case '*':
    case '~':
        scanner->values_due += length;
        break;
    case '%':
        scanner->values_due += 2 * length;
        break;
    case '|':
        /* An attribute comes before the value that it describes, and is not counted. */
        scanner->values_due += 2 * length + 1;
        break;
    case '>':
        /* Nor is a push, which Redis before 7.2 can put inside the reply to EXEC. */
        scanner->values_due += length + scanner->is_nested;
        break;
    default:
        break;
    }
    return scanner->values_due < LENGTH_LIMIT;
}

/* Each pass takes one line and the bulk string that it announces, from wherever the last one ended.
 */
enum resp_status resp_scan(struct resp_scanner *scanner, struct slice *bytes)
{
    struct resp_scanner copy = *scanner; /* It can stay in registers. */
    const char *at = bytes->data, *end = at + bytes->length;
    bool is_valid = true, is_whole = false;
    while (at < end && is_valid && !is_whole) {
        if (copy.step == RESP_AT_TYPE)
            is_valid = begin_line(&copy, *at++);
        while (copy.step == RESP_IN_TEXT && at < end)
            copy.step = *at++ == '\r' ? RESP_AT_LINE_FEED : RESP_IN_TEXT;
        while (copy.step == RESP_IN_NUMBER && at < end && is_valid)
            is_valid = read_number(&copy, *at++);
        if (copy.step == RESP_AT_LINE_FEED && at < end)
            is_valid = *at++ == '\n' && end_line(&copy);
        if (copy.step == RESP_IN_BULK && is_valid) {
            int64_t count = LESSER(copy.bulk_left, (int64_t)(end - at));
            at += count;
            copy.bulk_left -= count;
            copy.step = copy.bulk_left ? RESP_IN_BULK : RESP_AT_TYPE;
        }
        is_whole = copy.step == RESP_AT_TYPE && !copy.values_due;
    }
    *scanner = copy;
    *bytes = slice_skip(*bytes, (size_t)(at - bytes->data));
    return !is_valid ? RESP_INVALID : is_whole ? RESP_WHOLE : RESP_PARTIAL;
}

/* Takes a line of a type's byte and a number. A negative number reads as -1. */
static enum resp_status take_header(struct slice *bytes, int64_t *number)
{
    size_t start = 1 + (bytes->length > 1 && bytes->data[1] == '-'), at = start;
    int64_t value = 0;
    for (; at < bytes->length && at < HEADER_LIMIT && is_digit(bytes->data[at]); at++)
        value = LESSER(value * 10 + (bytes->data[at] - '0'), LENGTH_LIMIT);
    *number = value;
    if (at >= bytes->length || (at + 1 == bytes->length && bytes->data[at] == '\r'))
        return RESP_PARTIAL;
    if (at == start || bytes->data[at] != '\r' || bytes->data[at + 1] != '\n')
        return RESP_INVALID;
    *number = start > 1 ? -1 : *number;
    *bytes = slice_skip(*bytes, at + 2);
    return RESP_WHOLE;
}

/* `word` is left absent if it is null. Nothing can be taken after one that is cut short. */
static enum resp_status take_word(struct slice *bytes, struct slice *word)
{
    int64_t length;
    if (bytes->length && bytes->data[0] != '$')
        return RESP_INVALID;
    enum resp_status status = take_header(bytes, &length);
    if (status != RESP_WHOLE || length < 0)
        return status;
    length = LESSER(length, RESP_WORD_LIMIT);
    if (bytes->length < (size_t)length + 2)
        return RESP_PARTIAL;
    *word = slice_first(*bytes, (size_t)length);
    *bytes = slice_skip(*bytes, (size_t)length + 2);
    return RESP_WHOLE;
}

/* Takes an inline command's next word, which may end in a quoted part. A word that only undoing
 * its quotes or escapes would spell is left absent. */
static bool take_inline_word(struct slice *line, struct slice *word)
{
    size_t at = 0, opened_at = 0;
    char quote = 0;
    bool is_plain = true;
    for (; at < line->length; at++) {
        char byte = line->data[at];
        if (quote ? byte == quote : byte == ' ' || byte == '\t' || byte == '\r')
            break;
        if (!quote && (byte == '"' || byte == '\'')) {
            quote = byte;
            opened_at = at;
        } else if (quote && byte == '\\' && at + 1 < line->length &&
                   (quote == '"' || line->data[at + 1] == '\'')) {
            is_plain = false;
            at++;
        }
    }
    if (quote && at == line->length)
        return false;
    if (is_plain && !opened_at)
        *word = slice_first(slice_skip(slice_first(*line, at), quote != 0), RESP_WORD_LIMIT);
    *line = slice_skip(*line, at + (quote != 0));
    return !line->length || isspace((unsigned char)line->data[0]);
}

static enum resp_status read_inline(struct slice bytes, struct resp_words *words)
{
    struct slice rest = slice_first(bytes, RESP_INLINE_LIMIT), line = slice_split(&rest, '\n');
    if (!rest.data)
        return bytes.length < RESP_INLINE_LIMIT ? RESP_PARTIAL : RESP_INVALID;
    /* To Redis such a line never ends. */
    if (memchr(line.data, '\0', line.length))
        return RESP_INVALID;
    words->inline_length = line.length + 1;
    while (line.length) {
        struct slice word = NO_SLICE;
        if (isspace((unsigned char)line.data[0])) {
            line = slice_skip(line, 1);
            continue;
        }
        if (!take_inline_word(&line, &word))
            return RESP_INVALID;
        if (words->count < RESP_WORDS)
            words->first[words->count] = word;
        words->count++;
    }
    return RESP_WHOLE;
}

enum resp_status resp_read_command(struct slice bytes, struct resp_words *words)
{
    *words = (struct resp_words){0};
    if (!bytes.length)
        return RESP_PARTIAL;
    if (bytes.data[0] != '*')
        return read_inline(bytes, words);
    enum resp_status status = take_header(&bytes, &words->count);
    words->count = GREATER(words->count, 0);
    for (int i = 0; status == RESP_WHOLE && i < LESSER(words->count, RESP_WORDS); i++) {
        status = take_word(&bytes, &words->first[i]);
        if (words->first[i].length == RESP_WORD_LIMIT)
            break;
    }
    return status;
}

enum resp_status resp_read_kind(struct slice bytes, struct slice *kind)
{
    int64_t count;
    *kind = NO_SLICE;
    enum resp_status status = take_header(&bytes, &count);
    if (status != RESP_WHOLE || count <= 0 || (bytes.length && bytes.data[0] != '$'))
        return status;
    return take_word(&bytes, kind);
}
