#include "config/setting.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/text/units.h"
#include "core/redis_url.h"

#define SUGGESTION_LIMIT 100

struct setting setting_root(json_t *json, struct error *error)
{
    return (struct setting){.json = json_is_null(json) ? NULL : json, .error = error};
}

struct setting setting_at(const struct setting *table, const char *key)
{
    struct setting setting = setting_root(json_object_get(table->json, key), table->error);
    setting.parent = table;
    setting.key = key;
    return setting;
}

struct setting setting_item(const struct setting *list, size_t index)
{
    return (struct setting){json_array_get(list->json, index), list, NULL, index, list->error};
}

static void append_path(struct buffer *path, const struct setting *setting)
{
    if (!setting->parent)
        return;
    append_path(path, setting->parent);
    if (setting->key)
        buffer_format(path, path->length ? ".%s" : "%s", setting->key);
    else
        buffer_format(path, "[%zu]", setting->index + 1);
}

bool setting_fail(struct setting setting, const char *format, ...)
{
    struct error *error = setting.error;
    if (error_is_set(error))
        return false;
    struct buffer path = {0};
    append_path(&path, &setting);
    snprintf(error->field, sizeof(error->field), "%s", buffer_slice(&path).data);
    buffer_deinit(&path);
    error->kind = ERROR_INPUT;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof(error->message), format, arguments);
    va_end(arguments);
    return false;
}

static struct slice string_of(const json_t *json)
{
    return (struct slice){json_string_value(json), json_string_length(json)};
}

bool setting_expected(struct setting setting, const char *what)
{
    const json_t *json = setting.json;
    if (json_is_string(json)) {
        /* Once it is cut short, a password could no longer be told. */
        struct buffer shown = {0};
        redis_append_masked(&shown, string_of(json));
        setting_fail(setting, "expected %s, not \"%.80s\"", what, buffer_slice(&shown).data);
        buffer_deinit(&shown);
        return false;
    }
    if (json_is_number(json))
        return setting_fail(setting, "expected %s, not %.15g", what, json_number_value(json));
    return setting_fail(setting, "expected %s, not %s", what,
                        json_is_object(json)  ? "a table"
                        : json_is_array(json) ? "a list"
                        : json_is_true(json)  ? "true"
                        : json_is_false(json) ? "false"
                                              : "nothing");
}

bool setting_require(struct setting setting, const char *example)
{
    return setting.json || setting_fail(setting, "a value is needed, such as %s", example);
}

/* Lua cannot tell an empty list from an empty table. */
static bool is_empty(const json_t *json)
{
    return (json_is_object(json) && !json_object_size(json)) ||
           (json_is_array(json) && !json_array_size(json));
}

bool setting_table(struct setting setting, const char *const *keys)
{
    if (!setting.json)
        return false;
    if (!json_is_object(setting.json))
        return is_empty(setting.json) || setting_expected(setting, "a table of named settings");
    const char *key;
    json_t *value;
    json_object_foreach (setting.json, key, value)
        if (keys && name_index(slice_of(key), keys) < 0)
            return setting_fail(setting_at(&setting, key), "unknown key; %s",
                                suggest(slice_of(key), keys).text);
    return true;
}

bool setting_part(struct setting setting, const char *const *keys)
{
    return json_is_boolean(setting.json) ? json_is_true(setting.json)
                                         : setting_table(setting, keys);
}

bool setting_is_on(struct setting setting)
{
    return setting.json && !json_is_false(setting.json);
}

size_t setting_list(struct setting setting)
{
    if (setting.json && !json_is_array(setting.json) && !is_empty(setting.json))
        setting_expected(setting, "a list in braces, with no named keys");
    return json_array_size(setting.json);
}

bool setting_flag(struct setting setting, bool otherwise)
{
    if (json_is_boolean(setting.json))
        return json_is_true(setting.json);
    if (setting.json)
        setting_expected(setting, "true or false");
    return otherwise;
}

int64_t setting_integer(struct setting setting, int64_t otherwise, int64_t least, int64_t most)
{
    double number = json_number_value(setting.json);
    if (json_is_number(setting.json) && number == floor(number) && number >= (double)least &&
        number <= (double)most)
        return (int64_t)number;
    if (setting.json) {
        char what[80];
        snprintf(what, sizeof(what), "a whole number from %" PRId64 " to %" PRId64, least, most);
        setting_expected(setting, what);
    }
    return otherwise;
}

double setting_number(struct setting setting, double otherwise, double least, double most)
{
    double number = json_number_value(setting.json);
    if (json_is_number(setting.json) && number >= least && number <= most)
        return number;
    if (setting.json) {
        char what[80];
        snprintf(what, sizeof(what), "a number from %.15g to %.15g", least, most);
        setting_expected(setting, what);
    }
    return otherwise;
}

struct slice setting_bytes(struct setting setting)
{
    if (json_is_object(setting.json) || json_is_array(setting.json))
        setting_fail(setting, "expected a string, not a table; json.encode makes one");
    else if (setting.json && !json_is_string(setting.json))
        setting_expected(setting, "a string");
    return string_of(setting.json);
}

