/* A command line, once it has been read and checked. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/error.h"
#include "core/redis_url.h"
#include "tools/log/log_options.h"
#include "tools/tune/builtin_suite.h"

enum output { OUTPUT_JSON, OUTPUT_JUNIT, OUTPUT_MARKDOWN, OUTPUT_HTML, OUTPUT_EXPORT, OUTPUT_LOG };
#define OUTPUT_COUNT (OUTPUT_LOG + 1)

#define IMPORT_FLAGS "--instance", "--profile", "--library-version"
#define LOG_FLAGS                                                                                  \
    "--format", "--where", "--cluster", "--by", "--time-field", "--time-is", "--time-format",      \
        "--time-zone", "--duration-field", "--duration-unit", "--status-field", "--skip-bad-lines"
#define REPORT_FLAGS "--json", "--junit", "--markdown", "--html", "--quiet"

struct command;

struct toxiproxy_flags {
    const char *host;
    uint16_t port;
    bool has_proxy_metrics;
    bool wants_version;
};

struct explore_flags {
    const char *ready;
    json_t
        *requests; /* Each --request, --header and --body in order, as a list of flag and value. */
    const char *har;
    json_t *live; /* A list of hosts. */
    int64_t budget_ns;
    size_t depth;
    const char *accept;
    const char *save;
};

/* Strings are borrowed from the command line. What was not given has its default, or else is NULL,
 * empty or zero. */
struct options {
    const char *program;
    const struct command *command;
    bool wants_help;
    json_t *paths; /* A list. */
    json_t *given; /* The flags that were given, as keys. */

    uint64_t seed;
    json_t *params;
    json_t *upstreams;
    const char *filter;
    int64_t time_limit_ns;
    const char *time_limit; /* As it was written. */
    int64_t patience_ns;
    const char *call;
    struct explore_flags explore;
    const char *outputs[OUTPUT_COUNT];
    bool is_quiet;
    bool is_traced;

    const char *upstream; /* One with no name. */
    const char *listen;
    json_t *faults; /* A list of specs. */
    json_t *passed; /* A list of hosts. */
    struct address forward;
    json_t *allowed; /* A list of hosts. */
    const char *ca_folder;
    const char *capture;
    const char *mock;
    json_t *mock_ignored; /* A list of names. */
    bool has_tls;
    const char *ca_file;
    bool is_insecure;
    const char *admin;
    struct redis_url fleet;
    json_t *labels; /* A member's own, or those that ctl selects. */
    struct toxiproxy_flags toxiproxy;
    bool has_dns;
    struct address dns;
    struct address dns_forward;

    uint64_t seeds;
    unsigned jobs;
    bool is_exhaustive;
    json_t *vary;   /* Names to lists of values. */
    uint64_t shard; /* Below `shards`. */
    uint64_t shards;

    struct usual_traffic traffic;
    struct import_options import;
    const char *config;
    struct log_options log;
    json_t *traffic_logs; /* A list of paths. */
};

/* Sets the defaults, with a seed that is new each time. */
void options_init(struct options *options);
void options_deinit(struct options *options);

/* Fails with "FLAG why" if one of `flags`, which end in NULL, was given. */
bool options_refuse(const struct options *options, const char *const *flags, const char *why,
                    struct error *error);

/* The `upstream_tls` that --ca and --insecure ask for, or NULL. */
json_t *options_upstream_tls(const struct options *options);

/* Whether --filter, if it was given, lets a scenario of that name through. */
bool options_take_scenario(const struct options *options, const char *name);

static inline bool options_has(const struct options *options, const char *flag)
{
    return json_object_get(options->given, flag) != NULL;
}

static inline const char *options_path(const struct options *options, size_t index)
{
    return json_string_value(json_array_get(options->paths, index));
}

/* Whether the command line names that file, by any path, as one to read. */
bool options_has_input(const struct options *options, const char *path);
