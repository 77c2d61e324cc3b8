#include "upstream/forward.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/freelist.h"
#include "core/message/grpc_web.h"
#include "core/message/message_buffer.h"
#include "core/message/response.h"
#include "core/relay.h"
#include "upstream/conn_pool.h"
#include "upstream/link_rewrite.h"

/* An HTTP/2 server's GOAWAY may leave out a request that was on its way, which is then safe to send
 * again whatever its method. Of such a request, this much is kept, for this many tries. */
#define UNPROCESSED_BODY_LIMIT (128 * KIB)
#define UNPROCESSED_RESEND_LIMIT 3

struct forward {
    struct stage stage;
    struct runtime *runtime;
    struct forward_config config;
    char *host_header;
    struct stage *pool; /* NULL for a layer. */
    struct message_buffer_pool message_buffers;
    struct head_memo addressed;
    uint16_t tls_port; /* Or 0. */
};

struct forwarding {
    struct relay relay;
    struct forward *forward;
    struct head *request; /* As the upstream gets it. */
    struct upload upload;
    bool is_idempotent;
    uint8_t resends;
    struct head *response; /* NULL until the final one. */
    bool has_server_error;
    struct grpc_web_reader grpc_web;
};

static bool is_squall_header(struct slice name, void *context)
{
    (void)context;
    return slice_starts_with(name, SLICE("Squall-"));
}

/* Of the caller itself. An engine's own timeouts are lifted for a stream, so they cannot be sent.
 */
static int64_t callers_deadline(const struct call_context *context)
{
    while (context->parent)
        context = context->parent;
    return context->deadline_ns;
}

static struct head *address_request(const struct forward *forward, const struct call *call)
{
    const struct forward_config *config = &forward->config;
    struct head_draft draft;
    draft_init(&draft, call->request);

    if (forward->host_header)
        draft_set(&draft, SLICE("Host"), slice_of(forward->host_header));
    else if (!head_get(call->request, SLICE("Host")).length)
        draft_set(&draft, SLICE("Host"), slice_of(config->upstream.authority));

    char budget[24];
    if (!config->propagate && !config->layer) {
        draft_remove_if(&draft, is_squall_header, NULL);
    } else if (config->propagate && call->context->deadline_ns != NEVER) {
        int64_t left_ns = call->context->deadline_ns - forward->runtime->now_ns;
        snprintf(budget, sizeof(budget), "%" PRId64, GREATER(left_ns, 0) / MILLISECOND);
        draft_set(&draft, SLICE("Squall-Budget-Ms"), slice_of(budget));
    }

    struct short_text timeout;
    if (call->request->is_grpc && grpc_timeout(call->request) != NEVER) {
        int64_t left_ns = callers_deadline(call->context) - forward->runtime->now_ns;
        timeout = grpc_timeout_text(LESSER(left_ns, grpc_timeout(call->request)));
        draft_set(&draft, SLICE("grpc-timeout"), slice_of(timeout.text));
    }

    /* Its status is in the response's body, which must stay readable. */
    if (head_has_grpc_web_type(call->request)) {
        draft_set(&draft, SLICE("Accept-Encoding"), SLICE("identity"));
        draft_remove(&draft, SLICE("grpc-accept-encoding"));
    }

    struct buffer target = {0};
    if (config->upstream.prefix[0] && slice_starts_with(draft.head.target, SLICE("/"))) {
        buffer_format(&target, "%s%.*s", config->upstream.prefix, SLICE_ARGS(draft.head.target));
        draft.head.target = buffer_slice(&target);
    }
    struct head *request = head_build(&draft);
    buffer_deinit(&target);
    return request;
}

static struct head *request_for(struct forward *forward, const struct call *call)
{
    if (forward->config.propagate || call->request->is_grpc)
        return address_request(forward, call);
    struct head *request = head_memo_recall(&forward->addressed, call->request, 0);
    return request ? request
                   : head_memo_keep(&forward->addressed, call->request, 0,
                                    address_request(forward, call));
}

