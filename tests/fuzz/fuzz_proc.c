/* The text of /proc: a process chooses its own name and command line. */
#include "fuzz.h"
#include "host/process.h"

static void check_name_cannot_forge_fields(const char *name)
{
    char stat[128];
    snprintf(stat, sizeof stat, "7 (%.15s) S 4 5 6 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 22 0\n", name);
    Process process;
    REQUIRE(process_parse_stat(stat, &process) == PROCESS_FOUND);
    REQUIRE(process.state == 'S' && process.parent == 4 && process.start == 22);
    REQUIRE(strncmp(process.name, name, 15) == 0);
}

static void check_shown(const char *raw, int width)
{
    char buffer[256], again[sizeof buffer];
    Text shown = TEXT(buffer), twice = TEXT(again);
    text_add_printable(&shown, raw);
    for (const char *at = buffer; *at; at++)
        REQUIRE((unsigned char)*at >= ' ' && *at != 0x7f);
    text_shorten(buffer, width);
    REQUIRE(text_width(buffer) <= width);
    text_add_printable(&twice, buffer);
    REQUIRE(same(again, buffer)); /* nothing is left to escape, such as half a character */
}

static void check(char *text, size_t size)
{
    Process process;
    if (process_parse_stat(text, &process) == PROCESS_FOUND)
        REQUIRE(process_started_at(&process) >= 0);
    check_name_cannot_forge_fields(text);
    check_shown(text, (int)(size % 40));
}
