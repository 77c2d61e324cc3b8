#include "cli/flags.h"

#include <stdlib.h>

#include "base/file.h"
#include "codec/dns.h"
#include "config/dependency_config.h"
#include "config/properties/properties.h"
#include "config/setting.h"
#include "result/result.h"
#include "tools/explore/columns.h"

/* Every reader of JSON can hold it exactly. */
#define SEED_LIMIT ((INT64_C(1) << 53) - 1)

#define LABEL_LIMIT 32
#define JOB_LIMIT 1024
#define RATE_LIMIT 1000000

/* A flag's value, as a setting whose errors name the flag. */
struct flag_value {
    struct options *options;
    const char *text;
    struct setting setting;
    size_t slot;
    const char *flag;
};

static void read_text(const struct flag_value *value)
{
    *(const char **)((char *)value->options + value->slot) = value->text;
}

static void read_switch(const struct flag_value *value)
{
    *(bool *)((char *)value->options + value->slot) = true;
}

static void read_seed(const struct flag_value *value)
{
    value->options->seed = (uint64_t)setting_integer(value->setting, 0, 0, SEED_LIMIT);
}

static void set_once(const struct flag_value *value, json_t *table, struct slice name, json_t *json)
{
    if (json_object_getn(table, name.data, name.length))
        setting_fail(value->setting, "%.*s is given twice", SLICE_ARGS(name));
    json_object_setn_new_nocheck(table, name.data, name.length, json);
}

static void read_json_param(const struct flag_value *value, struct slice name, struct slice text)
{
    json_t *json = json_loadb(text.data, text.length, JSON_DECODE_ANY, NULL);
    if (json && !json_is_null(json)) {
        set_once(value, value->options->params, name, json);
        return;
    }
    setting_expected(value->setting, "JSON after :=, such as 'latency:={\"p50\":\"5ms\"}'");
    json_decref(json);
}

static void read_param(const struct flag_value *value)
{
    struct slice text = slice_of(value->text), name = slice_trim(slice_split(&text, '='));
    if (!text.data || !name.length)
        setting_expected(value->setting, "name=value");
    else if (name.length > 1 && name.data[name.length - 1] == ':')
        read_json_param(value, slice_trim(slice_first(name, name.length - 1)), text);
    else
        set_once(value, value->options->params, name, setting_from_text(text));
}

static void read_upstream(const struct flag_value *value)
{
    struct slice text = slice_of(value->text), name = slice_trim(slice_split(&text, '='));
    bool is_named = text.data && !memmem(name.data, name.length, "://", 3);
    struct error problem = {0};
    if (!url_parse(is_named ? text : slice_of(value->text), &(struct url){0}, &problem))
        setting_fail(value->setting, "%s", problem.message);
    else if (is_named)
        set_once(value, value->options->upstreams, name, json_string_nocheck(text.data));
    else if (value->options->upstream)
        setting_fail(value->setting, "more than one needs a file that declares them");
    else
        value->options->upstream = value->text;
}

static void read_time_limit(const struct flag_value *value)
{
    value->options->time_limit_ns = setting_span(value->setting, 0);
    value->options->time_limit = value->text;
}

static void read_patience(const struct flag_value *value)
{
    value->options->patience_ns = setting_span(value->setting, 0);
    if (value->options->patience_ns > 10 * MINUTE)
        setting_fail(value->setting, "it may be at most 10m");
}

static void read_request_part(const struct flag_value *value)
{
    json_array_append_new(value->options->explore.requests,
                          json_pack("[so]", value->flag, json_string_nocheck(value->text)));
}

static void read_live(const struct flag_value *value)
{
    json_array_append_new(value->options->explore.live, json_string_nocheck(value->text));
}

static void read_budget(const struct flag_value *value)
{
    value->options->explore.budget_ns = setting_span(value->setting, 0);
}

static void read_depth(const struct flag_value *value)
{
    value->options->explore.depth = (size_t)setting_integer(value->setting, 1, 1, DEPTH_LIMIT);
}

static void read_output(const struct flag_value *value)
{
    enum output output = (enum output)value->slot;
    for (enum output other = 0; other < OUTPUT_COUNT; other++)
        if (value->options->outputs[other] && !strcmp(value->options->outputs[other], value->text))
            setting_fail(value->setting, "another report goes to %s already", value->text);
    bool is_lua = file_has_extension(value->text, ".lua");
    bool is_config = properties_is_path(value->text) ||
                     (file_has_extension(value->text, ".json") && config_format_of(value->text));
    if (output == OUTPUT_EXPORT && !is_lua && strcmp(value->text, "-") != 0)
        setting_expected(value->setting, "a path that ends in .lua");
    else if (output != OUTPUT_EXPORT && (is_lua || is_config))
        setting_fail(value->setting, "it takes a path to write to, and %s looks like a %s",
                     value->text, is_config ? "config" : "scenario");
    value->options->outputs[output] = value->text;
}

