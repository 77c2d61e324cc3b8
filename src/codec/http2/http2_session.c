#include "codec/http2/http2_session.h"

#include "codec/http2/http2_head.h"
#include "codec/http2/http2_memory.h"
#include "codec/http_reader.h"

#define FIELD_OVERHEAD 32
#define BLOCK_TIMEOUT_NS (60 * SECOND)

/* A larger buffer for fields is let go after each block. */
#define BLOCK_KEPT (4 * KIB)

/* A peer that does not answer the PING after a first GOAWAY gets the second after this long. */
#define DRAIN_WARNING_NS SECOND
#define DRAIN_PING ((const uint8_t *)"draining")

/* Frames that wait for a peer which does not read. */
#define UNSENT_FRAME_LIMIT 10000

/* Each stream's own window bounds what it holds, so the connection's need not. */
#define CONNECTION_WINDOW (1 << 30)

static struct http2_stream *stream_of(const struct http2_session *session, int32_t id)
{
    return nghttp2_session_get_stream_user_data(session->link.nghttp2, id);
}

static int64_t now_of(const struct http2_session *session)
{
    return session->link.runtime->now_ns;
}

/* For a callback to return. The GOAWAY is sent once nghttp2 has returned too. */
static int exceed(struct http2_session *session, const char *problem)
{
    session->problem = problem;
    return NGHTTP2_ERR_CALLBACK_FAILURE;
}

static bool is_too_frequent(struct http2_session *session, uint32_t *count)
{
    if (now_of(session) >= session->second_ends_ns) {
        session->second_ends_ns = now_of(session) + SECOND;
        session->resets = session->empty_frames = 0;
    }
    return ++*count > HTTP2_FRAME_RATE_LIMIT;
}

/* A server's resets answer our own requests, so only a client can send too many. */
static int count_reset(struct http2_session *session)
{
    return session->link.stage && is_too_frequent(session, &session->resets)
               ? exceed(session, "more than 10,000 streams were reset in a second")
               : 0;
}

static bool is_empty_frame(const nghttp2_frame_hd *header)
{
    if (header->type == NGHTTP2_DATA)
        return !header->length && !(header->flags & NGHTTP2_FLAG_END_STREAM);
    return header->type != NGHTTP2_HEADERS && header->type != NGHTTP2_CONTINUATION &&
           header->type != NGHTTP2_RST_STREAM && header->type != NGHTTP2_WINDOW_UPDATE;
}

static int on_begin_frame(nghttp2_session *nghttp2, const nghttp2_frame_hd *header, void *context)
{
    (void)nghttp2;
    struct http2_session *session = context;
    /* nghttp2 says no more of a block that it has found malformed. */
    if (header->type != NGHTTP2_CONTINUATION)
        session->block_deadline_ns = NEVER;
    if (header->type == NGHTTP2_RST_STREAM)
        return count_reset(session);
    return is_empty_frame(header) && is_too_frequent(session, &session->empty_frames)
               ? exceed(session, "more than 10,000 control frames came in a second")
               : 0;
}

static int on_invalid_frame(nghttp2_session *nghttp2, const nghttp2_frame *frame, int error,
                            void *context)
{
    (void)nghttp2, (void)frame;
    struct http2_session *session = context;
    session->malformed += error == NGHTTP2_ERR_HTTP_HEADER || error == NGHTTP2_ERR_HTTP_MESSAGING;
    session->block_deadline_ns = NEVER;
    return count_reset(session);
}

static int on_begin_block(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *context)
{
    (void)nghttp2, (void)frame;
    struct http2_session *session = context;
    session->block.length = session->block_size = 0;
    session->block_deadline_ns = now_of(session) + BLOCK_TIMEOUT_NS;
    return 0;
}

