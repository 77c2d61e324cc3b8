#include "net/tls/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <stdlib.h>

#include "net/tls/tls_context.h"

/* A client that is waiting for a certificate has no reason to send this much. */
#define STALLED_INPUT_LIMIT (64 * KIB)

/* A memory BIO keeps its largest size, so one that has held more than this is replaced. */
#define OUTPUT_KEPT (2 * KIB)

struct tls {
    struct socket_filter filter;
    SSL *ssl;
    struct socket *socket;
    struct tls_context *context;
    struct stage *handshakes;
    struct call_context *handshake_context;
    struct channel *verdict;
    struct task task;
    bool has_shown_sound; /* A server has sent its certificate, and no fault has spoilt that. */
    bool has_shown_flawed;
    enum certificate flaw;   /* Of that one. */
    bool was_called_unknown; /* The client's alert said that it does not know the issuer. */
    struct buffer held;      /* Plain bytes that wait for a renegotiation to end. */
};

static struct tls *tls_of(struct socket_filter *filter)
{
    return CONTAINER_OF(filter, struct tls, filter);
}

static void flush(struct tls *tls)
{
    char *data;
    BIO *output = SSL_get_wbio(tls->ssl);
    long length = BIO_get_mem_data(output, &data);
    if (length <= 0)
        return;
    socket_write_wire(tls->socket, (struct slice){data, (size_t)length});
    if ((size_t)length <= OUTPUT_KEPT)
        BIO_reset(output);
    else
        SSL_set0_wbio(tls->ssl, BIO_new(BIO_s_mem()));
}

static const char *reason_of_failure(const struct tls *tls)
{
    bool verifies = SSL_get_verify_mode(tls->ssl) != SSL_VERIFY_NONE;
    switch (verifies ? SSL_get_verify_result(tls->ssl) : X509_V_OK) {
    case X509_V_OK:
        break;
    case X509_V_ERR_CERT_HAS_EXPIRED:
    case X509_V_ERR_CERT_NOT_YET_VALID:
        return failure_from_certificate(CERTIFICATE_EXPIRED).reason;
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH:
        return failure_from_certificate(CERTIFICATE_WRONG_HOST).reason;
    default:
        return failure_from_certificate(CERTIFICATE_UNTRUSTED).reason;
    }
    int reason = ERR_GET_REASON(ERR_peek_error());
    if (reason == SSL_R_TLSV13_ALERT_CERTIFICATE_REQUIRED)
        return "the TLS server wants a client certificate";
    if (reason == SSL_R_WRONG_VERSION_NUMBER)
        return "the server does not speak TLS";
    return reason >= SSL_AD_REASON_OFFSET ? "the server refused the TLS connection"
                                          : "the TLS connection failed";
}

static enum alpn chosen_protocol(const struct tls *tls)
{
    const unsigned char *name;
    unsigned length;
    SSL_get0_alpn_selected(tls->ssl, &name, &length);
    if (!length)
        return ALPN_NONE;
    return slice_is((struct slice){(const char *)name, length}, "h2") ? ALPN_HTTP2 : ALPN_HTTP1;
}

static void fail(struct tls *tls)
{
    if (ERR_GET_REASON(ERR_peek_error()) == SSL_R_TLSV1_ALERT_NO_APPLICATION_PROTOCOL)
        tls->socket->alpn = ALPN_NONE;
    tls->was_called_unknown = ERR_GET_REASON(ERR_peek_error()) == SSL_R_TLSV1_ALERT_UNKNOWN_CA;
    tls->socket->tls_problem = reason_of_failure(tls);
    socket_end_reading(tls->socket, EPROTO);
}

/* Returns false if a renegotiation has to end first. */
static bool encrypt(struct tls *tls, struct slice plain)
{
    ERR_clear_error();
    int result = SSL_write(tls->ssl, plain.data, (int)plain.length);
    if (result <= 0 && SSL_get_error(tls->ssl, result) == SSL_ERROR_WANT_READ)
        return false;
    if (result <= 0 && !tls->socket->write_error)
        tls->socket->write_error = EPROTO;
    return true;
}

static void send_held(struct tls *tls)
{
    struct socket *socket = tls->socket;
    if (!socket->is_renegotiating || !(socket->has_ended || encrypt(tls, buffer_slice(&tls->held))))
        return;
    buffer_deinit(&tls->held);
    socket->is_renegotiating = false;
    task_schedule(socket->owner);
}

static void tls_receive(struct socket_filter *filter, struct slice bytes)
{
    struct tls *tls = tls_of(filter);
    struct socket *socket = tls->socket;
    char plain[SSL3_RT_MAX_PLAIN_LENGTH];
    int length;
    BIO_write(SSL_get_rbio(tls->ssl), bytes.data, (int)bytes.length);
    ERR_clear_error();
    while ((length = SSL_read(tls->ssl, plain, sizeof(plain))) > 0)
        socket->on_data(socket->owner, (struct slice){plain, (size_t)length});
    int status = SSL_get_error(tls->ssl, length);
    if (socket->is_connecting && SSL_is_init_finished(tls->ssl))
        socket->alpn = chosen_protocol(tls);
    bool is_stalled = status == SSL_ERROR_WANT_X509_LOOKUP &&
                      BIO_ctrl_pending(SSL_get_rbio(tls->ssl)) <= STALLED_INPUT_LIMIT;
    if (status == SSL_ERROR_ZERO_RETURN)
        socket_end_reading(socket, 0);
    else if (status != SSL_ERROR_WANT_READ && !is_stalled)
        fail(tls);
    send_held(tls);
    flush(tls);
    if (socket->is_connecting && (socket->has_ended || SSL_is_init_finished(tls->ssl))) {
        socket->is_connecting = false;
        task_schedule(socket->owner);
    }
}

