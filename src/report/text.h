/* Users' text in a terminal, a page or a command. It stays text in each. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

/* Appends valid UTF-8 with each control character made visible, so that it is one harmless line.
 * A password in a Redis URL is masked. */
void text_append_plain(struct buffer *out, struct slice text);

void text_append_markdown(struct buffer *out, const char *text);
void text_append_xml(struct buffer *out, const char *text);
/* Lines, each made plain. */
void text_append_html(struct buffer *out, struct slice lines);

/* Appends one word of a shell command, quoted if it needs to be. */
void text_append_shell_word(struct buffer *out, const char *word);

/* Appends " FLAG NAME=VALUE" to a shell command. */
void text_append_shell_pair(struct buffer *out, const char *flag, const char *name,
                            const json_t *value);

/* A string as it is, and any other value as JSON. Free it. */
char *text_of_value(const json_t *value);

/* The terminal columns that UTF-8 text takes. */
size_t text_width(struct slice text);

/* As much of the text as fits in `width` columns. */
struct slice text_cut(struct slice text, size_t width);

static inline const char *plural(double count)
{
    return count == 1 ? "" : "s";
}
