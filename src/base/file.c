#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

bool file_read(const char *path, size_t limit, struct buffer *contents, struct error *error)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        return error_set(error, ERROR_INPUT, "cannot read %s: %s", path, strerror(errno));
    char piece[16384];
    size_t length = sizeof(piece);
    while (length == sizeof(piece) && contents->length <= limit) {
        length = fread(piece, 1, sizeof(piece), file);
        buffer_append(contents, (struct slice){piece, length});
    }
    bool ok = true;
    if (ferror(file))
        ok = error_set(error, ERROR_INPUT, "cannot read %s: %s", path, strerror(errno));
    else if (contents->length > limit)
        ok = error_set(error, ERROR_INPUT, "%s is larger than the limit of %zu MiB", path,
                       limit >> 20);
    fclose(file);
    return ok;
}

/* A failure here shows when the file is opened. */
static void make_folders(const char *path)
{
    char *folder = xstrdup(path);
    for (char *slash = strchr(folder, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(folder, 0777);
        *slash = '/';
    }
    free(folder);
}

bool file_write(const char *path, struct slice contents, struct error *error)
{
    make_folders(path);
    FILE *file = fopen(path, "wb");
    bool ok = file && fwrite(contents.data, 1, contents.length, file) == contents.length;
    if (file && fclose(file) != 0)
        ok = false;
    return ok || error_set(error, ERROR_INPUT, "cannot write %s: %s", path, strerror(errno));
}

int file_open_to_append(const char *path, struct error *error)
{
    make_folders(path);
    int descriptor = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0666);
    if (descriptor < 0)
        error_set(error, ERROR_INPUT, "cannot write %s: %s", path, strerror(errno));
    return descriptor;
}

char *file_beside(const char *origin, const char *path)
{
    const char *slash = origin && path[0] != '/' ? strrchr(origin, '/') : NULL;
    return xformat("%.*s%s", slash ? (int)(slash + 1 - origin) : 0, slash ? origin : "", path);
}

bool file_is_same(const char *first, const char *second)
{
    struct stat a, b;
    return first && second && stat(first, &a) == 0 && stat(second, &b) == 0 && S_ISREG(a.st_mode) &&
           a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

bool file_has_extension(const char *path, const char *extension)
{
    return path && slice_matches(slice_of(strrchr(path, '.')), slice_of(extension));
}

struct slice embedded_find(const struct embedded_file *files, const char *name)
{
    while (files->name && strcmp(files->name, name) != 0)
        files++;
    return files->contents;
}

struct slice embedded_contents(const struct embedded_file *files, const char *name)
{
    struct slice contents = embedded_find(files, name);
    INVARIANT(contents.data);
    return contents;
}
