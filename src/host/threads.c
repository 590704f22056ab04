#include "host/threads.h"
#include "base/files.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

enum { SYSTEM_CALL_ARGUMENTS = 6 };

ThreadList threads_list(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/task", (int)pid);
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, NULL, NULL);
    ThreadList list = {.at = count > 0 ? calloc((size_t)count, sizeof(pid_t)) : NULL};
    for (int i = 0; i < count; i++) {
        if (list.at && entries[i]->d_name[0] != '.')
            list.at[list.count++] = (pid_t)strtol(entries[i]->d_name, NULL, 10);
        free(entries[i]);
    }
    free(entries);
    return list;
}

static bool read_file(pid_t thread, const char *name, char *text, size_t size)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/%s", (int)thread, (int)thread, name);
    return read_small_file(path, text, size) > 0;
}

bool thread_read_place(pid_t thread, ThreadPlace *place)
{
    char text[256], *rest;
    *place = (ThreadPlace){.system_call = UNKNOWN};
    if (!read_file(thread, "syscall", text, sizeof text))
        return false;
    if (starts_with(text, "running"))
        return true;
    place->system_call = strtol(text, &rest, 10);
    place->first_argument = place->system_call >= 0 ? strtoull(rest, NULL, 16) : 0;
    for (int i = 0; place->system_call >= 0 && i < SYSTEM_CALL_ARGUMENTS; i++)
        strtoull(rest, &rest, 16);
    place->stack = strtoull(rest, &rest, 16);
    place->instruction = strtoull(rest, NULL, 16);
    return true;
}

uint64_t thread_read_status(pid_t thread, const char *label, int base)
{
    char text[8192];
    const char *line = read_file(thread, "status", text, sizeof text) ? strstr(text, label) : NULL;
    return line ? strtoull(line + strlen(label), NULL, base) : 0;
}

pid_t thread_tracer(pid_t thread)
{
    return (pid_t)thread_read_status(thread, "\nTracerPid:", 10);
}

bool thread_is_about_to_take(pid_t thread, int signal)
{
    uint64_t bit = 1ULL << (signal - 1);
    return thread_read_status(thread, "\nSigPnd:", 16) & bit &&
           !(thread_read_status(thread, "\nSigBlk:", 16) & bit);
}