static int on_field(nghttp2_session *nghttp2, const nghttp2_frame *frame, const uint8_t *name,
                    size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
                    void *context)
{
    (void)nghttp2, (void)frame, (void)flags;
    struct http2_session *session = context;
    session->block_size += name_length + value_length + FIELD_OVERHEAD;
    if (session->block_size > HTTP_HEAD_LIMIT)
        return exceed(session, "a header list is larger than 64 KiB");
    struct field field = {{(const char *)name, name_length}, {(const char *)value, value_length}};
    /* nghttp2 1.52 takes a status below 100 for a final one, and lets a body follow it. */
    if (slice_is(field.name, ":status") && slice_starts_with(field.value, SLICE("0"))) {
        session->malformed++;
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    http2_block_add(&session->block, field.name, field.value);
    return 0;
}

/* This resets the stream. By default nghttp2 would drop the field, and pass the rest. */
static int on_invalid_field(nghttp2_session *nghttp2, const nghttp2_frame *frame,
                            const uint8_t *name, size_t name_length, const uint8_t *value,
                            size_t value_length, uint8_t flags, void *context)
{
    (void)nghttp2, (void)frame, (void)name, (void)name_length, (void)value, (void)value_length;
    (void)flags;
    struct http2_session *session = context;
    session->malformed++;
    return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

/* Its handshake takes several requests on one upstream connection, which streams cannot share. The
 * second form is NTLM inside Negotiate. */
static bool uses_ntlm(const struct head *request)
{
    struct slice credentials = head_get(request, SLICE("Authorization"));
    return slice_starts_with(credentials, SLICE("NTLM ")) ||
           slice_starts_with(credentials, SLICE("Negotiate TlRMTVNTUA"));
}

static int on_request(struct http2_session *session, int32_t id, bool ends_stream)
{
    nghttp2_session *nghttp2 = session->link.nghttp2;
    struct head *request = http2_parse_request(buffer_slice(&session->block), ends_stream);
    if (request && !uses_ntlm(request)) {
        nghttp2_session_set_stream_user_data(nghttp2, id,
                                             http2_stream_accept(&session->link, id, request));
        return 0;
    }
    session->malformed += !request;
    nghttp2_submit_rst_stream(nghttp2, NGHTTP2_FLAG_NONE, id,
                              request ? HTTP2_HTTP_1_1_REQUIRED : HTTP2_PROTOCOL_ERROR);
    head_release(request);
    return count_reset(session);
}

static int on_block(struct http2_session *session, const nghttp2_headers *frame)
{
    struct http2_stream *stream = stream_of(session, frame->hd.stream_id);
    bool ends_stream = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    int result = 0;
    if (frame->cat == NGHTTP2_HCAT_REQUEST)
        result = on_request(session, frame->hd.stream_id, ends_stream);
    else if (stream)
        http2_stream_on_block(stream, buffer_slice(&session->block), ends_stream);
    session->block_deadline_ns = NEVER;
    if (session->block.capacity > BLOCK_KEPT)
        buffer_deinit(&session->block);
    return result;
}

static void send_goaway(struct http2_session *session, enum http2_error code)
{
    nghttp2_session *nghttp2 = session->link.nghttp2;
    struct slice detail = slice_of(session->problem);
    nghttp2_submit_goaway(nghttp2, NGHTTP2_FLAG_NONE,
                          nghttp2_session_get_last_proc_stream_id(nghttp2), code,
                          (const uint8_t *)detail.data, detail.length);
    session->drain_deadline_ns = NEVER;
}

static void name_last_stream(struct http2_session *session)
{
    if (session->phase != HTTP2_WARNED)
        return;
    session->phase = HTTP2_DRAINING;
    send_goaway(session, HTTP2_NO_ERROR);
}

static int on_frame(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *context)
{
    (void)nghttp2;
    struct http2_session *session = context;
    uint8_t type = frame->hd.type, flags = frame->hd.flags;
    int result = type == NGHTTP2_HEADERS ? on_block(session, &frame->headers) : 0;
    struct http2_stream *stream =
        frame->hd.stream_id ? stream_of(session, frame->hd.stream_id) : NULL;
    if (stream && type == NGHTTP2_RST_STREAM)
        http2_stream_on_reset(stream, frame->rst_stream.error_code);
    else if (stream && type <= NGHTTP2_HEADERS && flags & NGHTTP2_FLAG_END_STREAM)
        http2_stream_on_end(stream);
    else if (type == NGHTTP2_SETTINGS)
        session->has_settings = true;
    else if (type == NGHTTP2_GOAWAY)
        session->link.is_spent = true;
    else if (type == NGHTTP2_PING && flags & NGHTTP2_FLAG_ACK)
        name_last_stream(session);
    return result;
}

static int on_data(nghttp2_session *nghttp2, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t length, void *context)
{
    (void)flags;
    struct http2_stream *stream = stream_of(context, id);
    nghttp2_session_consume_connection(nghttp2, length);
    if (stream)
        http2_stream_on_data(stream, (struct slice){(const char *)data, length});
    return 0;
}

static int on_sent(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *context)
{
    struct http2_session *session = context;
    struct http2_stream *stream =
        frame->hd.type <= NGHTTP2_HEADERS ? stream_of(session, frame->hd.stream_id) : NULL;
    if (stream)
        http2_stream_on_sent(stream, frame);
    if (frame->hd.type != NGHTTP2_GOAWAY)
        return 0;
    /* Its answer shows that the peer has read the GOAWAY. Submitted earlier, it would go first. */
    if (session->phase == HTTP2_WARNED)
        nghttp2_submit_ping(nghttp2, NGHTTP2_FLAG_NONE, DRAIN_PING);
    if (frame->goaway.error_code != HTTP2_NO_ERROR && session->phase != HTTP2_ENDED)
        session->problem = "the peer broke the rules of HTTP/2";
    return 0;
}

/* Otherwise the stream of a response that is too large to encode would stay open for ever. */
static int on_not_sent(nghttp2_session *nghttp2, const nghttp2_frame *frame, int error,
                       void *context)
{
    (void)context;
    if (frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat != NGHTTP2_HCAT_REQUEST &&
        error == NGHTTP2_ERR_FRAME_SIZE_ERROR)
        nghttp2_submit_rst_stream(nghttp2, NGHTTP2_FLAG_NONE, frame->hd.stream_id,
                                  HTTP2_INTERNAL_ERROR);
    return 0;
}

static int on_close(nghttp2_session *nghttp2, int32_t id, uint32_t code, void *context)
{
    (void)nghttp2;
    struct http2_stream *stream = stream_of(context, id);
    if (stream)
        http2_stream_on_close(stream, code);
    return 0;
}

static struct http2_session *session_of(struct multiplexer *multiplexer)
{
    return CONTAINER_OF(multiplexer, struct http2_session, link.multiplexer);
}

/* RFC 9113, 6.8. */
static bool drain(struct multiplexer *multiplexer)
{
    struct http2_session *session = session_of(multiplexer);
    if (session->phase != HTTP2_OPEN)
        return false;
    session->phase = HTTP2_WARNED;
    session->drain_deadline_ns = now_of(session) + DRAIN_WARNING_NS;
    nghttp2_submit_shutdown_notice(session->link.nghttp2);
    session->link.on_change(&session->link);
    return true;
}

static void terminate(struct multiplexer *multiplexer, enum http2_error code)
{
    http2_session_end(session_of(multiplexer), code,
                      (struct failure){.reason = closed_after_goaway});
}

static nghttp2_session_callbacks *callbacks_new(void)
{
    nghttp2_session_callbacks *callbacks;
    int failed = nghttp2_session_callbacks_new(&callbacks);
    INVARIANT(!failed);
    nghttp2_session_callbacks_set_on_begin_frame_callback(callbacks, on_begin_frame);
    nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(callbacks, on_invalid_frame);
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_block);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
    nghttp2_session_callbacks_set_on_invalid_header_callback(callbacks, on_invalid_field);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_sent);
    nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, on_not_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    return callbacks;
}

