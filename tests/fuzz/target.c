#include "target.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"

static char folder[] = "/tmp/squall-fuzz-XXXXXX";
static char path[64];

static void remove_folder(void)
{
    unlink(path);
    rmdir(folder);
}

const char *saved_as(const char *name, struct slice input)
{
    if (*path) {
        unlink(path);
    } else {
        bool was_made = mkdtemp(folder) != NULL;
        INVARIANT(was_made);
        atexit(remove_folder);
    }
    snprintf(path, sizeof(path), "%s/%s", folder, name);
    bool was_written = file_write(path, input, &(struct error){0});
    INVARIANT(was_written);
    return path;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_input((struct slice){(const char *)data, size});
    return 0;
}
