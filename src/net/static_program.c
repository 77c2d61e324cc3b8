/* Only the static program has this file. It keeps glibc, OpenSSL and SQLite from loading the
 * machine's plug-ins, which were built for another C library and would crash in this one. */
#include <nss.h>
#include <openssl/crypto.h>

/* The linker sends each library's dlopen here. */
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's name.
__attribute__((used)) void *__wrap_dlopen(const char *path, int flags)
{
    (void)path, (void)flags;
    return NULL;
}

__attribute__((constructor)) static void use_only_built_in_modules(void)
{
    /* glibc has a dlopen of its own for the other sources in nsswitch.conf, such as Fedora's
     * myhostname and resolve. */
    __nss_configure_lookup("hosts", "files dns");
    __nss_configure_lookup("services", "files");
    __nss_configure_lookup("passwd", "files");
    /* The machine's openssl.cnf is for its own OpenSSL. One that asks for the FIPS provider would
     * leave this one with no algorithms. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
}
