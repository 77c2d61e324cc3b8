/* How an instance comes by its settings: from the library's defaults, through its templates, to its
 * own block. The rules differ between modules and between versions. */
#include "plan/spring_import.h"

#include <math.h>
#include <stdlib.h>

#include "plan/engine_config.h"
#include "plan/result_value.h"

#define CHAIN_LIMIT 32

/* The library has no timeout unless it is given one, and the engine must have one. */
#define NO_ATTEMPT_TIMEOUT "10m"
#define NO_TOTAL_TIMEOUT "365d"
#define ANY_NUMBER_WAITING 1000000

struct importer {
    struct spring_file *file;
    const char *name;
    struct spring_instance *instance;
    enum spring_module module;
    struct error *error;
};

/* Settings are kept as {key: [value, index of the property]}. */
static json_t *value_of(const json_t *settings, const char *key)
{
    return json_array_get(json_object_get(settings, key), 0);
}

static struct property *property_of(const struct importer *importer, const json_t *settings,
                                    const char *key)
{
    const json_t *index = json_array_get(json_object_get(settings, key), 1);
    return index ? importer->file->environment.all.items[json_integer_value(index)] : NULL;
}

static const json_t *block_named(const struct importer *importer, bool is_template,
                                 const char *name)
{
    return json_object_get(importer->file->blocks[importer->module][is_template], name);
}

/* Returns true if this version of the library acts on the key, in a way that Squall can follow. */
static bool is_effective(const struct importer *importer, const struct spring_key *key,
                         struct property *property)
{
    int version = importer->file->version;
    if (!key) {
        char *hint = spring_key_suggest(importer->module, property->parts[PART_KEY]);
        spring_remark(property, "unused-key",
                      "resilience4j has no such key, and Spring ignores it; %s", hint);
        free(hint);
    } else if (key->becomes && version >= LIBRARY_VERSION(2, 0, 0)) {
        spring_remark(property, "unused-key",
                      "it went in resilience4j 2.0, and Spring ignores it; use %s", key->becomes);
    } else if (version < key->since) {
        spring_remark(property, "unused-key",
                      "it came in resilience4j %d.%d, so this version ignores it",
                      key->since / 10000, key->since / 100 % 100);
    } else if (key->type == SPRING_CLASS) {
        spring_remark(property, "not-modelled",
                      "Squall cannot evaluate Java classes; it takes 5xx, 408, 429 and network "
                      "errors as exceptions");
    } else if (key->type == SPRING_INERT) {
        spring_remark(property, "no-effect", "it changes no decision");
    } else {
        property->fate = GREATER(property->fate, PROPERTY_OVERRIDDEN);
        return true;
    }
    return false;
}

/* A key of 1.x gives way to the newer keys of its block. Takes over `entry`. */
static void add_old_key(json_t *settings, const struct spring_key *key, json_t *entry)
{
    json_t *meaning = json_pack("{so}", key->becomes, entry);
    /* A ring buffer is judged only when it is full. */
    if (!strcmp(key->becomes, "slidingWindowSize"))
        json_object_set(meaning, "minimumNumberOfCalls", entry);
    json_object_update_missing_new(settings, meaning);
}

static json_t *read_block(const struct importer *importer, const json_t *block)
{
    json_t *settings = json_object(), *index;
    size_t i;
    json_array_foreach (block, i, index) {
        struct property *property =
            importer->file->environment.all.items[json_integer_value(index)];
        const struct spring_key *key = spring_key_find(importer->module, property->parts[PART_KEY]);
        if (!is_effective(importer, key, property))
            continue;
        json_t *value =
            spring_key_read(key, &importer->file->environment, property, importer->error);
        if (!value)
            spring_remark(property, "unused-key", "it is empty, so the value is inherited");
        else if (key->becomes)
            add_old_key(settings, key, json_pack("[oO]", value, index));
        else
            json_object_set_new(settings, key->name, json_pack("[oO]", value, index));
    }
    return settings;
}

static void remark_on_lost_default(const struct importer *importer, const char *template,
                                   struct property *at)
{
    char *message = xformat(
        "configs.%s does not inherit configs.default, as it did up to resilience4j 2.2; add "
        "baseConfig: default to it if it should",
        template);
    json_array_append_new(importer->instance->remarks,
                          spring_remark_json(at, "template-skips-default", message));
    free(message);
}

