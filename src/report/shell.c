#include "report/shell.h"

#include <stdlib.h>

#include "config/setting.h"
#include "report/text.h"
#include "json/json_value.h"

void shell_append_path(struct buffer *out, const char *path)
{
    buffer_append(out, path[0] == '-' ? SLICE(" ./") : SLICE(" "));
    text_append_shell_word(out, path);
}

void shell_append_flag(struct buffer *out, const char *flag, const char *value)
{
    if (!value)
        return;
    buffer_format(out, " %s%c", flag, value[0] == '-' ? '=' : ' ');
    text_append_shell_word(out, value);
}

static char *exact_json_of(const json_t *value)
{
    char *text = result_dump(value, JSON_COMPACT);
    json_t *read = json_loads(text, JSON_DECODE_ANY, NULL);
    if (!json_equal(read, value)) {
        free(text);
        text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
        INVARIANT(text);
    }
    json_decref(read);
    return text;
}

char *shell_text_of(const json_t *value)
{
    return json_is_string(value) ? xstrdup(json_string_value(value)) : exact_json_of(value);
}

void shell_append_param(struct buffer *out, const char *name, const json_t *value)
{
    char *text = shell_text_of(value);
    json_t *read = setting_from_text(slice_of(text));
    bool needs_json = !json_equal(read, value);
    if (needs_json) {
        free(text);
        text = exact_json_of(value);
    }
    char *pair = xformat("%s%s%s", name, needs_json ? ":=" : "=", text);
    shell_append_flag(out, "--set", pair);
    free(pair);
    json_decref(read);
    free(text);
}