static void rewrite_links(const struct forwarding *forwarding, struct head **response)
{
    const struct forward_config *config = &forwarding->forward->config;
    if (!links_are_in(*response))
        return;
    struct link_mapping mapping = {
        .upstream = &config->upstream,
        .sent_host = head_get(forwarding->request, SLICE("Host")),
        .own_scheme = config->own_scheme,
        .own_host = head_get(channel_request(forwarding->relay.caller), SLICE("Host")),
        .keeps_urls = config->keeps_urls,
    };
    struct slice host;
    int64_t port;
    if (forwarding->forward->tls_port && authority_split(mapping.own_host, &host, &port) &&
        (port < 0 ? 443 : port) == forwarding->forward->tls_port)
        mapping.own_scheme = SCHEME_HTTPS;
    links_rewrite(&mapping, response);
}

static void on_send(void *context, const struct call *call)
{
    const struct forward_config *config = &((struct forward *)context)->config;
    if (call->context->request_state && !call->context->forwarded)
        config->on_forward(config->context, call);
    call->context->forwarded = true;
}

static void pass_request(struct forwarding *forwarding)
{
    upload_pump(&forwarding->upload, forwarding->relay.caller, forwarding->relay.next);
    if (forwarding->upload.message_buffer.bytes > UNPROCESSED_BODY_LIMIT &&
        !forwarding->is_idempotent)
        upload_forget(&forwarding->upload);
}

static void send_upstream(struct forwarding *forwarding)
{
    struct forward *forward = forwarding->forward;
    struct relay *relay = &forwarding->relay;
    relay_prepare(relay, forwarding->request, channel_context(relay->caller));
    pass_request(forwarding);
    struct stage *layer = channel_request_state(relay->caller) ? forward->config.layer
                                                               : forward->config.layer_forward;
    if (layer)
        on_send(forward, relay->next->call);
    relay_send(relay, layer ? layer : forward->pool);
}

/* The upstream closed a pooled connection just as it was reused. That is the pool's doing, not the
 * upstream's, so it must not show as an error. The rest of the pool is as old, and goes too. */
static void resend(struct forwarding *forwarding, struct failure failure)
{
    forwarding->resends++;
    if (channel_request_state(forwarding->relay.caller))
        request_state_count(channel_request_state(forwarding->relay.caller), EVENT_RESENT);
    channel_close(&forwarding->relay.next);
    if (!failure.is_stream_reset)
        conn_pool_retire_connections(forwarding->forward->pool);
    upload_rewind(&forwarding->upload);
    send_upstream(forwarding);
    task_schedule(&forwarding->relay.task);
}

static void report_real_error(struct forwarding *forwarding, const char *reason, int status)
{
    const struct forward_config *config = &forwarding->forward->config;
    if (config->is_real && channel_request_state(forwarding->relay.caller))
        config->on_real_error(config->context, channel_request_state(forwarding->relay.caller),
                              reason, status);
}

/* An error counts once: at the head, since the caller may leave before the end, or at the trailers.
 */
static void note_result(struct forwarding *forwarding, struct call_result result)
{
    channel_context(forwarding->relay.caller)->upstream_status = (uint16_t)result.status;
    if (channel_request_state(forwarding->relay.caller))
        channel_request_state(forwarding->relay.caller)->forwarded_ns = 0;
    if (result.kind != RESULT_SERVER_ERROR || forwarding->has_server_error)
        return;
    forwarding->has_server_error = true;
    /* A fault that used up the call's time is what the upstream is reporting. */
    if (result.grpc != GRPC_DEADLINE_EXCEEDED ||
        !channel_context(forwarding->relay.caller)->touched)
        report_real_error(forwarding, grpc_code_name(result.grpc), result.status);
}

static bool may_resend(const struct forwarding *forwarding, struct failure failure)
{
    if (!failure.stale || !forwarding->upload.is_repeatable)
        return false;
    return failure.is_stream_reset ? forwarding->resends < UNPROCESSED_RESEND_LIMIT
                                   : forwarding->is_idempotent && !forwarding->resends;
}

static void on_failure(struct forwarding *forwarding, struct failure failure)
{
    struct relay *relay = &forwarding->relay;
    if (may_resend(forwarding, failure)) {
        resend(forwarding, failure);
        return;
    }
    failure.stale = false;
    report_real_error(forwarding, failure.reason, 0);
    bool can_be_relayed = failure.is_stream_reset && forwarding->request->is_http2;
    if (forwarding->response || can_be_relayed || !forwarding->forward->config.answers_failures ||
        !channel_request_state(relay->caller)) {
        channel_abort(&relay->caller, failure);
        return;
    }
    channel_request_state(relay->caller)->failure = failure;
    channel_respond(&relay->caller, problem_from_failure(failure, 0));
}

