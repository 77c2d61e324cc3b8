#include "base/blob.h"

#include "base/freelist.h"

static size_t size_for(size_t length)
{
    return freelist_round(sizeof(struct blob) + length);
}

struct blob *blob_new_blank(size_t length)
{
    struct blob *blob = freelist_take(size_for(length));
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
    return xrealloc(blob, size_for(length));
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
        freelist_give(blob, size_for(blob->length));
}

struct slice blob_slice(const struct blob *blob)
{
    return blob ? (struct slice){blob->data, blob->length} : SLICE("");
}
