#include "base/dates.h"
#include "fuzz.h"

static void check(char *text, size_t size)
{
    (void)size;
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 0);
    int64_t moment, again, before = clock_epoch_ms();
    char buffer[64];
    Text shown = TEXT(buffer);
    Error error;
    if (parse_past_moment("--since", text, &moment, &error))
        REQUIRE(midnight_of(moment, 0) <= moment);
    if (parse_last_moment("until", text, &moment, &error))
        text_add_moment(&shown, DAY_AND_MINUTE, moment);
    if (!parse_future_moment("--at", text, &moment, &error))
        return;
    /* What is echoed means the same moment. */
    shown = TEXT(buffer);
    text_add_moment(&shown, "%Y-%m-%dT%H:%M:%S%z", moment);
    REQUIRE(moment > before - 60000);
    REQUIRE(!parse_future_moment("--at", buffer, &again, &error) || again / 1000 == moment / 1000);
}