/* Appends the settings of a block and of each of its ancestors to `chain`. */
static void gather(const struct importer *importer, const char *name, bool is_template,
                   json_t *chain)
{
    const json_t *block = block_named(importer, is_template, name);
    json_t *settings = read_block(importer, block);
    json_array_append_new(chain, settings);
    struct property *base = property_of(importer, settings, "baseConfig");
    const char *parent = json_string_value(value_of(settings, "baseConfig"));
    bool prefers_own_name =
        importer->module == MODULE_BREAKER && importer->file->version >= LIBRARY_VERSION(2, 3, 0);
    bool has_default =
        block_named(importer, true, "default") && !(is_template && !strcmp(name, "default"));
    if (base) {
        base->fate = PROPERTY_USED;
        if (!block_named(importer, true, parent))
            property_fail(base, importer->error,
                          "there is no configs.%s, so the application would not start", parent);
        else if (json_array_size(chain) == CHAIN_LIMIT ||
                 (prefers_own_name && !strcmp(parent, name)))
            property_fail(base, importer->error,
                          "it refers to itself, so the application would not start");
        else
            gather(importer, parent, true, chain);
    } else if (prefers_own_name && block_named(importer, true, name)) {
        const json_t *template = block_named(importer, true, name);
        if (!is_template)
            json_array_append_new(chain, settings = read_block(importer, template));
        if ((base = property_of(importer, settings, "baseConfig")))
            spring_remark(base, "unused-key",
                          "a template with its instance's own name inherits nothing");
        else if (has_default && json_array_size(template) && strcmp(name, "default") != 0)
            remark_on_lost_default(importer, name,
                                   importer->file->environment.all
                                       .items[json_integer_value(json_array_get(template, 0))]);
    } else if (has_default && (!block || importer->file->version >= LIBRARY_VERSION(2, 0, 0))) {
        if (json_array_size(chain) < CHAIN_LIMIT)
            gather(importer, "default", true, chain);
        else
            error_set(importer->error, ERROR_INPUT, "%s: configs.default inherits from itself",
                      importer->file->path);
    }
}

static void drop(const struct importer *importer, json_t *settings, const char *key,
                 const char *why, const char *other)
{
    struct property *property = property_of(importer, settings, key);
    if (property && !json_is_false(value_of(settings, key)))
        spring_remark(property, "unused-key", "it has no effect %s %s", why, other);
    else if (property)
        property->fate = PROPERTY_USED;
    json_object_del(settings, key);
}

/* The library builds a wait from one block's keys alone, and from only some combinations of them. A
 * block that sets the wait therefore replaces all that it inherited. */
static void settle_wait(const struct importer *importer, json_t *settings, json_t *inherited)
{
    static const char grows[] = "enableExponentialBackoff",
                      multiplier[] = "exponentialBackoffMultiplier";
    static const char strays[] = "enableRandomizedWait", spread[] = "randomizedWaitFactor";
    bool is_retry = importer->module == MODULE_RETRY;
    const char *wait = is_retry ? "waitDuration" : "waitDurationInOpenState";
    const char *cap =
        is_retry ? "exponentialMaxWaitDuration" : "exponentialMaxWaitDurationInOpenState";
    bool does_grow = json_is_true(value_of(settings, grows)),
         does_stray = json_is_true(value_of(settings, strays));
    if (!is_retry && does_grow && does_stray)
        property_fail(property_of(importer, settings, strays), importer->error,
                      "resilience4j refuses it together with %s", grows);
    for (const char *const *key = NAMES(grows, multiplier, strays, spread, cap); *key; key++) {
        if (!value_of(settings, wait))
            drop(importer, settings, *key, "unless the same block sets", wait);
        else if (property_of(importer, inherited, *key) != property_of(importer, settings, *key))
            drop(importer, inherited, *key, "on a block that sets its own", wait);
        else
            json_object_del(inherited, *key);
    }
    if (!does_grow) {
        drop(importer, settings, multiplier, "without", grows);
        drop(importer, settings, cap, "without", grows);
    }
    if (!does_stray)
        drop(importer, settings, spread, "without", strays);
    if (!value_of(settings, multiplier))
        drop(importer, settings, cap, "unless the same block sets", multiplier);
    if (does_grow && !value_of(settings, multiplier))
        drop(importer, settings, spread, "unless the same block sets", multiplier);
    if (does_grow && does_stray && !value_of(settings, spread))
        drop(importer, settings, cap, "on a randomized wait, unless the same block sets", spread);
}

