#include "plan/spring_keys.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/suggest.h"
#include "plan/setting.h"

const char *const spring_module_names[] = {"circuitbreaker", "retry", "timelimiter", "bulkhead",
                                           NULL};

#define KEY(text, kind)                                                                            \
    {                                                                                              \
        .name = (text), .type = SPRING_##kind                                                      \
    }
#define COMMON_KEYS KEY("baseConfig", BASE), KEY("eventConsumerBufferSize", INERT)
#define WAIT_KEYS                                                                                  \
    KEY("enableExponentialBackoff", FLAG), KEY("exponentialBackoffMultiplier", NUMBER),            \
        KEY("enableRandomizedWait", FLAG), KEY("randomizedWaitFactor", NUMBER)

static const struct spring_key breaker_keys[] = {
    KEY("failureRateThreshold", PERCENT),
    KEY("slowCallRateThreshold", PERCENT),
    KEY("slowCallDurationThreshold", DURATION),
    KEY("slidingWindowType", CHOICE),
    KEY("slidingWindowSize", INTEGER),
    KEY("minimumNumberOfCalls", INTEGER),
    KEY("permittedNumberOfCallsInHalfOpenState", INTEGER),
    KEY("waitDurationInOpenState", DURATION),
    KEY("exponentialMaxWaitDurationInOpenState", DURATION),
    KEY("automaticTransitionFromOpenToHalfOpenEnabled", FLAG),
    KEY("maxWaitDurationInHalfOpenState", DURATION),
    {"transitionToStateAfterWaitDuration", SPRING_CHOICE, .since = LIBRARY_VERSION(2, 4, 0)},
    KEY("initialState", CHOICE),
    {"ringBufferSizeInClosedState", SPRING_INTEGER, .becomes = "slidingWindowSize"},
    {"ringBufferSizeInHalfOpenState", SPRING_INTEGER,
     .becomes = "permittedNumberOfCallsInHalfOpenState"},
    KEY("recordExceptions", CLASS),
    KEY("ignoreExceptions", CLASS),
    KEY("recordFailurePredicate", CLASS),
    KEY("ignoreExceptionPredicate", CLASS),
    KEY("recordResultPredicate", CLASS),
    KEY("registerHealthIndicator", INERT),
    KEY("allowHealthIndicatorToFail", INERT),
    KEY("writableStackTraceEnabled", INERT),
    KEY("ignoreClassBindingExceptions", INERT),
    WAIT_KEYS,
    COMMON_KEYS,
    {0},
};

static const struct spring_key retry_keys[] = {
    KEY("maxAttempts", INTEGER),
    {"maxRetryAttempts", SPRING_INTEGER, .becomes = "maxAttempts"},
    KEY("waitDuration", DURATION),
    KEY("exponentialMaxWaitDuration", DURATION),
    KEY("retryExceptions", CLASS),
    KEY("ignoreExceptions", CLASS),
    KEY("retryExceptionPredicate", CLASS),
    KEY("resultPredicate", CLASS),
    KEY("intervalBiFunction", CLASS),
    KEY("consumeResultBeforeRetryAttempt", INERT),
    KEY("failAfterMaxAttempts", INERT),
    WAIT_KEYS,
    COMMON_KEYS,
    {0},
};

static const struct spring_key time_limiter_keys[] = {
    KEY("timeoutDuration", DURATION),
    KEY("cancelRunningFuture", INERT),
    COMMON_KEYS,
    {0},
};

static const struct spring_key bulkhead_keys[] = {
    KEY("maxConcurrentCalls", INTEGER),
    KEY("maxWaitDuration", DURATION),
    KEY("writableStackTraceEnabled", INERT),
    COMMON_KEYS,
    {0},
};

static const struct spring_key *const keys_of[MODULE_COUNT] = {breaker_keys, retry_keys,
                                                               time_limiter_keys, bulkhead_keys};

const struct spring_key *spring_key_find(enum spring_module module, const char *name)
{
    for (const struct spring_key *key = keys_of[module]; key->name; key++)
        if (property_part_is(name, key->name))
            return key;
    return NULL;
}

char *spring_key_suggest(enum spring_module module, const char *name)
{
    for (enum spring_module other = 0; other < MODULE_COUNT; other++)
        if (spring_key_find(other, name))
            return xformat("it belongs under resilience4j.%s", spring_module_names[other]);
    const char *names[COUNT_OF(breaker_keys)] = {0};
    size_t count = 0;
    for (const struct spring_key *key = keys_of[module]; key->name; key++)
        if (!key->becomes)
            names[count++] = key->name;
    return xstrdup(suggest(slice_of(name), names).text);
}

