#include "net/tls/tls_context.h"

#include <openssl/err.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/system_paths.h"
#include "net/tls/certificate.h"

/* With OpenSSL's first complaint, which is the cause. */
static bool fail(struct error *error, const char *what, const char *path)
{
    unsigned long code = ERR_get_error();
    const char *reason =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    ERR_clear_error();
    return error_set(error, ERROR_INPUT, "cannot use %s as %s in PEM: %s", path, what,
                     reason ? reason : "it holds none");
}

static SSL_CTX *settings_new(const SSL_METHOD *method)
{
    SSL_CTX *settings = SSL_CTX_new(method);
    INVARIANT(settings);
    /* A resumed session shows no certificate, and so would pass a fault by. */
    SSL_CTX_set_options(settings, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_session_cache_mode(settings, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(settings, 0);
    SSL_CTX_set_mode(settings, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    /* Or OpenSSL would ask for a key's password on the terminal. */
    SSL_CTX_set_default_passwd_cb_userdata(settings, "");
    return settings;
}

static bool load_pair(SSL_CTX *settings, const char *cert_file, const char *key_file,
                      struct error *error)
{
    if (SSL_CTX_use_certificate_chain_file(settings, cert_file) != 1)
        return fail(error, "a certificate", cert_file);
    if (SSL_CTX_use_PrivateKey_file(settings, key_file, SSL_FILETYPE_PEM) != 1)
        return fail(error, "the certificate's key, with no password,", key_file);
    bool is_pair = SSL_CTX_check_private_key(settings) == 1;
    ERR_clear_error();
    return is_pair || error_set(error, ERROR_INPUT, "%s is not the key of %s", key_file, cert_file);
}

static struct tls_context *context_new(struct driver *driver, const char *server_name)
{
    struct tls_context *context = NEW(struct tls_context);
    context->client = settings_new(TLS_client_method());
    context->server_name = xstrdup(server_name);
    list_append(&live_of(driver)->tls_contexts, &context->node);
    SSL_CTX_set_verify(context->client, SSL_VERIFY_PEER, NULL);
    return context;
}

/* OpenSSL looks where the distribution that built it keeps its CAs, and a static Squall runs on
 * others too. */
static void load_system_anchors(SSL_CTX *settings)
{
    SSL_CTX_set_default_verify_paths(settings);
    if (getenv(X509_get_default_cert_file_env()) || access(X509_get_default_cert_file(), R_OK) == 0)
        return;
    const char *path = system_ca_file();
    if (path && SSL_CTX_load_verify_file(settings, path) != 1)
        ERR_clear_error();
}

/* The system's take tens of milliseconds to read, so contexts share them. */
static void load_anchors(struct live *live, struct tls_context *context, const char *ca_file,
                         struct error *error)
{
    const char *anchors = ca_file ? ca_file : "";
    LIST_EACH (node, &live->tls_contexts) {
        const struct tls_context *other = CONTAINER_OF(node, struct tls_context, node);
        if (other->anchors && strcmp(other->anchors, anchors) == 0) {
            SSL_CTX_set1_cert_store(context->client, SSL_CTX_get_cert_store(other->client));
            return;
        }
    }
    if (!ca_file)
        load_system_anchors(context->client);
    if (ca_file && SSL_CTX_load_verify_file(context->client, ca_file) != 1)
        fail(error, "a CA's certificate", ca_file);
    else
        context->anchors = xstrdup(anchors);
}

struct tls_context *live_tls_connect(struct driver *driver, const struct tls_trust *trust,
                                     struct error *error)
{
    struct tls_context *context = context_new(driver, trust->server_name);
    if (trust->accepts_any)
        SSL_CTX_set_verify(context->client, SSL_VERIFY_NONE, NULL);
    else
        load_anchors(live_of(driver), context, trust->ca_file, error);
    /* As curl does, it takes whatever is in the file for an anchor. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context->client), X509_V_FLAG_PARTIAL_CHAIN);
    /* A server that guards only some paths asks for the client's certificate once it has seen the
     * request: by renegotiating up to TLS 1.2, and with a message of its own in 1.3. OpenSSL still
     * refuses a server that lacks secure renegotiation (RFC 5746). */
    SSL_CTX_clear_options(context->client, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_post_handshake_auth(context->client, trust->cert_file != NULL);
    if (trust->cert_file)
        load_pair(context->client, trust->cert_file, trust->key_file, error);
    return error_is_set(error) ? NULL : context;
}

/* A user's certificate need not name this address, nor lead to a CA that Squall knows. */
static int verify_own_listener(X509_STORE_CTX *store, void *sound)
{
    return X509_cmp(X509_STORE_CTX_get0_cert(store), sound) == 0 || X509_verify_cert(store) == 1;
}

static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *length,
                           const unsigned char *offered, unsigned offered_length, void *unused)
{
    (void)unused;
    const char *ours = SSL_get_app_data(ssl) ? SSL_get_app_data(ssl) : OFFER_HTTP2 OFFER_HTTP1;
    int result =
        SSL_select_next_proto((unsigned char **)chosen, length, (const unsigned char *)ours,
                              (unsigned)strlen(ours), offered, offered_length);
    return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

struct tls_context *live_tls_serve(struct driver *driver, const struct tls_identity *identity,
                                   struct error *error)
{
    struct live *live = live_of(driver);
    if (!live->authority && !(live->authority = authority_new(error)))
        return NULL;
    struct tls_context *context = context_new(driver, identity->names[0]);
    context->server = settings_new(TLS_server_method());
    SSL_CTX_set_alpn_select_cb(context->server, choose_protocol, NULL);
    context->flawed_key = live->authority->leaf_key;
    for (enum certificate kind = 0; kind < CERTIFICATE_SOUND; kind++)
        context->flawed[kind] = authority_issue(live->authority, identity->names, kind);
    if (!identity->cert_file) {
        X509 *sound = authority_issue(live->authority, identity->names, CERTIFICATE_SOUND);
        SSL_CTX_use_cert_and_key(context->server, sound, live->authority->leaf_key, NULL, 1);
        X509_free(sound);
    } else if (!load_pair(context->server, identity->cert_file, identity->key_file, error)) {
        return NULL;
    }
    X509_STORE_add_cert(SSL_CTX_get_cert_store(context->client), live->authority->root);
    SSL_CTX_set_cert_verify_callback(context->client, verify_own_listener,
                                     SSL_CTX_get0_certificate(context->server));
    return context;
}

struct tls_context *live_tls_impersonate(struct live *live, const char *const names[3])
{
    INVARIANT(live->authority && !names[2]);
    char *key = xformat("%s %s", names[0], names[1] ? names[1] : "");
    LIST_EACH (node, &live->tls_contexts) {
        struct tls_context *context = CONTAINER_OF(node, struct tls_context, node);
        if (context->impersonated && strcmp(context->impersonated, key) == 0) {
            free(key);
            return context;
        }
    }
    struct tls_context *context =
        live_tls_serve(&live->driver, &(struct tls_identity){.names = names}, &(struct error){0});
    context->impersonated = key;
    return context;
}

const char *live_tls_ca_file(struct driver *driver)
{
    return live_of(driver)->authority ? live_of(driver)->authority->file : NULL;
}

void live_tls_free(struct live *live)
{
    LIST_EACH (node, &live->tls_contexts) {
        struct tls_context *context = CONTAINER_OF(node, struct tls_context, node);
        SSL_CTX_free(context->client);
        SSL_CTX_free(context->server);
        for (enum certificate kind = 0; kind < CERTIFICATE_SOUND; kind++)
            X509_free(context->flawed[kind]);
        free(context->server_name);
        free(context->anchors);
        free(context->impersonated);
        free(context);
    }
    if (live->authority)
        authority_free(live->authority);
}
