#include "host/device_nodes.h"

#include "base/files.h"

#include <ctype.h>
#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

static bool names_node(const char *mapping, const char *stem, int number, const char *or_path)
{
    const char *node = strstr(mapping, stem);
    if (number == UNKNOWN)
        return node || strstr(mapping, or_path);
    const char *digits = node ? node + strlen(stem) : "";
    return isdigit((unsigned char)*digits) && strtol(digits, NULL, 10) == number;
}

int process_maps_node(const Process *process, const char *stem, int number, const char *or_path)
{
    /* Under GPUSET_SYSROOT, a card of the same number outside it is another card. */
    char folder[PATH_MAX], real[PATH_MAX], start[PATH_MAX + 32];
    system_path(folder, sizeof folder, "/dev");
    snprintf(start, sizeof start, "%s/%s", realpath(folder, real) ? real : folder, stem);
    FILE *file = process_open_memory_file(process, "maps");
    if (!file)
        return UNKNOWN;
    int answer = UNKNOWN; /* an ending process has no lines */
    for (char line[1024]; answer != 1 && fgets(line, sizeof line, file);)
        answer = names_node(line, start, number, or_path);
    fclose(file);
    return answer;
}

bool process_has_open(pid_t pid, const char *text)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/proc/%d/fd", (int)pid);
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    bool opens = false;
    for (struct dirent *entry; !opens && (entry = readdir(folder));) {
        ssize_t length = readlinkat(dirfd(folder), entry->d_name, path, sizeof path - 1);
        path[larger(length, 0)] = '\0';
        opens = strstr(path, text) != NULL;
    }
    closedir(folder);
    return opens;
}
