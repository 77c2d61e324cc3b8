/* A growing run of bytes. A zeroed buffer is empty and owns nothing. */
#pragma once

#include "base/memory.h"
#include "base/slice.h"

struct buffer {
    char *data; /* Followed by a NUL once anything has been appended. */
    size_t length;
    size_t capacity;
};

void buffer_append(struct buffer *buffer, struct slice bytes);
void buffer_format(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);

/* For where `buffer_format` shows in a profile. */
void buffer_append_decimal(struct buffer *buffer, uint64_t number);

/* Appends `bytes` as valid UTF-8, with U+FFFD in place of each byte that is not. */
void buffer_append_utf8(struct buffer *buffer, struct slice bytes);

/* Drops the first `count` bytes. */
void buffer_consume(struct buffer *buffer, size_t count);

/* Frees the memory, and leaves the buffer empty and usable. */
void buffer_deinit(struct buffer *buffer);

static inline struct slice buffer_slice(const struct buffer *buffer)
{
    return (struct slice){buffer->data ? buffer->data : "", buffer->length};
}
