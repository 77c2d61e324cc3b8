#include "codec/http_reader.h"

static struct http_reader *reader_of(llhttp_t *parser)
{
    return CONTAINER_OF(parser, struct http_reader, parser);
}

/* Many small chunks in one read become one message. */
static int on_body(llhttp_t *parser, const char *data, size_t length)
{
    struct http_reader *reader = reader_of(parser);
    if (reader->pending.length)
        buffer_append(&reader->data, reader->pending);
    reader->pending = (struct slice){data, length};
    return 0;
}

static void pass_data(struct http_reader *reader, struct slice data)
{
    if (data.length)
        reader->on_message(reader, (struct message){.kind = MESSAGE_DATA, .data = blob_new(data)});
}

static void flush_body(struct http_reader *reader)
{
    struct slice data = reader->pending;
    if (reader->data.length) {
        buffer_append(&reader->data, data);
        data = buffer_slice(&reader->data);
    }
    if (data.length)
        reader->overhead = 0;
    pass_data(reader, data);
    reader->pending = NO_SLICE;
    buffer_deinit(&reader->data);
}

/* Versions of llhttp differ on trailers, so it stops before them. */
static int on_chunk_header(llhttp_t *parser)
{
    reader_of(parser)->in_trailers = parser->content_length == 0;
    return reader_of(parser)->in_trailers ? HPE_PAUSED : 0;
}

static int on_chunk_complete(llhttp_t *parser)
{
    reader_of(parser)->chunk_line = CHUNK_LINE_START;
    return HPE_PAUSED;
}

static const llhttp_settings_t settings = {
    .on_body = on_body,
    .on_chunk_header = on_chunk_header,
    .on_chunk_complete = on_chunk_complete,
};

void http_reader_init(struct http_reader *reader,
                      void (*on_message)(struct http_reader *, struct message))
{
    *reader = (struct http_reader){.on_message = on_message};
}

void http_reader_deinit(struct http_reader *reader)
{
    buffer_deinit(&reader->text);
    buffer_deinit(&reader->data);
}

static enum http_read fail(struct http_reader *reader, const char *problem)
{
    reader->problem = problem;
    return HTTP_READ_ERROR;
}

static enum http_read fail_too_large(struct http_reader *reader)
{
    reader->is_too_large = true;
    return fail(reader, reader->in_body ? "the trailers are larger than 64 KiB"
                                        : "the head is larger than 64 KiB");
}

static enum http_read end_message(struct http_reader *reader, struct head *trailers)
{
    buffer_deinit(&reader->text);
    reader->in_body = reader->in_trailers = false;
    reader->on_message(reader, (struct message){.kind = MESSAGE_END, .head = trailers});
    return HTTP_READ_DONE;
}

/* llhttp 8.1 refuses most extensions, so it is given only the size and the CR. */
static llhttp_errno_t read_chunk_line(struct http_reader *reader, struct slice *input)
{
    const char *byte = input->data;
    *input = slice_skip(*input, 1);
    reader->chunk_line = chunk_line_step(reader->chunk_line, *byte);
    if (reader->chunk_line == CHUNK_LINE_SIZE || reader->chunk_line == CHUNK_LINE_END)
        return llhttp_execute(&reader->parser, byte, 1);
    return reader->chunk_line == CHUNK_LINE_BAD ? HPE_INVALID_CHUNK_SIZE : HPE_OK;
}

/* Reads up to the next chunk, or to the trailers, for which it returns HPE_PAUSED. */
static llhttp_errno_t read_content(struct http_reader *reader, struct slice *input)
{
    llhttp_t *parser = &reader->parser;
    llhttp_errno_t result = llhttp_execute(parser, input->data, input->length);
    *input = slice_skip(*input, result == HPE_PAUSED
                                    ? (size_t)(llhttp_get_error_pos(parser) - input->data)
                                    : input->length);
    if (result != HPE_PAUSED || reader->chunk_line == CHUNK_LINE_END)
        return result;
    llhttp_resume(parser);
    return HPE_OK;
}

