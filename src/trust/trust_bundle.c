#include "trust/trust_bundle.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/system_paths.h"
#include "base/text/units.h"
#include "base/variables.h"
#include "trust/certificate_list.h"

#define ROOTS_FILE_LIMIT (16 * MIB)

#define WGETRC_VARIABLE "SYSTEM_WGETRC"

#define JAVA_STORE "-Djavax.net.ssl.trustStore="
#define JAVA_PASSWORD "-Djavax.net.ssl.trustStorePassword="
#define JAVA_USUAL_PASSWORD "changeit"

enum bundle_file {
    FILE_ALL,   /* In place of a runtime's roots. */
    FILE_EXTRA, /* Beside them. Node would take tens of milliseconds to read the system's again. */
    FILE_JAVA,
    FILE_NAMED_ROOTS,
    FILE_WGETRC, /* With GnuTLS, wget reads no variable for a CA. */
    FILE_COUNT,
};

static const char *const file_names[] = {"roots.pem", "extra.pem", "roots.jks", "upstream.pem",
                                         "wgetrc"};

static const struct {
    const char *name;
    enum bundle_file file;
    bool is_override; /* Its program reads one of the others, unless it is set. */
} ca_variables[] = {
    {"SSL_CERT_FILE", FILE_ALL, false}, /* OpenSSL, Go, Ruby, .NET, httpx, aiohttp, Rust */
    {"CURL_CA_BUNDLE", FILE_ALL, false},
    {"REQUESTS_CA_BUNDLE", FILE_ALL, false},
    {"AWS_CA_BUNDLE", FILE_ALL, false},
    {"GIT_SSL_CAINFO", FILE_ALL, false},
    {"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", FILE_ALL, false},
    {"CARGO_HTTP_CAINFO", FILE_ALL, false},
    {"HTTPLIB2_CA_CERTS", FILE_ALL, false},
    {"PERL_LWP_SSL_CA_FILE", FILE_ALL, false},
    {"NODE_EXTRA_CA_CERTS", FILE_EXTRA, false},
    {"DENO_CERT", FILE_EXTRA, false},
    {"NIX_SSL_CERT_FILE", FILE_ALL, true},
    {"PIP_CERT", FILE_ALL, true},
    {"npm_config_cafile", FILE_ALL, true},
    {"NPM_CONFIG_CAFILE", FILE_ALL, true},
};

/* Every JVM reads the first. A later one overrides an earlier one. */
static const char *const java_variables[] = {"JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS",
                                             "_JAVA_OPTIONS"};

struct trust_bundle {
    struct trust_bundle *earlier; /* A program that was given it may still be running. */
    char *folder;
    char *paths[FILE_COUNT]; /* NULL for one that was not written. */
    struct strings sources;  /* The JVM's password, and then the files that were named. */
};

/* Free it. The JVM splits its options at spaces, except within quotes. */
static char *java_property(const struct strings *variables, const char *prefix)
{
    char *value = NULL;
    for (size_t i = 0; i < COUNT_OF(java_variables); i++) {
        const char *options = variables_get(variables, java_variables[i]);
        for (const char *at = options; at && (at = strstr(at, prefix));) {
            bool is_in_quotes = at > options && strchr("\"'", at[-1]);
            const char *quote = is_in_quotes ? at - 1 : NULL;
            at += strlen(prefix);
            if (!quote && *at && strchr("\"'", *at))
                quote = at++;
            free(value);
            value = slice_copy(
                (struct slice){at, strcspn(at, quote ? (const char[]){*quote, '\0'} : " \t\r\n")});
        }
    }
    return value;
}

static struct strings sources_of(const struct strings *variables)
{
    struct strings sources = {0};
    char *password = java_property(variables, JAVA_PASSWORD);
    char *store = java_property(variables, JAVA_STORE);
    strings_add(&sources, password ? password : xstrdup(JAVA_USUAL_PASSWORD));
    if (store)
        strings_add(&sources, store);
    for (size_t i = 0; i < COUNT_OF(ca_variables); i++) {
        const char *path = variables_get(variables, ca_variables[i].name);
        bool is_new = path != NULL;
        for (size_t j = 1; is_new && j < sources.count; j++)
            is_new = strcmp(sources.items[j], path) != 0;
        if (is_new)
            strings_add(&sources, xstrdup(path));
    }
    return sources;
}

static bool are_same(const struct strings *a, const struct strings *b)
{
    for (size_t i = 0; i < a->count && a->count == b->count; i++)
        if (strcmp(a->items[i], b->items[i]) != 0)
            return false;
    return a->count == b->count;
}

static bool read_roots(struct certificate_list *list, const char *path, const char *password,
                       struct error *error)
{
    struct buffer file = {0};
    if (file_read(path, ROOTS_FILE_LIMIT, &file, error) &&
        !certificate_list_read(list, buffer_slice(&file), password))
        error_set(error, ERROR_INPUT, "%s holds no certificate", path);
    buffer_deinit(&file);
    return !error_is_set(error);
}

/* A variable that names no roots is for its own program to complain of. */
static void read_named_roots(struct certificate_list *list, const struct strings *sources,
                             const char *extra_file, struct error *error)
{
    for (size_t i = 1; i < sources->count; i++)
        read_roots(list, sources->items[i], sources->items[0], &(struct error){0});
    if (extra_file)
        read_roots(list, extra_file, sources->items[0], error);
}

static void read_system_roots(struct certificate_list *list)
{
    const char *path = system_ca_file();
    if (path)
        read_roots(list, path, "", &(struct error){0});
}

