/* The arguments of a command that a report prints. Each comes after a space, and is written so that
 * a shell, and then Squall, read back just what was given. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

void shell_append_path(struct buffer *out, const char *path);

/* Appends nothing if `value` is NULL. */
void shell_append_flag(struct buffer *out, const char *flag, const char *value);

/* "--set NAME=VALUE", or "--set NAME:=JSON" for a value that would be read as another type. */
void shell_append_param(struct buffer *out, const char *name, const json_t *value);

/* A string as it is, and any other value as JSON that loses no digit. Free it. */
char *shell_text_of(const json_t *value);