static struct address read_address(const struct flag_value *value)
{
    struct address address = {0};
    if (!address_parse(slice_of(value->text), &address))
        setting_expected(value->setting, "an IP address and port, such as 127.0.0.1:8080");
    return address;
}

static void read_forward(const struct flag_value *value)
{
    value->options->forward = read_address(value);
}

static void read_listen(const struct flag_value *value)
{
    read_address(value);
    value->options->listen = value->text;
}

static void read_fleet(const struct flag_value *value)
{
    struct error problem = {0};
    if (!redis_url_parse(slice_of(value->text), &value->options->fleet, &problem))
        setting_fail(value->setting, "%s", problem.message);
}

static void read_labels(const struct flag_value *value)
{
    json_t *all = result_text(slice_of(value->text));
    for (struct slice rest = slice_of(json_string_value(all)); rest.data;) {
        struct slice text = slice_split(&rest, ','), name = slice_trim(slice_split(&text, '='));
        if (!name.length || !slice_trim(text).length)
            setting_expected(value->setting, "name=value");
        else if (name.length + text.length > 200 ||
                 json_object_size(value->options->labels) == LABEL_LIMIT)
            setting_fail(value->setting, "there may be %d labels, of 200 bytes each", LABEL_LIMIT);
        else
            set_once(value, value->options->labels, name, result_text(slice_trim(text)));
    }
    json_decref(all);
}

static void read_port(const struct flag_value *value)
{
    value->options->toxiproxy.port = (uint16_t)setting_integer(value->setting, 0, 0, 65535);
}

/* Go's is any signed 64 bits, and by default the time in nanoseconds. */
static void read_go_seed(const struct flag_value *value)
{
    char *end;
    value->options->seed = (uint64_t)strtoll(value->text, &end, 10) & SEED_LIMIT;
    if (*end)
        setting_expected(value->setting, "a whole number");
}

/* Go lets a switch have a value, after an equals sign. */
static bool read_go_switch(const struct flag_value *value)
{
    bool is_off = value->text && slice_has_token(SLICE("0,f,false"), slice_of(value->text));
    if (value->text && !is_off && !slice_has_token(SLICE("1,t,true"), slice_of(value->text)))
        setting_expected(value->setting, "true or false");
    return !is_off;
}

static void read_proxy_metrics(const struct flag_value *value)
{
    value->options->toxiproxy.has_proxy_metrics = read_go_switch(value);
}

static void read_runtime_metrics(const struct flag_value *value)
{
    read_go_switch(value);
}

static void read_version(const struct flag_value *value)
{
    value->options->toxiproxy.wants_version = read_go_switch(value);
}

static void read_dns(const struct flag_value *value)
{
    value->options->has_dns = true;
    value->options->dns = read_address(value);
}

static void read_dns_forward(const struct flag_value *value)
{
    if (!dns_parse_server(value->text, &value->options->dns_forward))
        setting_expected(value->setting, "an IP address, such as 10.0.0.2 or 10.0.0.2:5353");
}

static void read_item(const struct flag_value *value)
{
    json_array_append_new(*(json_t **)((char *)value->options + value->slot),
                          json_string_nocheck(value->text));
}

static void read_seeds(const struct flag_value *value)
{
    value->options->seeds = (uint64_t)setting_integer(value->setting, 1, 1, INT64_C(1) << 40);
}

static void read_jobs(const struct flag_value *value)
{
    value->options->jobs = (unsigned)setting_integer(value->setting, 1, 1, JOB_LIMIT);
}

static void read_vary(const struct flag_value *value)
{
    struct slice text = slice_of(value->text), name = slice_trim(slice_split(&text, '='));
    json_t *values = json_array();
    bool is_sound = text.data && name.length;
    while (text.data) {
        struct slice item = slice_trim(slice_split(&text, ','));
        is_sound &= item.length > 0;
        json_array_append_new(values, setting_from_text(item));
    }
    if (!is_sound)
        setting_expected(value->setting, "name=a,b,c");
    set_once(value, value->options->vary, name, values);
}

