/* resilience4j's settings in a Spring Boot file, as a `resilience` table. */
#pragma once

#include "plan/spring_keys.h"

struct spring_options {
    const char *path;
    const char *instance; /* These three may be NULL. */
    const char *profiles;
    const char *version;
};

struct spring_file {
    struct spring_environment environment;
    const char *path;
    int version;
    json_t *blocks[MODULE_COUNT]
                  [2]; /* Instances, then templates: names to lists of property indexes. */
    json_t *places[MODULE_COUNT][2]; /* Likewise: names to where each block begins. */
    json_t *instances; /* The names of all that could be imported, as an object's keys. */
};

/* `options` must outlive it. It must be closed either way. */
bool spring_open(struct spring_file *file, const struct spring_options *options,
                 struct error *error);
void spring_close(struct spring_file *file);

/* The instance that `wanted` names, or with NULL the only one. */
const char *spring_choose(const struct spring_file *file, const char *wanted, struct error *error);

/* One instance. `origins` maps paths in `resilience`, such as "breaker.slidingWindowSize", to the
 * file, line, field and text that set them; and each part, such as "breaker", to its block. */
struct spring_instance {
    json_t *resilience;
    json_t *origins;
    json_t *remarks; /* As below, but about the instance as a whole. */
};

/* The settings are sound if it returns true. `instance` must be deinitialised either way. */
bool spring_import(struct spring_file *file, const char *name, struct spring_instance *instance,
                   struct error *error);
void spring_instance_deinit(struct spring_instance *instance);

/* A remark for each key that the imports so far did not use: its id, message, file, line and field.
 * Unless `is_complete`, keys that another instance may use are left out. */
json_t *spring_unused(const struct spring_file *file, bool is_complete);

/* All of the above for one instance, with the unused keys among its remarks. Sets `*name` to a copy
 * of its name. */
bool spring_import_one(const struct spring_options *options, struct spring_instance *instance,
                       char **name, struct error *error);

/* Says why a key has no effect, unless some instance uses it. */
void spring_remark(struct property *property, const char *id, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* The file, line and field of a property. */
json_t *spring_place(const struct property *property);

/* A remark as the lists hold it: that place, with an id and a message. */
json_t *spring_remark_json(const struct property *property, const char *id, const char *message);
