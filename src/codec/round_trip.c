#include "codec/round_trip.h"

#include <ctype.h>

#include "codec/http2/http2_head.h"
#include "codec/http_writer.h"
#include "core/downstream.h"
#include "core/message/grpc.h"

/* Ends `fields`. */
static struct buffer block_of(struct http2_fields *fields)
{
    struct buffer block = {0};
    for (size_t i = 0; i < fields->count; i++) {
        struct slice name = {(char *)fields->items[i].name, fields->items[i].namelen};
        struct slice value = {(char *)fields->items[i].value, fields->items[i].valuelen};
        http2_block_add(&block, name, value);
        char *copy = block.data + block.length - value.length - name.length;
        for (size_t at = 0; at < name.length; at++)
            copy[at] = (char)tolower((unsigned char)copy[at]);
    }
    http2_fields_deinit(fields);
    return block;
}

static struct head *reread_request(const struct head *request, const char **problem)
{
    struct buffer bytes = {0};
    struct head *read;
    if (request->is_http2) {
        struct http2_fields fields;
        http2_fields_of_request(&fields, request, false);
        bytes = block_of(&fields);
        read = http2_parse_request(buffer_slice(&bytes),
                                   request->length == 0 || request->length == LENGTH_NONE);
        *problem = "it is malformed for HTTP/2";
    } else {
        http_write_request(&bytes, request);
        read = http_parse_head(buffer_slice(&bytes), NULL, &(struct http_framing){0}, problem);
    }
    buffer_deinit(&bytes);
    return read;
}

struct head *round_trip_request(struct head *request, const char **problem)
{
    /* One from outside has been through the same reader already. */
    if (request->downstream && !request->is_http2)
        return head_retain(request);
    /* A queued write may be an HTTP/1.0 caller's, with no Host. */
    struct head *written = head_get(request, SLICE("Host")).data
                               ? head_retain(request)
                               : head_with(request, SLICE("Host"), SLICE(""));
    struct head *read = reread_request(written, problem);
    head_release(written);
    if (read)
        read->downstream = downstream_retain(request->downstream);
    return read;
}

static bool survives_http1(const struct head *response, const struct head *request)
{
    for (size_t i = 0; i < response->field_count; i++)
        if (http_is_hop_by_hop(response->fields[i].name) ||
            slice_matches(response->fields[i].name, SLICE("Upgrade")))
            return false;
    return !response->is_open_ended && response->length != LENGTH_NONE &&
           head_has_body(response, request);
}

struct head *round_trip_response(struct head *response, const struct head *request, bool is_last,
                                 const char **problem)
{
    if (!request->is_http2 && survives_http1(response, request))
        return head_retain(response);
    struct buffer bytes = {0};
    struct head *read;
    if (request->is_http2) {
        struct http2_fields fields;
        http2_fields_of_response(&fields, response);
        bytes = block_of(&fields);
        read = http2_parse_response(buffer_slice(&bytes), request,
                                    grpc_is_trailers_only(response) ||
                                        (is_last && response->length == 0));
    } else {
        struct http_framing framing = {.keeps_alive = true};
        http_write_response(&bytes, response, request, &framing);
        read = http_parse_head(buffer_slice(&bytes), request, &framing, problem);
    }
    buffer_deinit(&bytes);
    return read;
}

struct head *round_trip_trailers(struct head *trailers, const struct head *request)
{
    if (!trailers || !trailers->field_count)
        return NULL;
    struct buffer bytes = {0};
    struct head *read;
    if (request->is_http2) {
        struct http2_fields fields;
        http2_fields_of_trailers(&fields, trailers);
        bytes = block_of(&fields);
        read = bytes.length ? http2_parse_trailers(buffer_slice(&bytes)) : NULL;
    } else {
        http_write_body(&bytes, HTTP_BODY_CHUNKED,
                        &(struct message){.kind = MESSAGE_END, .head = trailers});
        struct slice fields = slice_skip(buffer_slice(&bytes), strlen("0\r\n"));
        read = http_parse_trailers(slice_first(fields, fields.length - strlen("\r\n")));
    }
    buffer_deinit(&bytes);
    return read;
}
