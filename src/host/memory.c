#include "host/memory.h"

#include "base/files.h"
#include "base/units.h"

#include <limits.h>
#include <stdio.h>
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

/* The files of a memory cgroup, in each version of the interface. */
typedef struct {
    const char *root, *limit, *used, *reclaimable;
} CgroupFiles;

static const CgroupFiles version_1 = {"/sys/fs/cgroup/memory", "memory.limit_in_bytes",
                                      "memory.usage_in_bytes", "\ntotal_inactive_file "},
                         version_2 = {"/sys/fs/cgroup", "memory.max", "memory.current",
                                      "\ninactive_file "};

/* The number after `key`, or UNKNOWN, as for "max". */
static int64_t read_amount(const char *group, const char *file, const char *key)
{
    char path[2 * PATH_MAX], text[16384], *end;
    snprintf(path, sizeof path, "%s/%s", group, file);
    const char *at = read_small_file(path, text, sizeof text) > 0 ? strstr(text, key) : NULL;
    int64_t amount = at ? strtoll(at + strlen(key), &end, 10) : 0;
    return at && end > at + strlen(key) ? amount : UNKNOWN;
}

int64_t host_oom_kills(void)
{
    char folder[PATH_MAX];
    system_path(folder, sizeof folder, "/proc");
    return read_amount(folder, "vmstat", "\noom_kill ");
}

static int64_t room_in_cgroup(const CgroupFiles *files, const char *name)
{
    char group[PATH_MAX];
    system_path(group, sizeof group, files->root);
    const char *root_end = group + strlen(group);
    Text path = text_after(group, sizeof group);
    text_add(&path, "%s/", name);
    int64_t room = INT64_MAX;
    for (char *slash; (slash = strrchr(group, '/')) && slash >= root_end;) {
        *slash = '\0';
        int64_t limit = read_amount(group, files->limit, ""),
                used = read_amount(group, files->used, "");
        if (limit != UNKNOWN && used != UNKNOWN)
            room = smaller(
                room,
                limit -
                    larger(used - larger(read_amount(group, "memory.stat", files->reclaimable), 0),
                           0));
    }
    return larger(room, 0);
}

int64_t memory_room_of(pid_t pid, bool *by_cgroup)
{
    HostMemory host;
    if (!host_memory_read(&host))
        return UNKNOWN;
    char path[48], text[8192] = "", *rest;
    snprintf(path, sizeof path, "/proc/%d/cgroup", (int)pid);
    read_small_file(path, text, sizeof text);
    int64_t room = host.available;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && (!*controllers || text_has_word(controllers, "memory")))
            room = smaller(room, room_in_cgroup(*controllers ? &version_1 : &version_2, line));
    }
    *by_cgroup = room < host.available;
    return room;
}