static enum http_read read_chunks(struct http_reader *reader, struct slice *input)
{
    llhttp_errno_t result = HPE_OK;
    size_t length = input->length;
    while (input->length && result == HPE_OK)
        result = reader->chunk_line == CHUNK_LINE_END ? read_content(reader, input)
                                                      : read_chunk_line(reader, input);
    if (result != HPE_OK && result != HPE_PAUSED)
        return fail(reader, "the body's chunks are malformed");

    reader->overhead += length - input->length;
    flush_body(reader);
    return reader->overhead > 2 * HTTP_HEAD_LIMIT ? fail_too_large(reader) : HTTP_READ_MORE;
}

/* A body of a stated length, or one that lasts until the connection closes. */
static enum http_read read_plain_body(struct http_reader *reader, struct slice *input)
{
    bool is_sized = reader->framing.body == HTTP_BODY_SIZED;
    size_t length = input->length;
    if (is_sized) {
        length = (size_t)LESSER((int64_t)length, reader->bytes_left);
        reader->bytes_left -= (int64_t)length;
    }
    pass_data(reader, slice_first(*input, length));
    *input = slice_skip(*input, length);
    return is_sized && !reader->bytes_left ? end_message(reader, NULL) : HTTP_READ_MORE;
}

/* The byte `back` places before `input.data[at]`, which may be in what came earlier; or 0. */
static char byte_before(const struct buffer *earlier, struct slice input, size_t at, size_t back)
{
    if (back <= at)
        return input.data[at - back];
    if (back - at > earlier->length)
        return '\0';
    return earlier->data[earlier->length - (back - at)];
}

enum scan { SCAN_MORE, SCAN_END, SCAN_BARE_LF };

/* Sets `length` to how much of the input belongs to a head, or to trailers: up to a blank line. */
static enum scan scan_head(const struct buffer *earlier, struct slice input, size_t *length)
{
    const char *end = input.data + input.length;
    for (const char *at = input.data; (at = memchr(at, '\n', (size_t)(end - at))); at++) {
        size_t index = (size_t)(at - input.data);
        *length = index + 1;
        if (byte_before(earlier, input, index, 1) != '\r')
            return SCAN_BARE_LF;
        if (byte_before(earlier, input, index, 2) == '\n' || earlier->length + index == 1)
            return SCAN_END;
    }
    *length = input.length;
    return SCAN_MORE;
}

static enum http_read read_trailers(struct http_reader *reader, struct slice *input)
{
    size_t length;
    enum scan scan = scan_head(&reader->text, *input, &length);
    struct slice text = slice_first(*input, length);
    *input = slice_skip(*input, length);
    if (reader->text.length + length > HTTP_HEAD_LIMIT)
        return fail_too_large(reader);
    if (scan == SCAN_MORE || reader->text.length) {
        buffer_append(&reader->text, text);
        text = buffer_slice(&reader->text);
    }
    if (slice_is(text, "\r\n"))
        return end_message(reader, NULL);
    if (scan == SCAN_MORE && (text.length < 2 || text.data[0] != '\r'))
        return HTTP_READ_MORE;
    struct head *trailers =
        scan == SCAN_END ? http_parse_trailers(slice_first(text, text.length - strlen("\r\n")))
                         : NULL;
    return trailers ? end_message(reader, trailers) : fail(reader, "a trailer is malformed");
}

/* llhttp reads only chunks. It can be brought to them only by a head, and the real one
 * may hold what it wrongly refuses. */
