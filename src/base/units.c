#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#define LONGEST_TIME (3650 * DAY)
#define LARGEST_SIZE (GIB * GIB)

bool parse_number(const char *text, int64_t least, int64_t most, int64_t *number)
{
    int64_t value = 0;
    if (!*text)
        return false;
    for (; *text; text++)
        if (!isdigit((unsigned char)*text) || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, *text - '0', &value))
            return false;
    if (value < least || value > most)
        return false;
    *number = value;
    return true;
}

bool parse_count(const char *what, const char *text, int least, int most, int *count, Error *error)
{
    int64_t number;
    if (!parse_number(text, least, most, &number))
        return fail(error, ERROR_USAGE, "%s: '%.80s' is not a whole number from %d to %d", what,
                    text, least, most);
    *count = (int)number;
    return true;
}

/* Not strtod, which follows the locale and also takes signs, hex, "inf" and "1e3". */
static bool take_decimal(const char **text, double *value)
{
    const char *at = *text;
    double divisor = 1;
    int digits = 0;
    for (*value = 0; isdigit((unsigned char)*at); at++, digits++)
        *value = *value * 10 + (*at - '0');
    if (*at == '.')
        for (at++; isdigit((unsigned char)*at); at++, digits++) {
            *value = *value * 10 + (*at - '0');
            divisor *= 10;
        }
    *value /= divisor;
    *text = at + strspn(at, " ");
    return digits > 0 && digits <= 30;
}

static int64_t size_unit(const char *name)
{
    static const char letters[] = "BKMGT";
    const char *letter = *name ? strchr(letters, toupper((unsigned char)*name)) : NULL;
    if (!letter)
        return 0;
    bool suffixed = strcasecmp(name + 1, "B") == 0 || strcasecmp(name + 1, "iB") == 0 ||
                    strcasecmp(name + 1, "i") == 0;
    if (name[1] && (letter == letters || !suffixed))
        return 0;
    return INT64_C(1) << (10 * (letter - letters));
}

bool parse_size(const char *what, const char *text, int64_t *bytes, Error *error)
{
    const char *unit = text;
    double value;
    bool numeric = take_decimal(&unit, &value);
    if (numeric && !*unit)
        return fail(error, ERROR_USAGE, "%s: '%s' has no unit; write %sG or %sM", what, text, text,
                    text);
    if (!numeric || !size_unit(unit))
        return fail(error, ERROR_USAGE,
                    "%s: '%.80s' is not a size; write it like 20G, 1.5G or 512M", what, text);
    value *= (double)size_unit(unit);
    if (value > (double)LARGEST_SIZE)
        return fail(error, ERROR_USAGE, "%s: '%s' is too large; write it like 20G", what, text);
    *bytes = (int64_t)value;
    return true;
}

static int64_t take_time_unit(const char **text)
{
    static const struct {
        const char *names;
        int64_t span;
    } units[] = {{"ms", MILLISECOND},
                 {"s sec secs second seconds", SECOND},
                 {"m min mins minute minutes", MINUTE},
                 {"h hr hrs hour hours", HOUR},
                 {"d day days", DAY},
                 {"w week weeks", 7 * DAY}};
    char name[12] = "";
    size_t length = 0;
    for (; isalpha((unsigned char)**text) && length + 1 < sizeof name; ++*text)
        name[length++] = (char)tolower((unsigned char)**text);
    *text += strspn(*text, " ");
    for (size_t i = 0; length > 0 && i < LENGTH(units); i++)
        if (text_has_word(units[i].names, name))
            return units[i].span;
    return 0;
}

/* Slurm's H:M:S, D-H, D-H:M and D-H:M:S. Returns how many parts follow the days, or 0 if it is
 * none. */
static int take_clock_time(const char *text, double *total)
{
    int64_t unit = strchr(text, '-') ? DAY : HOUR;
    int parts = 0;
    for (*total = 0;; text++) {
        size_t digits = strspn(text, "0123456789");
        int64_t number = digits > 0 && digits < 8 ? strtoll(text, NULL, 10) : UNKNOWN;
        if (number == UNKNOWN || (unit < HOUR && number > 59))
            return 0;
        *total += (double)number * (double)unit;
        parts += unit != DAY;
        text += digits;
        if (!*text || unit == SECOND || *text != (unit == DAY ? '-' : ':'))
            return *text ? 0 : parts;
        unit /= unit == DAY ? 24 : 60;
    }
}

static bool take_time_with_units(const char *text, double *total)
{
    const char *at = text;
    *total = 0;
    do {
        bool first = at == text;
        double value;
        bool numeric = take_decimal(&at, &value);
        int64_t unit = first && !*at ? SECOND : take_time_unit(&at);
        if (!numeric || !unit)
            return false;
        *total += value * (double)unit;
    } while (*at);
    return true;
}

bool parse_time(const char *what, const char *text, int64_t *span, Error *error)
{
    double total;
    int parts = strpbrk(text, ":-") ? take_clock_time(text, &total) : 0;
    if (parts == 2 && !strchr(text, '-'))
        return fail(
            error, ERROR_USAGE,
            "%s: '%s' could be hours and minutes, or minutes and seconds; write %s:00 or 0:%s",
            what, text, text, text);
    if (!parts && !take_time_with_units(text, &total))
        return fail(error, ERROR_USAGE,
                    "%s: '%.80s' is not a time; write it like 90s, 10m, 1h30m or 2d", what, text);
    if (total > (double)LONGEST_TIME)
        return fail(error, ERROR_USAGE, "%s: '%.80s' is too long; the limit is 3650d", what, text);
    *span = (int64_t)(total + 0.5);
    return true;
}

void text_add_size(Text *text, int64_t bytes)
{
    if (bytes >= GIB)
        text_add(text, "%.1f GiB", (double)bytes / (double)GIB);
    else if (bytes >= 10 * MIB || bytes % MIB == 0)
        text_add(text, "%" PRId64 " MiB", bytes / MIB);
    else if (bytes >= KIB)
        text_add(text, "%" PRId64 " KiB", bytes / KIB);
    else
        text_add(text, "%" PRId64 " B", bytes);
}

void text_add_time(Text *text, int64_t span)
{
    static const int64_t units[] = {DAY, HOUR, MINUTE, SECOND};
    static const char letters[] = "dhms";
    if (span > 0 && span < SECOND) {
        text_add(text, "%.1fs", (double)span / (double)SECOND);
        return;
    }
    span = larger(span, 0);
    size_t i = 0;
    while (i + 1 < LENGTH(units) && span < units[i])
        i++;
    text_add(text, "%" PRId64 "%c", span / units[i], letters[i]);
    if (i + 1 < LENGTH(units) && span % units[i] >= units[i + 1])
        text_add(text, "%" PRId64 "%c", span % units[i] / units[i + 1], letters[i + 1]);
}
