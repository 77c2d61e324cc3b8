#include "tools/log/log_time.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

#include "base/text/timestamp.h"

/* A Unix time with fewer digits than this before its exponent has lost its seconds. */
#define LEAST_MANTISSA 8

bool log_clock_init(struct log_clock *clock, const struct log_options *options, struct error *error)
{
    *clock = (struct log_clock){.options = options};
    if (!options->time_zone)
        return true;
    /* The C library takes a name that it does not know for UTC. */
    const char *folder = getenv("TZDIR");
    folder = folder ? folder : "/usr/share/zoneinfo";
    char *path = xformat("%s/%s", folder, options->time_zone);
    struct stat facts;
    bool is_known =
        !strcmp(options->time_zone, "UTC") || (!stat(path, &facts) && S_ISREG(facts.st_mode));
    free(path);
    if (!is_known && stat(folder, &facts) != 0)
        return error_set(error, ERROR_INPUT,
                         "--time-zone: this machine has no %s; install tzdata, or set TZDIR",
                         folder);
    if (!is_known)
        return error_set(error, ERROR_INPUT,
                         "--time-zone: this machine's tzdata has no zone \"%s\"; give a name such "
                         "as Europe/Berlin",
                         options->time_zone);
    setenv("TZ", options->time_zone, true);
    tzset();
    return true;
}

static int64_t offset_at(int64_t time_ns)
{
    struct tm parts = {0};
    localtime_r(&(time_t){time_ns / SECOND}, &parts);
    return parts.tm_gmtoff * SECOND;
}

static int64_t from_local(struct log_clock *clock, int64_t local_ns)
{
    if (clock->known_hour != local_ns / HOUR) {
        clock->known_hour = local_ns / HOUR;
        clock->offsets_ns[0] = offset_at(local_ns - DAY);
        clock->offsets_ns[1] = offset_at(local_ns + DAY);
    }
    int64_t before = local_ns - clock->offsets_ns[0], after = local_ns - clock->offsets_ns[1];
    if (before == after || offset_at(after) != clock->offsets_ns[1])
        return before;
    if (offset_at(before) != clock->offsets_ns[0])
        return after;
    return llabs(after - clock->latest_ns) < llabs(before - clock->latest_ns) ? after : before;
}

static bool parse(const char *text, const char *format, struct timestamp *time)
{
    /* Those of dashboards and spreadsheets that can be read in only one way. */
    static const char *const forms[] = {
        NULL,          "%b %d, %Y @ %T", "%b %d, %Y %T",   "%d.%m.%Y %T",
        "%d-%b-%Y %T", "%d %b %Y %T",    "%a, %d %b %Y %T"};
    if (format)
        return timestamp_read(text, format, time);
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        if (timestamp_read(text, forms[i], time))
            return true;
    return false;
}

static const char *what_was_expected(struct slice text, const char *format)
{
    if (format)
        return "a time as --time-format has it";
    if (slice_matches_glob(text, SLICE("*/*/20* *:*:*")) ||
        slice_matches_glob(text, SLICE("*/*/?? *:*:*")))
        return "a date whose day and month cannot be confused; say which is first, as in "
               "--time-format '%d/%m/%Y %H:%M:%S' or '%m/%d/%Y %I:%M:%S %p'";
    if (slice_matches_glob(text, SLICE("4????.*")) || slice_matches_glob(text, SLICE("4????,*")))
        return "a date and time (if this is a spreadsheet's count of days, give its column the "
               "format yyyy-mm-dd hh:mm:ss.000 and export it again)";
    return "a time with its date and seconds, such as \"2026-03-10T14:05:09.123Z\" or a Unix time "
           "(--time-format takes others)";
}

int64_t log_clock_read(struct log_clock *clock, const struct log_field *field, struct error *error)
{
    char text[80] = "";
    struct slice value = slice_trim(field->value);
    struct timestamp time;
    if (value.length && value.length < sizeof(text))
        memcpy(text, value.data, value.length);
    const char *exponent = strstr(text, "E+");
    if (exponent && exponent - text < LEAST_MANTISSA)
        return log_field_expected(field, "a Unix time that no spreadsheet has rounded", error);
    if (!parse(text, clock->options->time_format, &time))
        return log_field_expected(field, what_was_expected(value, clock->options->time_format),
                                  error);
    clock->has_fraction |= time.has_fraction;
    if (!time.has_zone && clock->options->time_zone)
        time.ns = from_local(clock, time.ns);
    else if (!time.has_zone)
        clock->lacks_zone = true;
    return clock->latest_ns = time.ns;
}