static void begin_chunks(struct http_reader *reader)
{
    struct slice head = reader->request
                            ? SLICE("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
                            : SLICE("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n");
    llhttp_init(&reader->parser, reader->request ? HTTP_RESPONSE : HTTP_REQUEST, &settings);
    llhttp_errno_t result = llhttp_execute(&reader->parser, head.data, head.length);
    INVARIANT(result == HPE_OK);
    reader->chunk_line = CHUNK_LINE_START;
    reader->overhead = 0;
}

/* Checks the first line as it comes, so that a peer which is not speaking HTTP is not waited for.
 * `piece` is the end of the text so far. */
static const char *check_start(struct http_reader *reader, struct slice piece)
{
    struct slice text = buffer_slice(&reader->text);
    if (reader->head_part == HEAD_FIRST_WORD) {
        struct slice rest = piece, word = slice_split(&rest, ' '), start = SLICE("HTTP/");
        if (reader->request
                ? !slice_equals(slice_first(text, start.length), slice_first(start, text.length))
                : word.length && !is_token(word))
            return "the head is malformed";
        reader->head_part = rest.data ? HEAD_FIRST_LINE : HEAD_FIRST_WORD;
    }
    if (reader->head_part == HEAD_FIELDS || !memchr(piece.data, '\n', piece.length))
        return NULL;
    reader->head_part = HEAD_FIELDS;
    return http_check_first_line(text, reader->request);
}

static enum http_read end_head(struct http_reader *reader, struct slice last_piece)
{
    struct slice text = reader->text.length ? buffer_slice(&reader->text) : last_piece;
    struct head *head = http_parse_head(text, reader->request, &reader->framing, &reader->problem);
    if (!head)
        return HTTP_READ_ERROR;
    buffer_deinit(&reader->text);
    reader->bytes_left = head->length;
    bool has_no_end = head->upgrade || (reader->request && head->status < 200);
    reader->on_message(reader, (struct message){.kind = MESSAGE_HEAD, .head = head});
    if (has_no_end)
        return HTTP_READ_DONE;
    if (reader->framing.body == HTTP_BODY_CHUNKED)
        begin_chunks(reader);
    reader->in_body = true;
    return reader->framing.body == HTTP_BODY_NONE ? end_message(reader, NULL) : HTTP_READ_MORE;
}

static enum http_read read_head(struct http_reader *reader, struct slice *input)
{
    if (!reader->text.length) {
        while (input->length && (input->data[0] == '\r' || input->data[0] == '\n'))
            *input = slice_skip(*input, 1);
        reader->head_part = HEAD_FIRST_WORD;
    }
    if (!input->length)
        return HTTP_READ_MORE;

    size_t length;
    enum scan scan = scan_head(&reader->text, *input, &length);
    struct slice piece = slice_first(*input, length);
    *input = slice_skip(*input, length);
    if (reader->text.length + length > HTTP_HEAD_LIMIT)
        return fail_too_large(reader);
    if (scan == SCAN_BARE_LF)
        return fail(reader, "a line does not end in CRLF");
    if (scan == SCAN_MORE || reader->text.length)
        buffer_append(&reader->text, piece);
    if (scan == SCAN_END)
        return end_head(reader, piece);
    const char *problem = check_start(reader, piece);
    return problem ? fail(reader, problem) : HTTP_READ_MORE;
}

enum http_read http_reader_feed(struct http_reader *reader, struct slice *input)
{
    enum http_read result = reader->in_body ? HTTP_READ_MORE : read_head(reader, input);
    if (result != HTTP_READ_MORE || !reader->in_body)
        return result;
    if (reader->framing.body != HTTP_BODY_CHUNKED)
        return read_plain_body(reader, input);
    if (!reader->in_trailers)
        result = read_chunks(reader, input);
    return result == HTTP_READ_MORE && reader->in_trailers && input->length
               ? read_trailers(reader, input)
               : result;
}

bool http_reader_finish(struct http_reader *reader)
{
    return reader->in_body && reader->framing.body == HTTP_BODY_UNTIL_CLOSE &&
           end_message(reader, NULL) == HTTP_READ_DONE;
}
