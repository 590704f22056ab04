#include "host/config_files.h"
#include "base/hash.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEFAULT_FILE "/etc/gpuset.conf"

const char *config_main_file(void)
{
    const char *named = getenv("GPUSET_CONFIG");
    return named && *named ? named : DEFAULT_FILE;
}

static int is_drop_in(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && ends_with(entry->d_name, ".conf");
}

/* Not by the locale, in which users differ. */
static int by_bytes(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

/* A folder that cannot be listed is visited itself, so that it is not taken for an empty one. */
void config_for_each_file(void (*visit)(const char *path, void *context), void *context)
{
    char folder[PATH_MAX], path[2 * PATH_MAX];
    struct dirent **names;
    visit(config_main_file(), context);
    snprintf(folder, sizeof folder, "%s.d", config_main_file());
    int count = scandir(folder, &names, is_drop_in, by_bytes);
    if (count < 0 && errno == EACCES && access(folder, F_OK) == 0)
        visit(folder, context);
    for (int i = 0; i < count; free(names[i++])) {
        snprintf(path, sizeof path, "%s/%s", folder, names[i]->d_name);
        visit(path, context);
    }
    if (count >= 0)
        free(names);
}

static void sign_file(const char *path, void *signature)
{
    struct stat status = {0};
    stat(path, &status);
    const int64_t parts[] = {(int64_t)status.st_ino, status.st_size, status.st_ctim.tv_sec,
                             status.st_ctim.tv_nsec};
    uint64_t *hash = signature;
    *hash =
        S_ISREG(status.st_mode) ? hash_bytes(hash_text(*hash, path), parts, sizeof parts) : *hash;
}

uint64_t config_signature(void)
{
    uint64_t signature = HASH_START;
    config_for_each_file(sign_file, &signature);
    return signature;
}