static void save(struct trust_bundle *bundle, enum bundle_file file, struct buffer *text,
                 struct error *error)
{
    bundle->paths[file] = xformat("%s/%s", bundle->folder, file_names[file]);
    if (!error_is_set(error) && file_write(bundle->paths[file], buffer_slice(text), error))
        chmod(bundle->paths[file], 0644);
    buffer_deinit(text);
}

/* It stands in for the system's, so the user's own ~/.wgetrc is still read. A wgetrc may hold a
 * password, so it is copied only if anyone can read it. */
static void write_wgetrc(struct trust_bundle *bundle, const char *own, struct error *error)
{
    struct buffer text = {0};
    struct stat status;
    const char *path = own ? own : "/etc/wgetrc";
    if (stat(path, &status) == 0 && !(status.st_mode & S_IROTH))
        return;
    file_read(path, ROOTS_FILE_LIMIT, &text, &(struct error){0});
    buffer_format(&text, "\nca_certificate = %s\n", bundle->paths[FILE_ALL]);
    save(bundle, FILE_WGETRC, &text, error);
}

static void write_file(struct trust_bundle *bundle, enum bundle_file file,
                       const struct certificate_list *list, struct error *error)
{
    struct buffer text = {0};
    if (file == FILE_JAVA)
        certificate_list_write_jks(list, bundle->sources.items[0], &text);
    else
        certificate_list_write_pem(list, &text);
    save(bundle, file, &text, error);
}

static void write_files(struct trust_bundle *bundle, const char *ca_file, const char *extra_file,
                        struct error *error)
{
    struct certificate_list extra = {0}, all = {0};
    read_named_roots(&extra, &bundle->sources, extra_file, error);
    read_system_roots(&all);
    size_t system_count = table_count(&all.by_bytes);
    certificate_list_add_all(&all, &extra);
    if (table_count(&all.by_bytes) > system_count)
        write_file(bundle, FILE_NAMED_ROOTS, &all, error);
    read_roots(&extra, ca_file, "", error);
    certificate_list_add_all(&all, &extra);
    write_file(bundle, FILE_EXTRA, &extra, error);
    write_file(bundle, FILE_ALL, &all, error);
    write_file(bundle, FILE_JAVA, &all, error);
    certificate_list_deinit(&extra);
    certificate_list_deinit(&all);
}

/* The files hold no secret, and the program may go on to run as another user. */
static bool make_folder(struct trust_bundle *bundle, struct error *error)
{
    const char *parent = system_temporary_folder();
    bundle->folder = xformat("%s/squall-roots-XXXXXX", parent);
    return (mkdtemp(bundle->folder) && chmod(bundle->folder, 0755) == 0) ||
           error_set(error, ERROR_ENVIRONMENT, "cannot make a folder in %s: %s", parent,
                     strerror(errno));
}

static void add_variables(const struct trust_bundle *bundle, struct strings *variables)
{
    for (size_t i = 0; i < COUNT_OF(ca_variables); i++)
        if (!ca_variables[i].is_override || variables_get(variables, ca_variables[i].name))
            strings_add(variables, xformat("%s=%s", ca_variables[i].name,
                                           bundle->paths[ca_variables[i].file]));
    if (bundle->paths[FILE_WGETRC])
        strings_add(variables, xformat(WGETRC_VARIABLE "=%s", bundle->paths[FILE_WGETRC]));
    const char *store = bundle->paths[FILE_JAVA], *quote = strchr(store, ' ') ? "\"" : "";
    for (size_t i = 0; i < COUNT_OF(java_variables); i++) {
        const char *own = variables_get(variables, java_variables[i]);
        if (!i || (own && strstr(own, JAVA_STORE)))
            strings_add(variables, xformat("%s=%s%s" JAVA_STORE "%s%s%s", java_variables[i],
                                           own ? own : "", own ? " " : "", quote, store, quote));
    }
}

bool trust_bundle_give(struct trust_bundle **latest, const char *ca_file, const char *extra_file,
                       struct strings *variables, struct error *error)
{
    struct strings sources = sources_of(variables);
    struct trust_bundle *bundle = *latest;
    while (bundle && !are_same(&bundle->sources, &sources))
        bundle = bundle->earlier;
    if (bundle) {
        strings_deinit(&sources);
        add_variables(bundle, variables);
        return true;
    }
    bundle = NEW(struct trust_bundle);
    bundle->sources = sources;
    if (make_folder(bundle, error)) {
        write_files(bundle, ca_file, extra_file, error);
        write_wgetrc(bundle, variables_get(variables, WGETRC_VARIABLE), error);
    }
    if (error_is_set(error)) {
        trust_bundle_free(bundle);
        return false;
    }
    bundle->earlier = *latest;
    *latest = bundle;
    add_variables(bundle, variables);
    return true;
}

const char *trust_bundle_named_roots(const struct trust_bundle *bundle)
{
    while (bundle && !bundle->paths[FILE_NAMED_ROOTS])
        bundle = bundle->earlier;
    return bundle ? bundle->paths[FILE_NAMED_ROOTS] : NULL;
}

void trust_bundle_free(struct trust_bundle *bundle)
{
    while (bundle) {
        struct trust_bundle *earlier = bundle->earlier;
        for (enum bundle_file file = 0; file < FILE_COUNT; file++) {
            if (bundle->paths[file])
                unlink(bundle->paths[file]);
            free(bundle->paths[file]);
        }
        rmdir(bundle->folder);
        free(bundle->folder);
        strings_deinit(&bundle->sources);
        free(bundle);
        bundle = earlier;
    }
}
