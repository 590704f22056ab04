#include "base/dates.h"
#include "base/units.h"

#include <strings.h>
#include <time.h>

static struct tm local_time(int64_t moment)
{
    struct tm parts = {0};
    localtime_r(&(time_t){moment / 1000}, &parts);
    return parts;
}

int64_t midnight_of(int64_t moment, int days_on)
{
    struct tm day = local_time(moment);
    struct tm midnight = {.tm_year = day.tm_year,
                          .tm_mon = day.tm_mon,
                          .tm_mday = day.tm_mday + days_on,
                          .tm_isdst = -1};
    return (int64_t)mktime(&midnight) * 1000;
}

static bool parse_date(const char *text, int64_t *moment)
{
    static const char *const formats[] = {"%Y-%m-%d",          "%Y-%m-%d %H:%M",
                                          "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M",
                                          "%Y-%m-%dT%H:%M:%S", "%Y-%m"};
    for (size_t i = 0; i < LENGTH(formats); i++) {
        struct tm parts = {.tm_mday = 1, .tm_isdst = -1};
        const char *end = strptime(text, formats[i], &parts);
        if (!end || *end || parts.tm_year < 70)
            continue;
        int day = parts.tm_mday;
        *moment = (int64_t)mktime(&parts) * 1000;
        return parts.tm_mday == day; /* mktime makes the 30th of February a day in March */
    }
    return false;
}

bool parse_past_moment(const char *what, const char *text, int64_t *moment, Error *error)
{
    int64_t now = clock_epoch_ms(), number;
    bool is_date = strspn(text, "0123456789") == 4 && text[4] == '-';
    if (strcasecmp(text, "today") == 0 || strcasecmp(text, "yesterday") == 0)
        *moment = midnight_of(now, strcasecmp(text, "today") == 0 ? 0 : -1);
    else if (*text == '@' && parse_number(text + 1, 0, INT64_C(1) << 37, &number))
        *moment = number * 1000;
    else if (!is_date && parse_time(what, text, &number, error))
        *moment = now - number / MILLISECOND;
    else if (!parse_date(text, moment))
        return fail(error, ERROR_USAGE,
                    "%s: '%.80s' is not a moment; write it like 7d (ago), today, 2027-01-15 or "
                    "'2027-01-15 14:00'",
                    what, text);
    return true;
}

static void add_parts(Text *text, const char *format, const struct tm *parts)
{
    char buffer[128];
    text_add(text, "%.*s", (int)strftime(buffer, sizeof buffer, format, parts), buffer);
}

void text_add_moment(Text *text, const char *format, int64_t moment)
{
    struct tm parts = local_time(moment);
    add_parts(text, format, &parts);
}

void text_add_day_file(Text *text, int64_t moment, const char *suffix)
{
    struct tm parts = {0};
    gmtime_r(&(time_t){moment / 1000}, &parts);
    add_parts(text, "%Y-%m-%d", &parts);
    text_add(text, "%s", suffix);
}
