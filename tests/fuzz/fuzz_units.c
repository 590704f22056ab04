#include "fuzz.h"

static void check_size(const char *text)
{
    int64_t bytes = UNKNOWN, again;
    Error error;
    if (!parse_size("--mem", text, &bytes, &error))
        return;
    char buffer[64];
    Text shown = TEXT(buffer);
    text_add_size(&shown, bytes);
    REQUIRE(bytes >= 0 && parse_size("--mem", buffer, &again, &error));
    REQUIRE(llabs(again - bytes) <= bytes / 2);
}

static void check_time(const char *text)
{
    int64_t span = UNKNOWN, again;
    Error error;
    if (!parse_time("--wait", text, &span, &error))
        return;
    char buffer[64];
    Text shown = TEXT(buffer);
    text_add_time(&shown, span);
    REQUIRE(span >= 0 && parse_time("--wait", buffer, &again, &error));
    REQUIRE(llabs(again - span) <= span / 20 + SECOND);
}

static void check(char *text, size_t size)
{
    (void)size;
    check_size(text);
    check_time(text);
    int64_t number;
    if (parse_number(text, 0, INT64_MAX, &number))
        REQUIRE(number == strtoll(text, NULL, 10));
}