/* CI matrices count from 1 and Kubernetes from 0, so shard n is shard 0. */
static void read_shard(const struct flag_value *value)
{
    struct slice rest = slice_of(value->text);
    int64_t shard, shards;
    if (!slice_to_integer(slice_split(&rest, '/'), &shard) || !slice_to_integer(rest, &shards) ||
        shards < 1 || shard > shards) {
        setting_expected(value->setting, "i/n, such as 2/8, with i from 1 to n or from 0 to n-1");
        return;
    }
    value->options->shard = (uint64_t)(shard % shards);
    value->options->shards = (uint64_t)shards;
}

static void read_rate(const struct flag_value *value)
{
    struct usual_traffic *traffic = &value->options->traffic;
    const char *dots = strstr(value->text, "..");
    struct setting low = value->setting, high = value->setting;
    low.json = setting_from_text(
        slice_first(slice_of(value->text), dots ? (size_t)(dots - value->text) : SIZE_MAX));
    high.json = dots ? setting_from_text(slice_of(dots + 2)) : NULL;
    traffic->rate = setting_number(low, 1, 0.001, RATE_LIMIT);
    traffic->max_rate = setting_number(high, 0, 0.001, RATE_LIMIT);
    if (dots && traffic->max_rate < traffic->rate)
        setting_expected(value->setting, "a range from low to high, such as 20..100");
    json_decref(low.json);
    json_decref(high.json);
}

static void read_error_rate(const struct flag_value *value)
{
    value->options->traffic.error_rate = setting_share(value->setting, 0);
}

static void read_endpoints(const struct flag_value *value)
{
    value->options->traffic.endpoints =
        (uint32_t)setting_integer(value->setting, 1, 1, ENDPOINT_LIMIT);
}

static void read_replicas(const struct flag_value *value)
{
    value->options->traffic.replicas =
        (uint32_t)setting_integer(value->setting, 1, 1, REPLICA_LIMIT);
}

static void read_latency(const struct flag_value *value)
{
    struct setting delay = value->setting;
    delay.json = strchr(value->text, '=') ? json_object() : json_incref(delay.json);
    for (struct slice rest = slice_of(value->text); rest.data && json_is_object(delay.json);) {
        struct slice text = slice_split(&rest, ','), name = slice_trim(slice_split(&text, '='));
        set_once(value, delay.json, name, setting_from_text(text.data ? text : SLICE("")));
    }
    setting_delay(delay, 0);
    json_decref(value->options->traffic.latency);
    value->options->traffic.latency = delay.json;
}

static void read_duration_unit(const struct flag_value *value)
{
    static const int64_t units_ns[] = {SECOND, MILLISECOND, MICROSECOND, 1};
    value->options->log.duration_unit_ns =
        units_ns[setting_choice(value->setting, NAMES("s", "ms", "us", "ns"), 1)];
}

static void read_time_is(const struct flag_value *value)
{
    value->options->log.time_is =
        setting_choice(value->setting, NAMES("start", "end"), 0) ? TIME_END : TIME_START;
}

/* A row's `read` and `slot`. A field of the wrong type does not compile. */
#define OFFSET(type, field)                                                                        \
    _Generic((struct options){0}.field, type : offsetof(struct options, field))
#define TEXT(field) read_text, OFFSET(const char *, field)
#define LIST(field) read_item, OFFSET(json_t *, field)
#define SWITCH(field) read_switch, OFFSET(bool, field)
#define OUTPUT(output) read_output, output
#define READ(function) function, 0