const char *setting_text(struct setting setting)
{
    struct slice text = string_of(setting.json);
    bool is_plain = text.length > 0;
    for (size_t i = 0; i < text.length; i++)
        is_plain &= (unsigned char)text.data[i] >= ' ' && text.data[i] != 0x7f;
    if (setting.json && !is_plain)
        setting_expected(setting, "one line of text");
    return is_plain ? text.data : NULL;
}

const char *setting_dependency(struct setting setting)
{
    return json_string_value(json_object_get(setting.json, "dependency"));
}

int setting_choice(struct setting setting, const char *const *names, int otherwise)
{
    struct slice text = slice_trim(string_of(setting.json));
    for (int i = 0; text.data && names[i]; i++)
        if (slice_matches(text, slice_of(names[i])))
            return i;
    if (text.data)
        setting_fail(setting, "unknown value \"%.*s\"; %s", SLICE_ARGS(slice_first(text, 80)),
                     suggest(text, names).text);
    else if (setting.json)
        setting_fail(setting, "expected a name in quotes, such as \"%s\"", names[0]);
    return otherwise;
}

int64_t setting_duration(struct setting setting, int64_t otherwise_ns)
{
    int64_t duration_ns;
    double number = json_number_value(setting.json);
    if (json_is_string(setting.json) && duration_parse(string_of(setting.json), &duration_ns))
        return duration_ns;
    if (json_is_number(setting.json) && number >= 0)
        setting_fail(setting, "a duration needs a unit; write \"%gms\" or \"%gs\"", number, number);
    else if (setting.json)
        setting_expected(setting, "a duration such as \"250ms\", \"1.5s\" or \"1m30s\"");
    return otherwise_ns;
}

int64_t setting_span(struct setting setting, int64_t otherwise_ns)
{
    /* No unit would mend a bare 0. */
    bool is_zero = json_is_number(setting.json) && json_number_value(setting.json) == 0;
    int64_t span_ns = is_zero ? 0 : setting_duration(setting, otherwise_ns);
    if (!setting.json || span_ns >= MICROSECOND)
        return span_ns;
    setting_expected(setting, "a duration above zero");
    return otherwise_ns;
}

double setting_share(struct setting setting, double otherwise)
{
    double share = json_number_value(setting.json);
    bool is_read = json_is_number(setting.json) ||
                   (json_is_string(setting.json) && share_parse(string_of(setting.json), &share));
    if (is_read && share >= 0 && share <= 1)
        return share;
    if (is_read && share > 1 && share <= 100 &&
        (json_is_number(setting.json) || !strchr(json_string_value(setting.json), '%')))
        setting_fail(setting, "a share is at most 1; write \"%g%%\" or %g", share, share / 100);
    else if (setting.json)
        setting_expected(setting, "a share from \"0%\" to \"100%\"");
    return otherwise;
}

int64_t setting_size(struct setting setting, int64_t otherwise)
{
    int64_t bytes;
    if (json_is_number(setting.json))
        return setting_integer(setting, otherwise, 0, INT64_C(1) << 50);
    if (json_is_string(setting.json) && size_parse(string_of(setting.json), &bytes))
        return bytes;
    if (setting.json)
        setting_expected(setting, "a size such as \"64KiB\", \"1MB\" or a number of bytes");
    return otherwise;
}

struct delay setting_delay(struct setting setting, int64_t otherwise_ns)
{
    if (!json_is_object(setting.json))
        return (struct delay){.low_ns = setting_duration(setting, otherwise_ns)};
    setting_table(setting, NAMES("min", "max", "p50", "p99"));
    bool is_uniform = setting_at(&setting, "min").json || setting_at(&setting, "max").json;
    struct setting low = setting_at(&setting, is_uniform ? "min" : "p50");
    struct setting high = setting_at(&setting, is_uniform ? "max" : "p99");
    if (!low.json || !high.json || json_object_size(setting.json) != 2)
        setting_fail(setting, "a distribution is {min=, max=} or {p50=, p99=}");
    struct delay delay = {
        .shape = is_uniform ? DELAY_UNIFORM : DELAY_LOG_NORMAL,
        .low_ns = is_uniform ? setting_duration(low, 0) : setting_span(low, 1),
        .high_ns = setting_duration(high, 1),
    };
    if (delay.high_ns < delay.low_ns)
        setting_fail(high, "it is below %s", low.key);
    return delay;
}

json_t *setting_from_text(struct slice text)
{
    json_t *value = json_loadb(text.data ? text.data : "", text.length, JSON_DECODE_ANY, NULL);
    if (json_is_number(value) || json_is_boolean(value))
        return value;
    json_decref(value);
    return json_stringn_nocheck(text.data ? text.data : "", text.length);
}

struct suggestion suggest_key(struct slice name, json_t *object)
{
    const char *names[SUGGESTION_LIMIT + 1] = {0}, *key;
    size_t count = 0;
    json_t *value;
    json_object_foreach (object, key, value)
        if (count < SUGGESTION_LIMIT)
            names[count++] = key;
    return suggest(name, names);
}
