#include "host/processor.h"
#include "base/files.h"

#include <stdlib.h>

/* The fields of the first line of /proc/stat. Those after STEAL are a part of the first two. */
enum { IDLE = 3, WAITING_FOR_IO = 4, STEAL = 7 };

bool processor_time_read(ProcessorTime *time)
{
    char text[256], *at = text + strlen("cpu");
    *time = (ProcessorTime){0};
    if (read_small_file("/proc/stat", text, sizeof text) <= 0 || !starts_with(text, "cpu "))
        return false;
    for (int field = 0; field <= STEAL; field++) {
        int64_t ticks = strtoll(at, &at, 10);
        time->total += ticks;
        time->busy += field == IDLE || field == WAITING_FOR_IO ? 0 : ticks;
    }
    return true;
}