static const struct flag flags[] = {
    {"--seed", "N", READ(read_seed), false,
     "Fixes the random choices (default: new, or 1 in virtual time)"},
    {"--set", "NAME=VALUE", READ(read_param), true,
     "Gives a param() another value; NAME:=JSON gives a table"},
    {"--upstream", "[NAME=]URL", READ(read_upstream), true,
     "Points a dependency, or an intercepted host, at a server; NAME says which"},
    {"--filter", "TEXT", TEXT(filter), false, "Takes only scenarios whose name holds TEXT"},
    {"--time-limit", "TIME", READ(read_time_limit), false,
     "Ends a scenario that takes longer, as an error"},
    {"--patience", "TIME", READ(read_patience), false, "How long a call may go on (default: 15s)"},
    {"--call", "'METHOD PATH'", TEXT(call), false,
     "The request to grade, if the command makes several"},
    {"--json", "PATH", OUTPUT(OUTPUT_JSON), false,
     "Writes the full result; a PATH of - is standard output"},
    {"--junit", "PATH", OUTPUT(OUTPUT_JUNIT), false, "Writes JUnit XML"},
    {"--markdown", "PATH", OUTPUT(OUTPUT_MARKDOWN), false, "Writes a summary for a CI job"},
    {"--html", "PATH", OUTPUT(OUTPUT_HTML), false, "Writes a report with charts, as one file"},
    {"--log", "PATH", OUTPUT(OUTPUT_LOG), false, "Appends events as JSON Lines, as they happen"},
    {"--quiet", NULL, SWITCH(is_quiet), true, "Prints only problems and totals"},
    {"--trace", NULL, SWITCH(is_traced), true, "Prints each step of each call to standard error"},

    {"--ready", "URL", TEXT(explore.ready), false,
     "COMMAND is a server, and is up once this answers"},
    {"--request", "'METHOD PATH'", READ(read_request_part), true,
     "Sends the server this request; several go in order"},
    {"--header", "'NAME: VALUE'", READ(read_request_part), true,
     "Of the --request before it; before any, of every request"},
    {"--body", "TEXT|@FILE", READ(read_request_part), true, "Of the --request before it"},
    {"--requests", "FILE.har", TEXT(explore.har), false,
     "Sends the server the requests of this recording"},
    {"--live", "HOST", READ(read_live), true,
     "Lets every run call this host, though it is not on loopback"},
    {"--budget", "TIME", READ(read_budget), false, "How long the search may take (default: 10m)"},
    {"--depth", "N", READ(read_depth), false,
     "The most faults at once, to reach fallbacks (default: 2)"},
    {"--accept", "FILE", TEXT(explore.accept), false,
     "Findings that do not fail, one id on each line"},
    {"--save", "DIR", TEXT(explore.save), false, "Writes each finding there as a scenario"},

    {"--listen", "ADDR", READ(read_listen), false,
     "Where callers connect (default: a free port on 127.0.0.1)"},
    {"--fault", "SPEC", LIST(faults), true, "Injects a fault, such as 'status=503,chance=30%'"},
    {"--dns", "ADDR", READ(read_dns), false,
     "Where Squall's DNS server listens (default: a free port)"},
    {"--dns-forward", "ADDR", READ(read_dns_forward), false,
     "Asks this server about other names (default: none, or an intercepted program's own)"},
    {"--admin", "ADDR", TEXT(admin), false,
     "The control port (default: 127.0.0.1:8474; under exec, a free port)"},
    {"--examples", NULL, READ(NULL), true, "Also writes the example scenarios, in scenarios/"},
    {"--no-toxiproxy", NULL, READ(NULL), true,
     "Turns off Toxiproxy's routes, which have no authentication"},
    {"--fleet", "URL", READ(read_fleet), false,
     "The fleet's Redis, such as redis://localhost:6379"},
    {"--label", "NAME=VALUE", READ(read_labels), true, "Labels this member of the fleet"},
    {"--select", "NAME=VALUE", READ(read_labels), true, "Picks the members that have this label"},
    {"--force", NULL, READ(NULL), true, "Retries a write even though a later one went to its path"},
    {"--tls", NULL, SWITCH(has_tls), true, "Serves HTTPS, under a CA that it makes"},
    {"--ca", "FILE", TEXT(ca_file), false,
     "Trusts this CA for an https:// upstream, or for an intercepted host"},
    {"--insecure", NULL, SWITCH(is_insecure), true,
     "Accepts any certificate of an https:// upstream"},

    {"--forward", "ADDR", READ(read_forward), false, "Runs a forward proxy there, for any host"},
    {"--allow", "HOST", LIST(allowed), true,
     "A host that the forward proxy may reach; needed off loopback"},
    {"--ca-dir", "DIR", TEXT(ca_folder), false, "Keeps the CA in that folder, across starts"},
    {"--pass", "HOST", LIST(passed), true,
     "Carries a host's bytes unread, with its TLS left closed"},
    {"--capture", "FILE.har", TEXT(capture), false,
     "Saves the HTTP calls, with credentials redacted"},
    {"--mock", "FILE.har", TEXT(mock), false, "Answers HTTP calls from a capture, with no network"},
    {"--mock-ignore", "NAME", LIST(mock_ignored), true,
     "A query or body value that differs from run to run"},

    {"--yes", NULL, READ(NULL), true, "Goes past each pause without waiting"},
    {"--once", NULL, READ(NULL), true, "Drains and exits when the scenario is over"},
    {"--dry-run", NULL, READ(NULL), true, "Counts what each fault would hit, and harms nothing"},
    {"--export", "FILE.lua", OUTPUT(OUTPUT_EXPORT), false,
     "Writes what happened as a scenario for run and sim"},

    {"-host", "HOST", TEXT(toxiproxy.host), true, "Toxiproxy's: the control port's host"},
    {"-port", "N", READ(read_port), true, "Toxiproxy's: the control port"},
    {"-config", "FILE", TEXT(config), true, "Toxiproxy's: a JSON list of proxies to start with"},
    {"-seed", "N", READ(read_go_seed), true, "Toxiproxy's: fixes the random choices"},
    {"-proxy-metrics", NULL, READ(read_proxy_metrics), true,
     "Toxiproxy's: counts each proxy's bytes at /metrics"},
    {"-runtime-metrics", NULL, READ(read_runtime_metrics), true,
     "Toxiproxy's: accepted, though there is no Go runtime to report on"},
    {"-version", NULL, READ(read_version), true,
     "Toxiproxy's: prints the version that Squall stands in for"},

    {"--seeds", "N", READ(read_seeds), false, "Tries N seeds, counting up from --seed"},
    {"--jobs", "N", READ(read_jobs), false,
     "Does at most N runs at once (in virtual time, default: one a core)"},
    {"--vary", "NAME=A,B,C", READ(read_vary), true,
     "Tries each of these values for a param or a key"},
    {"--exhaustive", NULL, SWITCH(is_exhaustive), true,
     "Runs every setting in full, even one that cannot be the best"},
    {"--shard", "I/N", READ(read_shard), false,
     "Does one of N parts of the work; `report` joins them"},

    {"--rate", "N[..N]", READ(read_rate), false,
     "Requests a second over all replicas, or their range"},
    {"--replicas", "N", READ(read_replicas), false,
     "Copies of the service, each with its own breaker"},
    {"--endpoints", "N", READ(read_endpoints), false,
     "Copies of the dependency, among which a mesh balances"},
    {"--error-rate", "SHARE", READ(read_error_rate), false,
     "Errors on an ordinary day (default: 1%)"},
    {"--latency", "DELAY", READ(read_latency), false,
     "On an ordinary day (default: p50=20ms,p99=200ms)"},
    {"--instance", "NAME", TEXT(import.instance), false, "The instance to take from a config"},
    {"--profile", "NAME,...", TEXT(import.profiles), false,
     "The active Spring profiles, or .NET's environment"},
    {"--library-version", "V", TEXT(import.version), false,
     "The version of resilience4j (default: 2.4.0)"},

    {"--config", "FILE", TEXT(config), false,
     "The breaker: a .yml, .properties, .lua or .json file"},
    {"--traffic", "LOG", LIST(traffic_logs), true,
     "An access log to take the traffic from, and to judge each setting on"},
    {"--format", "FORMAT", TEXT(log.format), false,
     "The log's nginx log_format, if it has its own"},
    {"--where", "FIELD=VALUE", LIST(log.where), true,
     "Takes only such lines, or with != only others; * matches any text"},
    {"--cluster", "NAME", TEXT(log.cluster), false,
     "The same, for the field that names the dependency"},
    {"--by", "FIELD", TEXT(log.by), false,
     "Gives each value, such as each pod or file, its own breaker"},
    {"--time-field", "NAME", TEXT(log.time_field), false,
     "When a call began (default: found by its name)"},
    {"--time-is", "start|end", READ(read_time_is), false,
     "With end, that field is when the call ended"},
    {"--time-format", "FORMAT", TEXT(log.time_format), false,
     "How it is written, such as '%d/%m/%Y %H:%M:%S'"},
    {"--time-zone", "ZONE", TEXT(log.time_zone), false,
     "Of times that name none, such as Europe/Berlin (default: UTC)"},
    {"--duration-field", "NAME", TEXT(log.duration_field), false, "How long it took"},
    {"--duration-unit", "UNIT", READ(read_duration_unit), false,
     "s, ms, us or ns, if the log leaves it ambiguous"},
    {"--status-field", "NAME", TEXT(log.status_field), false, "Its HTTP status"},
    {"--skip-bad-lines", NULL, SWITCH(log.skips_bad_lines), true,
     "Passes over lines that cannot be read, unless they hold the failures"},
};

const struct flag *flag_named(struct slice name)
{
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (slice_is(name, flags[i].name))
            return &flags[i];
    return NULL;
}

void flag_apply(const struct flag *flag, struct options *options, const char *text,
                struct error *error)
{
    struct setting root = setting_root(NULL, error);
    struct flag_value value = {options, text, setting_at(&root, flag->name), flag->slot,
                               flag->name};
    value.setting.json = setting_from_text(slice_of(text));
    if (flag->read)
        flag->read(&value);
    json_decref(value.setting.json);
}
