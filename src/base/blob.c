#include "base/blob.h"

#include <stdlib.h>

#include "base/memory.h"

struct blob *blob_new_blank(size_t length)
{
    struct blob *blob = xmalloc(sizeof(*blob) + length);
    blob->references = 1;
    blob->length = length;
    return blob;
}

struct blob *blob_new(struct slice bytes)
{
    struct blob *blob = blob_new_blank(bytes.length);
    if (bytes.length)
        memcpy(blob->data, bytes.data, bytes.length);
    return blob;
}

struct blob *blob_cut(struct blob *blob, size_t length)
{
    INVARIANT(blob->references == 1 && length <= blob->length);
    blob->length = length;
    return xrealloc(blob, sizeof(*blob) + length);
}

struct blob *blob_retain(struct blob *blob)
{
    if (blob)
        blob->references++;
    return blob;
}

void blob_release(struct blob *blob)
{
    if (blob && --blob->references == 0)
        free(blob);
}

struct slice blob_slice(const struct blob *blob)
{
    return blob ? (struct slice){blob->data, blob->length} : SLICE("");
}
