#include "base/system_paths.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

static const char *first_with_access(const char *const *paths, int mode)
{
    while (*paths && access(*paths, mode) != 0)
        paths++;
    return *paths;
}

const char *system_ca_file(void)
{
    /* Debian and Alpine, Fedora's new place and its old, SUSE, and others. */
    static const char *const files[] = {"/etc/ssl/certs/ca-certificates.crt",
                                        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
                                        "/etc/pki/tls/certs/ca-bundle.crt",
                                        "/etc/ssl/ca-bundle.pem",
                                        "/etc/ssl/cert.pem",
                                        NULL};
    return first_with_access(files, R_OK);
}

const char *system_temporary_folder(void)
{
    const char *chosen = getenv("TMPDIR");
    if (chosen && *chosen == '/')
        return chosen;
    /* A container with a read-only root can still write to /dev/shm. */
    static char here[PATH_MAX];
    const char *const folders[] = {"/tmp", "/var/tmp", "/dev/shm",
                                   *here ? here : getcwd(here, sizeof(here)), NULL};
    const char *found = first_with_access(folders, W_OK | X_OK);
    return found ? found : folders[0];
}