/* PnDTnHnMn.nS, as java.time.Duration reads it. */
static bool parse_iso_duration(const char *text, double *ms)
{
    static const char letters[] = "DHMS";
    static const double scales[] = {864e5, 36e5, 6e4, 1e3};
    bool has_time = false;
    ptrdiff_t last = -1;
    *ms = 0;
    for (text++; *text; text++) {
        if (toupper((unsigned char)*text) == 'T' && !has_time && text[1]) {
            has_time = true;
            continue;
        }
        size_t length = strspn(text, "0123456789."), whole = strspn(text, "0123456789");
        const char *letter =
            text[length] ? strchr(letters, toupper((unsigned char)text[length])) : NULL;
        char *end;
        double number = strtod(text, &end);
        if (!whole || !letter || end != text + length || letter - letters <= last ||
            has_time == (*letter == 'D') || (whole < length && *letter != 'S'))
            return false;
        last = letter - letters;
        *ms += number * scales[last];
        text += length;
    }
    return last >= 0;
}

static bool parse_duration(const char *text, double *ms)
{
    text += *text == '+';
    if (toupper((unsigned char)*text) == 'P')
        return parse_iso_duration(text, ms);
    size_t digits = strspn(text, "0123456789");
    static const struct {
        const char *name;
        double ms;
    } units[] = {{"", 1},    {"ns", 1e-6}, {"us", 1e-3}, {"ms", 1},
                 {"s", 1e3}, {"m", 6e4},   {"h", 36e5},  {"d", 864e5}};
    for (size_t i = 0; digits && i < COUNT_OF(units); i++) {
        *ms = strtod(text, NULL) * units[i].ms;
        if (slice_matches(slice_of(text + digits), slice_of(units[i].name)))
            return true;
    }
    return false;
}

static json_t *parse_number(const char *text, bool is_whole)
{
    char *end;
    double number = strtod(text, &end);
    end += !is_whole && end != text && *end && strchr("fFdD", *end);
    bool is_plain = !text[strspn(text, is_whole ? "+-0123456789" : "+-0123456789.eEfFdD")];
    return is_plain && !*end ? json_real(number) : NULL;
}

static json_t *parse_flag(const char *text)
{
    if (slice_has_token(SLICE("true,on,yes,1"), slice_of(text)))
        return json_true();
    return slice_has_token(SLICE("false,off,no,0"), slice_of(text)) ? json_false() : NULL;
}

static json_t *parse(enum spring_type type, const char *text)
{
    double ms;
    switch (type) {
    case SPRING_DURATION:
        return parse_duration(text, &ms) ? json_real(ms) : NULL;
    case SPRING_FLAG:
        return parse_flag(text);
    case SPRING_CHOICE:
        for (const char *const *name =
                 NAMES("COUNT_BASED", "TIME_BASED", "HALF_OPEN", "FORCED_OPEN", "METRICS_ONLY");
             *name; name++)
            text = property_part_is(text, *name) ? *name : text;
        return json_string_nocheck(text);
    case SPRING_BASE:
        return json_string_nocheck(text);
    default:
        return parse_number(text, type == SPRING_INTEGER);
    }
}

static const char *const expectations[] = {
    [SPRING_INTEGER] = "a whole number with no unit",
    [SPRING_NUMBER] = "a number",
    [SPRING_PERCENT] = "a number from 1 to 100, with no percent sign",
    [SPRING_DURATION] = ("a duration as Spring reads it: a whole number and one unit with no "
                         "space, such as 1500ms or 2s; or PT1.5S"),
    [SPRING_CHOICE] = "a name",
    [SPRING_BASE] = "a name",
    [SPRING_FLAG] = "true or false",
};

json_t *spring_key_read(const struct spring_key *key, const struct spring_environment *environment,
                        const struct property *property, struct error *error)
{
    char *text = spring_value(environment, property, error);
    json_t *value = *text ? parse(key->type, text) : NULL;
    double number = json_number_value(value);
    if (property->parts[PART_REST])
        property_fail(property, error, "%s takes one value, not a list or more keys", key->name);
    else if (*text && (!value || (key->type == SPRING_PERCENT && (number < 1 || number > 100))))
        property_fail(property, error, "expected %s, not \"%.80s\"%s", expectations[key->type],
                      text, strchr(text, '#') ? "; a comment cannot follow a value here" : "");
    free(text);
    return value;
}
