#include "net/tls/certificate.h"

#include <errno.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/system_paths.h"
#include "core/address.h"

/* Some clients refuse a server's certificate that lasts more than 398 days. */
#define LIFE_DAYS 365

static EVP_PKEY *key_new(void)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    INVARIANT(key);
    return key;
}

static X509 *draft_certificate(const char *name, EVP_PKEY *key, int first_day, int last_day)
{
    X509 *certificate = X509_new();
    uint64_t serial = 0;
    RAND_bytes((unsigned char *)&serial, sizeof(serial));
    X509_set_version(certificate, X509_VERSION_3);
    ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1);
    X509_time_adj_ex(X509_getm_notBefore(certificate), first_day, 0, NULL);
    X509_time_adj_ex(X509_getm_notAfter(certificate), last_day, 0, NULL);
    X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
                               (const unsigned char *)name, -1, -1, 0);
    X509_set_pubkey(certificate, key);
    return certificate;
}

static void extend(X509 *certificate, X509 *issuer, int id, const char *value)
{
    X509V3_CTX context;
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, id, value);
    INVARIANT(extension);
    X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
}

/* Strict clients, such as Python's, want both key identifiers. */
static X509 *sign(X509 *certificate, X509 *issuer, EVP_PKEY *issuer_key)
{
    X509_set_issuer_name(certificate, X509_get_subject_name(issuer));
    extend(certificate, issuer, NID_subject_key_identifier, "hash");
    extend(certificate, issuer, NID_authority_key_identifier, "keyid:always");
    int size = X509_sign(certificate, issuer_key, EVP_sha256());
    INVARIANT(size > 0);
    return certificate;
}

static X509 *root_new(const char *name, EVP_PKEY *key, int life_days)
{
    X509 *root = draft_certificate(name, key, -LIFE_DAYS, life_days);
    extend(root, root, NID_basic_constraints, "critical,CA:TRUE,pathlen:0");
    extend(root, root, NID_key_usage, "critical,keyCertSign,cRLSign");
    return sign(root, root, key);
}

static void add_names(X509 *leaf, const char *const *names)
{
    struct buffer list = {0};
    for (; *names; names++)
        buffer_format(&list, "%s%s:%s", list.length ? "," : "",
                      address_parse_ip(*names, 0, &(struct address){0}) ? "IP" : "DNS", *names);
    extend(leaf, NULL, NID_subject_alt_name, list.data);
    buffer_deinit(&list);
}

X509 *authority_issue(const struct authority *authority, const char *const *names,
                      enum certificate kind)
{
    static const char *const wrong_host[] = {"wrong-host.invalid", NULL};
    bool is_expired = kind == CERTIFICATE_EXPIRED;
    X509 *leaf = draft_certificate("Squall proxy", authority->leaf_key, is_expired ? -30 : -1,
                                   is_expired ? -1 : LIFE_DAYS);
    extend(leaf, NULL, NID_basic_constraints, "critical,CA:FALSE");
    extend(leaf, NULL, NID_key_usage, "critical,digitalSignature");
    extend(leaf, NULL, NID_ext_key_usage, "serverAuth");
    add_names(leaf, kind == CERTIFICATE_WRONG_HOST ? wrong_host : names);
    if (kind != CERTIFICATE_UNTRUSTED)
        return sign(leaf, authority->root, authority->root_key);
    EVP_PKEY *key = key_new();
    X509 *root = root_new("Squall untrusted CA", key, LIFE_DAYS);
    sign(leaf, root, key);
    X509_free(root);
    EVP_PKEY_free(key);
    return leaf;
}

struct authority *authority_adopt(X509 *root, EVP_PKEY *root_key)
{
    struct authority *authority = NEW(struct authority);
    *authority = (struct authority){.root = root, .root_key = root_key, .leaf_key = key_new()};
    return authority;
}

struct authority *authority_generate(int life_days)
{
    EVP_PKEY *key = key_new();
    return authority_adopt(root_new("Squall CA", key, life_days), key);
}

struct authority *authority_new(struct error *error)
{
    struct authority *authority = authority_generate(LIFE_DAYS);
    authority->is_temporary = true;
    authority->file = xformat("%s/squall-ca-XXXXXX.pem", system_temporary_folder());
    int descriptor = mkstemps(authority->file, (int)strlen(".pem"));
    BIO *file = descriptor < 0 ? NULL : BIO_new_fd(descriptor, BIO_CLOSE);
    /* It holds no secret, and the program under test may run as another user. */
    bool is_written =
        file && fchmod(descriptor, 0644) == 0 && PEM_write_bio_X509(file, authority->root);
    if (!is_written)
        error_set(error, ERROR_ENVIRONMENT, "cannot write %s: %s", authority->file,
                  strerror(errno));
    BIO_free(file);
    if (is_written)
        return authority;
    authority_free(authority);
    return NULL;
}

void authority_free(struct authority *authority)
{
    if (authority->is_temporary)
        unlink(authority->file);
    free(authority->file);
    X509_free(authority->root);
    EVP_PKEY_free(authority->root_key);
    EVP_PKEY_free(authority->leaf_key);
    free(authority);
}