/* Retry alone copies these keys into a block from its parent, before it builds the wait. */
static void lend_wait_keys(const json_t *parent, json_t *child)
{
    for (const char *const *key =
             NAMES("enableExponentialBackoff", "enableRandomizedWait",
                   "exponentialBackoffMultiplier", "exponentialMaxWaitDuration");
         *key; key++)
        if (!json_object_get(child, *key) && json_object_get(parent, *key))
            json_object_set(child, *key, json_object_get(parent, *key));
}

/* The file cannot show which annotations the code has. A module is taken to apply if it names the
 * instance, or has a default and names none. */
static bool applies(const struct importer *importer)
{
    return block_named(importer, false, importer->name) ||
           (importer->module == MODULE_BREAKER && block_named(importer, true, importer->name)) ||
           (block_named(importer, true, "default") &&
            (importer->module == MODULE_BREAKER ||
             !json_object_size(importer->file->blocks[importer->module][false])));
}

/* Returns {key: value}, and notes where each came from under `part`. */
static json_t *resolve(const struct importer *importer, const char *part)
{
    json_t *chain = json_array(), *settings = json_object(), *values = json_object(), *entry;
    bool is_template = !block_named(importer, false, importer->name) &&
                       block_named(importer, true, importer->name) &&
                       (importer->module == MODULE_BREAKER || !strcmp(importer->name, "default"));
    gather(importer, importer->name, is_template, chain);
    for (size_t i = json_array_size(chain) - 1; importer->module == MODULE_RETRY && i > 0; i--)
        lend_wait_keys(json_array_get(chain, i), json_array_get(chain, i - 1));
    for (size_t i = json_array_size(chain); i > 0; i--) {
        if (importer->module <= MODULE_RETRY)
            settle_wait(importer, json_array_get(chain, i - 1), settings);
        json_object_update(settings, json_array_get(chain, i - 1));
    }
    json_object_del(settings, "baseConfig");
    if (json_number_value(value_of(settings, "maxWaitDurationInHalfOpenState")) < 1)
        drop(importer, settings, "transitionToStateAfterWaitDuration", "without",
             "maxWaitDurationInHalfOpenState");

    const char *key;
    json_object_foreach (settings, key, entry) {
        struct property *property = property_of(importer, settings, key);
        json_t *origin = spring_place(property);
        char *path = xformat("%s.%s", part, key),
             *text = spring_value(&importer->file->environment, property, importer->error);
        property->fate = PROPERTY_USED;
        json_object_set(values, key, value_of(settings, key));
        json_object_set_new(origin, "text", result_text(slice_of(text)));
        json_object_set_new(importer->instance->origins, path, origin);
        free(path);
        free(text);
    }
    json_decref(chain);
    json_decref(settings);
    return values;
}

static json_t *duration_of(const json_t *ms)
{
    double value = json_number_value(ms);
    return json_sprintf("%.*fms", value == floor(value) ? 0 : 6, value);
}

static void rename_origin(json_t *origins, const char *from, const char *to)
{
    if (json_object_get(origins, from))
        json_object_set(origins, to, json_object_get(origins, from));
    json_object_del(origins, from);
}

/* The block in which to set a key that is at its default. */
static json_t *place_of_block(const struct importer *importer)
{
    json_t *const *places = importer->file->places[importer->module];
    json_t *place = json_object_get(places[false], importer->name);
    if (!place && importer->module == MODULE_BREAKER)
        place = json_object_get(places[true], importer->name);
    return place ? place : json_object_get(places[true], "default");
}

