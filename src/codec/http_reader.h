/* Reads HTTP/1 messages from bytes, however they are split. It does no I/O. */
#pragma once

#include <llhttp.h>

#include "base/buffer.h"
#include "codec/chunk_line.h"
#include "codec/http_head.h"
#include "core/call.h"

/* For a head, and for trailers. */
#define HTTP_HEAD_LIMIT (64 * KIB)

enum http_read {
    HTTP_READ_MORE, /* All the input was taken, and the message goes on. */
    HTTP_READ_DONE, /* A message ended. What follows it is left in the input. */
    HTTP_READ_ERROR,
};

struct http_reader {
    /* Gets HEAD, then DATA, then END, and takes over each. An interim response is a HEAD alone, and
     * so is an upgrade, whose END comes when the tunnel closes. */
    void (*on_message)(struct http_reader *reader, struct message message);
    const struct head *request; /* Set it before reading a response. NULL when reading requests. */

    struct http_framing framing; /* Of the latest head. */
    const char *problem;         /* After an error: static text. */
    bool is_too_large;

    enum { HEAD_FIRST_WORD, HEAD_FIRST_LINE, HEAD_FIELDS } head_part; /* Of a head that is split. */
    bool in_body;
    struct buffer text; /* The part of a head, or of trailers, that has come so far. */
    int64_t bytes_left; /* Of a body whose length was stated. */

    /* Of a chunked body. */
    llhttp_t parser;
    enum chunk_line chunk_line; /* CHUNK_LINE_END outside a line that starts a chunk. */
    bool in_trailers;
    struct buffer data;   /* The body's bytes in the input under way. */
    struct slice pending; /* The same, while they are one run. */
    size_t overhead;      /* Framing bytes since the last byte of body. */
};

void http_reader_init(struct http_reader *reader,
                      void (*on_message)(struct http_reader *, struct message));
void http_reader_deinit(struct http_reader *reader);

/* After an error, the reader must not be fed again. */
enum http_read http_reader_feed(struct http_reader *reader, struct slice *input);

/* Tells it that the peer closed in good order. Returns true if that ended the message. */
bool http_reader_finish(struct http_reader *reader);

/* Whether it has no part of any message. */
static inline bool http_reader_is_idle(const struct http_reader *reader)
{
    return !reader->in_body && !reader->text.length;
}
