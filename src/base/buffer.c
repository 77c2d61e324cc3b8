#include "base/buffer.h"

#include <stdio.h>
#include <stdlib.h>

static char *reserve(struct buffer *buffer, size_t more)
{
    size_t needed = buffer->length + more + 1;
    if (needed > buffer->capacity)
        buffer->data = array_reserve(buffer->data, GREATER(needed, 64), &buffer->capacity, 1);
    return buffer->data + buffer->length;
}

void buffer_append(struct buffer *buffer, struct slice bytes)
{
    char *end = reserve(buffer, bytes.length);
    if (bytes.length)
        memcpy(end, bytes.data, bytes.length);
    end[bytes.length] = '\0';
    buffer->length += bytes.length;
}

void buffer_append_decimal(struct buffer *buffer, uint64_t number)
{
    char digits[20], *end = digits + sizeof(digits), *first = end;
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    buffer_append(buffer, (struct slice){first, (size_t)(end - first)});
}

void buffer_format(struct buffer *buffer, const char *format, ...)
{
    for (size_t room = 32;;) {
        char *end = reserve(buffer, room);
        room = buffer->capacity - buffer->length;
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf(end, room, format, arguments);
        va_end(arguments);
        INVARIANT(length >= 0);
        if ((size_t)length < room) {
            buffer->length += (size_t)length;
            return;
        }
        room = (size_t)length;
    }
}

/* The length of the well-formed UTF-8 sequence that starts `bytes`, or 0. */
static size_t utf8_length(struct slice bytes)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    unsigned char first = (unsigned char)bytes.data[0];
    if (first < 0x80)
        return 1;
    size_t length = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
    if (first < 0xc0 || first > 0xf4 || length > bytes.length)
        return 0;
    uint32_t code = first & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes.data[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes.data[i] & 0x3f);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < smallest[length] || code > 0x10ffff || surrogate ? 0 : length;
}

void buffer_append_utf8(struct buffer *buffer, struct slice bytes)
{
    while (bytes.length) {
        size_t length = utf8_length(bytes);
        buffer_append(buffer, length ? slice_first(bytes, length) : SLICE("\xef\xbf\xbd"));
        bytes = slice_skip(bytes, GREATER(length, 1));
    }
}

void buffer_consume(struct buffer *buffer, size_t count)
{
    if (!count)
        return;
    buffer->length -= count;
    memmove(buffer->data, buffer->data + count, buffer->length + 1);
}

void buffer_deinit(struct buffer *buffer)
{
    if (buffer->data) /* Most that a request ends were never used, and the call shows. */
        free(buffer->data);
    *buffer = (struct buffer){0};
}