static void import_module(const struct importer *importer)
{
    static const char *const parts[MODULE_COUNT] = {"breaker", "retry", "timeout", "bulkhead"};
    json_t *resilience = importer->instance->resilience, *origins = importer->instance->origins;
    json_t *values = resolve(importer, parts[importer->module]);
    json_object_set(origins, parts[importer->module], place_of_block(importer));
    if (importer->module == MODULE_TIME_LIMITER) {
        const json_t *limit = json_object_get(values, "timeoutDuration");
        json_object_set_new(json_object_get(resilience, "timeout"), "attempt",
                            limit ? duration_of(limit) : json_string("1s"));
        rename_origin(origins, "timeout.timeoutDuration", "timeout.attempt");
    } else if (importer->module == MODULE_BULKHEAD) {
        json_t *limit = json_object_get(values, "maxConcurrentCalls"),
               *wait = json_object_get(values, "maxWaitDuration");
        json_t *bulkhead =
            json_pack("{so}", "limit", limit ? json_incref(limit) : json_integer(25));
        if (json_number_value(wait) > 0)
            json_object_update_new(bulkhead, json_pack("{si so}", "queue", ANY_NUMBER_WAITING,
                                                       "max_wait", duration_of(wait)));
        json_object_set_new(resilience, "bulkhead", bulkhead);
        rename_origin(origins, "bulkhead.maxConcurrentCalls", "bulkhead.limit");
        rename_origin(origins, "bulkhead.maxWaitDuration", "bulkhead.max_wait");
    } else {
        json_object_set_new(values, "like", json_string("resilience4j"));
        json_object_set(resilience, parts[importer->module], values);
    }
    json_decref(values);
}

/* The smaller number is further out. */
static double aspect_order(const struct importer *importer, const char *name, double otherwise)
{
    static const struct spring_key key = {.name = "an aspect's order", .type = SPRING_INTEGER};
    struct property *property = spring_find(&importer->file->environment, slice_of(name));
    json_t *value =
        property ? spring_key_read(&key, &importer->file->environment, property, importer->error)
                 : NULL;
    double order = value ? json_number_value(value) : otherwise;
    if (value)
        property->fate = PROPERTY_USED;
    json_decref(value);
    return order;
}

/* The one validator has the last word, and its complaint is traced back to the file. */
static bool validate(const struct spring_file *file, const struct spring_instance *instance,
                     struct error *error)
{
    struct error problem = {0};
    struct engine_config config = {0};
    engine_config_read(setting_root(instance->resilience, &problem), &config);
    engine_config_deinit(&config);
    if (!error_is_set(&problem))
        return true;
    const json_t *origin = json_object_get(instance->origins, problem.field);
    if (!origin)
        return error_set(error, ERROR_INPUT, "%s: %s: %s", file->path, problem.field,
                         problem.message);
    struct property place = {
        .name = (char *)json_string_value(json_object_get(origin, "field")),
        .file = json_string_value(json_object_get(origin, "file")),
        .line = (int)json_integer_value(json_object_get(origin, "line")),
    };
    return property_fail(&place, error, "%s", problem.message);
}

bool spring_import(struct spring_file *file, const char *name, struct spring_instance *instance,
                   struct error *error)
{
    *instance = (struct spring_instance){
        .resilience = json_pack("{s{ss ss}}", "timeout", "attempt", NO_ATTEMPT_TIMEOUT, "total",
                                NO_TOTAL_TIMEOUT),
        .origins = json_object(),
        .remarks = json_array(),
    };
    struct importer importer = {file, name, instance, MODULE_BREAKER, error};
    for (; importer.module < MODULE_COUNT; importer.module++)
        if (applies(&importer))
            import_module(&importer);
    double breaker_order = aspect_order(
        &importer, "resilience4j.circuitbreaker.circuitBreakerAspectOrder", INT32_MAX - 4);
    if (breaker_order <
        aspect_order(&importer, "resilience4j.retry.retryAspectOrder", INT32_MAX - 5))
        json_object_set_new(json_object_get(instance->resilience, "breaker"), "counts",
                            json_string("requests"));
    return !error_is_set(error) && validate(file, instance, error);
}

void spring_instance_deinit(struct spring_instance *instance)
{
    json_decref(instance->resilience);
    json_decref(instance->origins);
    json_decref(instance->remarks);
}
