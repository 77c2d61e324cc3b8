/* Immutable, counted bytes, so that a retry shares a body and does not copy it. */
#pragma once

#include "base/slice.h"

struct blob {
    size_t references;
    size_t length;
    char data[];
};

struct blob *blob_new(struct slice bytes);

/* For a reader that fills one in place, and then cuts it to what it got. Cutting may move it. */
struct blob *blob_new_blank(size_t length);
struct blob *blob_cut(struct blob *blob, size_t length);

/* These three accept NULL, which stands for no bytes. */
struct blob *blob_retain(struct blob *blob);
void blob_release(struct blob *blob);
struct slice blob_slice(const struct blob *blob);
