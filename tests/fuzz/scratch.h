/* A folder for the targets whose parsers read files. */
#pragma once

#include "base/files.h"
#include "fuzz.h"

#include <ftw.h>
#include <limits.h>

static char scratch[] = "/tmp/gpuset-fuzz.XXXXXX";

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

__attribute__((constructor)) static void make_scratch(void)
{
    REQUIRE(mkdtemp(scratch));
}

__attribute__((destructor)) static void remove_scratch(void)
{
    nftw(scratch, remove_one, 16, FTW_DEPTH | FTW_PHYS);
}

/* Writes each part of the input, as null bytes divide it, to the next of these files. */
static inline void put_parts(const char *text, size_t size, const char *const *names)
{
    for (const char *end = text + size; *names; names++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s", scratch, *names);
        FILE *file = fopen(path, "w");
        if (!file) {
            *strrchr(path, '/') = '\0';
            make_folders(path, 0755);
            path[strlen(path)] = '/';
            file = fopen(path, "w");
        }
        REQUIRE(file && fputs(text, file) >= 0 && fclose(file) == 0);
        text += strlen(text);
        text += text < end;
    }
}