static void tls_send(struct socket_filter *filter, struct slice plain)
{
    struct tls *tls = tls_of(filter);
    if (tls->socket->is_renegotiating || !encrypt(tls, plain)) {
        buffer_append(&tls->held, plain);
        tls->socket->is_renegotiating = true;
    }
    flush(tls);
}

static void tls_shut_down(struct socket_filter *filter)
{
    struct tls *tls = tls_of(filter);
    if (tls->socket->read_error || !SSL_is_init_finished(tls->ssl) ||
        SSL_get_shutdown(tls->ssl) & SSL_SENT_SHUTDOWN)
        return;
    SSL_shutdown(tls->ssl);
    flush(tls);
}

static void on_verdict(struct task *task)
{
    struct tls *tls = CONTAINER_OF(task, struct tls, task);
    if (tls->verdict && channel_peek(tls->verdict) && !tls->socket->has_ended)
        tls_receive(&tls->filter, NO_SLICE);
}

/* OpenSSL calls it once the client has said hello, and again for as long as it returns -1. */
static int choose_certificate(SSL *ssl, void *context)
{
    struct tls *tls = context;
    if (tls->handshakes && !tls->verdict)
        tls->verdict = call_open(tls->handshakes, NULL, tls->handshake_context, &tls->task);
    const struct message *verdict = tls->verdict ? channel_peek(tls->verdict) : NULL;
    if (tls->verdict && !verdict)
        return -1;
    tls->has_shown_sound = !verdict || verdict->kind == MESSAGE_END;
    if (tls->has_shown_sound)
        return 1;
    tls->has_shown_flawed = true;
    tls->flaw = failure_to_certificate(verdict->failure);
    SSL_certs_clear(ssl);
    return SSL_use_cert_and_key(ssl, tls->context->flawed[tls->flaw], tls->context->flawed_key,
                                NULL, 1);
}

static void tls_free(struct socket_filter *filter)
{
    struct tls *tls = tls_of(filter);
    channel_close(&tls->verdict);
    task_cancel(&tls->task);
    call_context_release(tls->handshake_context);
    buffer_deinit(&tls->held);
    SSL_free(tls->ssl);
    free(tls);
}

static struct tls *tls_new(struct socket *socket, struct tls_context *context, SSL_CTX *settings)
{
    struct tls *tls = NEW(struct tls);
    *tls = (struct tls){.filter = {tls_receive, tls_send, tls_shut_down, tls_free},
                        .ssl = SSL_new(settings),
                        .socket = socket,
                        .context = context};
    INVARIANT(tls->ssl && !socket->filter);
    socket->filter = &tls->filter;
    SSL_set_bio(tls->ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    task_init(&tls->task, &socket->live->driver.runtime, on_verdict);
    return tls;
}

void tls_accept(struct socket *socket, const struct transport *transport,
                struct call_context *handshake_context)
{
    struct tls *tls = tls_new(socket, transport->tls, transport->tls->server);
    tls->handshakes = transport->handshakes;
    tls->handshake_context = call_context_retain(handshake_context);
    SSL_set_cert_cb(tls->ssl, choose_certificate, tls);
    SSL_set_accept_state(tls->ssl);
}

bool tls_has_shown_sound(const struct socket *socket)
{
    return tls_of(socket->filter)->has_shown_sound;
}

bool tls_has_shown_flawed(const struct socket *socket)
{
    return tls_of(socket->filter)->has_shown_flawed;
}

const char *tls_rejection(const struct socket *socket)
{
    const struct tls *tls = tls_of(socket->filter);
    if (tls->has_shown_flawed && tls->flaw != CERTIFICATE_UNTRUSTED && tls->was_called_unknown)
        return "it did not know the CA, so the tls fault tested nothing";
    if (!tls->has_shown_sound || SSL_is_init_finished(tls->ssl))
        return NULL;
    return socket->tls_problem ? "it broke off the TLS handshake"
                               : "it closed the connection on seeing the certificate";
}

void tls_connect(struct socket *socket, struct tls_context *context)
{
    struct tls *tls = tls_new(socket, context, context->client);
    /* RFC 6066 keeps IP addresses out of SNI. */
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls->ssl), context->server_name) != 1) {
        SSL_set1_host(tls->ssl, context->server_name);
        SSL_set_tlsext_host_name(tls->ssl, context->server_name);
    }
    SSL_set_connect_state(tls->ssl);
}

void tls_offer(struct socket *socket, enum http_version version)
{
    SSL *ssl = tls_of(socket->filter)->ssl;
    const char *offer = version == HTTP_VERSION_1   ? OFFER_HTTP1
                        : version == HTTP_VERSION_2 ? OFFER_HTTP2 OFFER_HTTP1
                                                    : OFFER_HTTP1 OFFER_HTTP2;
    if (SSL_is_server(ssl))
        SSL_set_app_data(ssl, offer);
    else
        SSL_set_alpn_protos(ssl, (const unsigned char *)offer, (unsigned)strlen(offer));
}

void tls_offer_only(struct socket *socket, const char *protocol)
{
    SSL_set_app_data(tls_of(socket->filter)->ssl, protocol);
}

void tls_trust_any(struct socket *socket)
{
    SSL_set_verify(tls_of(socket->filter)->ssl, SSL_VERIFY_NONE, NULL);
}