/* A client may leave as soon as it has the trailer frame, and to leave a stream is no failure. So
 * an error does not wait for the upstream to end its body. */
static void end_failed_grpc_web(struct forwarding *forwarding)
{
    struct relay *relay = &forwarding->relay;
    const struct grpc_web_reader *reader = &forwarding->grpc_web;
    if (!reader->has_ended || reader->code == GRPC_OK || !forwarding->response ||
        forwarding->response->length >= 0 || !relay->caller || relay->caller->has_ended ||
        channel_peek(relay->next))
        return;
    struct message end = {.kind = MESSAGE_END, .head = grpc_web_end(reader, NULL)};
    note_result(forwarding, message_result(&end, forwarding->response));
    channel_send(relay->caller, end);
    channel_close(&relay->caller);
}

static void on_forwarding(struct task *task)
{
    struct forwarding *forwarding = CONTAINER_OF(task, struct forwarding, relay.task);
    struct relay *relay = &forwarding->relay;
    pass_request(forwarding);
    for (struct message *message = relay_peek(relay); message;) {
        if (message->kind == MESSAGE_ABORT) {
            on_failure(forwarding, channel_take(relay->next).failure);
            message = relay_peek(relay);
            continue;
        }
        if (message->kind == MESSAGE_HEAD)
            rewrite_links(forwarding, &message->head);
        if (message_is_final_head(message)) {
            forwarding->response = head_retain(message->head);
            upload_forget(&forwarding->upload);
            grpc_web_begin(&forwarding->grpc_web, forwarding->request, message->head);
        }
        grpc_web_follow(&forwarding->grpc_web, message);
        if (forwarding->response && message->kind != MESSAGE_DATA)
            note_result(forwarding, message_result(message, forwarding->response));
        message = relay_advance(relay, message);
    }
    end_failed_grpc_web(forwarding);
    if (!relay_is_over(relay))
        return;
    relay_deinit(relay);
    message_buffer_clear(&forwarding->upload.message_buffer);
    head_release(forwarding->request);
    head_release(forwarding->response);
    FREELIST_GIVE(forwarding);
}

static void forward_accept(struct stage *stage, struct channel *channel)
{
    struct forward *forward = CONTAINER_OF(stage, struct forward, stage);
    struct forwarding *forwarding = FREELIST_TAKE(struct forwarding);
    bool is_idempotent = head_has_trait(channel_request(channel), TRAIT_IDEMPOTENT);
    *forwarding = (struct forwarding){
        .forward = forward,
        .request = request_for(forward, channel->call),
        .upload.message_buffer.pool = &forward->message_buffers,
        .upload.is_repeatable =
            forward->config.is_real &&
            (is_idempotent || forward->config.transport.version != HTTP_VERSION_1),
        .is_idempotent = is_idempotent,
    };
    relay_init(&forwarding->relay, forward->runtime, channel, on_forwarding);
    send_upstream(forwarding);
}

void forward_note_tls_port(struct stage *stage, uint16_t port)
{
    CONTAINER_OF(stage, struct forward, stage)->tls_port = port;
}

static void forward_stop(struct stage *stage)
{
    struct stage *pool = CONTAINER_OF(stage, struct forward, stage)->pool;
    if (pool)
        pool->stop(pool);
}

static void forward_free(struct stage *stage)
{
    struct forward *forward = CONTAINER_OF(stage, struct forward, stage);
    if (forward->pool)
        forward->pool->free(forward->pool);
    head_memo_deinit(&forward->addressed);
    free(forward->host_header);
    free(forward);
}

struct stage *forward_new(struct driver *driver, const struct forward_config *config)
{
    struct forward *forward = NEW(struct forward);
    forward->stage = (struct stage){forward_accept, forward_stop, forward_free};
    forward->runtime = &driver->runtime;
    forward->config = *config;
    forward->host_header = config->host_header ? xstrdup(config->host_header) : NULL;
    if (!config->layer)
        forward->pool = conn_pool_new(driver, &(struct conn_pool_config){
                                                  .host = config->upstream.host,
                                                  .port = config->upstream.port,
                                                  .transport = config->transport,
                                                  .forwarder = config->forwarder,
                                                  .pins_all = config->pins_all,
                                                  .on_send = on_send,
                                                  .context = forward,
                                              });
    return &forward->stage;
}
