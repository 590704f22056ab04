#include "batch/array_folder.h"
#include "base/files.h"
#include "base/flat_folder.h"
#include "base/text.h"
#include "batch/journal.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static char *path_of(char *path, const char *logs, const char *name)
{
    snprintf(path, PATH_MAX, "%s/.slurm/%s", logs, name);
    return path;
}

FILE *array_folder_new_list(const char *logs, char *path, Error *error)
{
    mkdir(path_of(path, logs, ""), 0777);
    int fd = mkostemp(path_of(path, logs, "list.XXXXXX"), O_CLOEXEC);
    FILE *list = fd < 0 ? NULL : fdopen(fd, "w");
    if (!list) {
        journal_fail_writing(logs, error);
        close_fd(&fd);
    }
    return list;
}

void array_folder_note(const char *logs, const char *id)
{
    char path[PATH_MAX];
    int fd = open(path_of(path, logs, id), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    close_fd(&fd);
}

void array_folder_forget(const char *logs, const char *id)
{
    char path[PATH_MAX];
    unlink(path_of(path, logs, id));
}

int array_folder_read(const char *logs, char ids[MOST_ARRAYS][ARRAY_ID_SIZE])
{
    char path[PATH_MAX];
    DIR *folder = opendir(path_of(path, logs, ""));
    if (!folder)
        return 0;
    int count = 0;
    for (struct dirent *entry; count < MOST_ARRAYS && (entry = readdir(folder));)
        if (isdigit((unsigned char)entry->d_name[0]))
            text_copy(ids[count++], ARRAY_ID_SIZE, entry->d_name);
    closedir(folder);
    return count;
}

bool array_folder_is_idle(const char *logs, Error *error)
{
    char ids[MOST_ARRAYS][ARRAY_ID_SIZE], reason[1];
    for (int i = array_folder_read(logs, ids); i-- > 0;)
        if (slurm_has(ids[i], reason, sizeof reason) == 1)
            return fail(error, ERROR_BUSY,
                        "Slurm's job %s still has lines of %s; go on with --slurm --resume, or end "
                        "it with scancel",
                        ids[i], logs);
    return true;
}

void array_folder_remove(const char *logs)
{
    char path[PATH_MAX];
    remove_flat_folder(path_of(path, logs, ""));
}