static nghttp2_option *options_new(void)
{
    nghttp2_option *options;
    int failed = nghttp2_option_new(&options);
    INVARIANT(!failed);
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    /* Values are trimmed instead, as they are in HTTP/1.1. */
    nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, 1);
    /* It is compared with a bound on the encoded size, which is well above the size itself. */
    nghttp2_option_set_max_send_header_block_length(options, 4 * HTTP_HEAD_LIMIT);
    /* nghttp2's own limit, of 33 a second, would cut off a client whose calls time out under a
     * fault. */
    nghttp2_option_set_stream_reset_rate_limit(options, UINT32_MAX, UINT32_MAX);
    return options;
}

void http2_session_init(struct http2_session *session, uint32_t stream_limit)
{
    struct http2_link *link = &session->link;
    link->multiplexer = (struct multiplexer){.drain = drain, .terminate = terminate};
    list_init(&link->streams);
    list_init(&link->owed);
    session->block_deadline_ns = session->drain_deadline_ns = NEVER;
    session->stream_limit = LESSER(stream_limit, HTTP2_STREAM_LIMIT);

    nghttp2_session_callbacks *callbacks = callbacks_new();
    nghttp2_option *options = options_new();
    nghttp2_mem allocator = http2_allocator();
    int failed = (link->stage ? nghttp2_session_server_new3 : nghttp2_session_client_new3)(
        &link->nghttp2, callbacks, session, options, &allocator);
    INVARIANT(!failed);
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(options);

    nghttp2_settings_entry settings[] = {
        link->stage ? (nghttp2_settings_entry){NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS,
                                               session->stream_limit}
                    : (nghttp2_settings_entry){NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HTTP_HEAD_LIMIT},
        {NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 1},
    };
    nghttp2_submit_settings(link->nghttp2, NGHTTP2_FLAG_NONE, settings, COUNT_OF(settings));
    nghttp2_session_set_local_window_size(link->nghttp2, NGHTTP2_FLAG_NONE, 0, CONNECTION_WINDOW);
}

