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
    bool suffixed = strcasecmp(name + 1, "B") == 0 || strcasecmp(name + 1, "iB") == 0;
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
        const char *name;
        int64_t span;
    } units[] = {{"ms", MILLISECOND}, {"min", MINUTE}, {"s", SECOND},
                 {"m", MINUTE},       {"h", HOUR},     {"d", DAY}};
    for (size_t i = 0; i < LENGTH(units); i++)
        if (strncasecmp(*text, units[i].name, strlen(units[i].name)) == 0) {
            *text += strlen(units[i].name);
            *text += strspn(*text, " ");
            return units[i].span;
        }
    return 0;
}

bool parse_time(const char *what, const char *text, int64_t *span, Error *error)
{
    const char *at = text;
    double total = 0;
    do {
        bool first = at == text;
        double value;
        bool numeric = take_decimal(&at, &value);
        int64_t unit = first && !*at ? SECOND : take_time_unit(&at);
        if (!numeric || !unit)
            return fail(error, ERROR_USAGE,
                        "%s: '%.80s' is not a time; write it like 90s, 10m, 1h30m or 2d", what,
                        text);
        total += value * (double)unit;
    } while (*at);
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
