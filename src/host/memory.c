#include "host/memory.h"

#include "base/files.h"
#include "base/units.h"

#include <limits.h>
#include <stdlib.h>

bool host_memory_read(HostMemory *memory)
{
    char path[PATH_MAX], text[512];
    system_path(path, sizeof path, "/proc/meminfo");
    if (read_small_file(path, text, sizeof text) <= 0)
        return false;
    const char *total = strstr(text, "MemTotal:"), *available = strstr(text, "MemAvailable:");
    if (total && available)
        *memory = (HostMemory){strtoll(strchr(total, ':') + 1, NULL, 10) * KIB,
                               strtoll(strchr(available, ':') + 1, NULL, 10) * KIB};
    return total && available;
}