void http2_session_deinit(struct http2_session *session, struct failure failure)
{
    http2_link_end_calls(&session->link, failure);
    nghttp2_session_del(session->link.nghttp2);
    http2_link_free_streams(&session->link);
    buffer_deinit(&session->block);
}

static void end_calls(struct http2_session *session, struct failure failure)
{
    session->phase = HTTP2_ENDED;
    session->block_deadline_ns = session->drain_deadline_ns = NEVER;
    session->link.is_spent = true;
    http2_link_end_calls(&session->link, failure);
    session->link.on_change(&session->link);
}

void http2_session_end(struct http2_session *session, enum http2_error code, struct failure failure)
{
    if (session->phase == HTTP2_ENDED)
        return;
    send_goaway(session, code);
    end_calls(session, failure);
}

static struct failure failure_of_problem(const struct http2_session *session)
{
    return (struct failure){.kind = FAILURE_PROTOCOL, .reason = session->problem};
}

static void end_for(struct http2_session *session, enum http2_error code, const char *problem)
{
    session->problem = session->problem ? session->problem : problem;
    http2_session_end(session, code, failure_of_problem(session));
}

void http2_session_read(struct http2_session *session, struct slice bytes)
{
    struct http2_link *link = &session->link;
    if (session->phase == HTTP2_ENDED)
        return;
    link->heard_ns = now_of(session);
    ssize_t result =
        nghttp2_session_mem_recv(link->nghttp2, (const uint8_t *)bytes.data, bytes.length);
    if (result == NGHTTP2_ERR_BAD_CLIENT_MAGIC)
        end_for(session, HTTP2_PROTOCOL_ERROR, "the preface is malformed");
    else if (result < 0)
        end_for(session, HTTP2_ENHANCE_YOUR_CALM, "too many control frames came at once");
    else if (nghttp2_session_get_outbound_queue_size(link->nghttp2) > UNSENT_FRAME_LIMIT)
        end_for(session, HTTP2_ENHANCE_YOUR_CALM, "more than 10,000 frames are unread");
    link->on_change(link);
}

bool http2_session_write(struct http2_session *session, struct buffer *out, size_t enough)
{
    if (now_of(session) >= session->block_deadline_ns)
        end_for(session, HTTP2_ENHANCE_YOUR_CALM, "a header list took more than a minute");
    if (now_of(session) >= session->drain_deadline_ns)
        name_last_stream(session);
    http2_link_give_credit(&session->link);
    ssize_t length = 1;
    for (const uint8_t *bytes; out->length < enough && (length = nghttp2_session_mem_send(
                                                            session->link.nghttp2, &bytes)) > 0;)
        buffer_append(out, (struct slice){(const char *)bytes, (size_t)length});
    INVARIANT(length >= 0);
    /* nghttp2 has sent a GOAWAY of its own. */
    if (session->problem && session->phase != HTTP2_ENDED)
        end_calls(session, failure_of_problem(session));
    return length > 0;
}

bool http2_session_is_over(const struct http2_session *session)
{
    nghttp2_session *nghttp2 = session->link.nghttp2;
    return session->phase == HTTP2_ENDED ||
           (!nghttp2_session_want_read(nghttp2) && !nghttp2_session_want_write(nghttp2));
}

/* Where the server allows no stream, one waits in nghttp2. Dialling again would find the same. */
bool http2_session_has_room(const struct http2_session *session)
{
    const struct http2_link *link = &session->link;
    uint32_t limit =
        nghttp2_session_get_remote_settings(link->nghttp2, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
    limit = link->cause ? 1 : LESSER(GREATER(limit, 1), HTTP2_STREAM_LIMIT);
    return !link->is_spent && link->multiplexer.stream_count < limit &&
           nghttp2_session_check_request_allowed(link->nghttp2);
}

void http2_session_limit_streams(struct http2_session *session, uint32_t limit)
{
    limit = LESSER(limit, HTTP2_STREAM_LIMIT);
    if (limit == session->stream_limit || session->phase == HTTP2_ENDED)
        return;
    session->stream_limit = limit;
    nghttp2_settings_entry setting = {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, limit};
    nghttp2_submit_settings(session->link.nghttp2, NGHTTP2_FLAG_NONE, &setting, 1);
    session->link.on_change(&session->link);
}
