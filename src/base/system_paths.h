/* Places that differ between distributions, and that a small container may lack. */
#pragma once

/* The file of the system's CAs, or NULL if it has none. */
const char *system_ca_file(void);

/* An absolute folder for temporary files: TMPDIR, or the first usual one that can be written. If
 * there is none it is /tmp, and the caller's write fails. It lasts as long as the process. */
const char *system_temporary_folder(void);
