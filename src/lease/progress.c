#include "lease/progress.h"
#include "base/files.h"
#include "lease/user_folder.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define NAME_FORMAT "%s.progress"

ProgressFile progress_begin(const char *state_dir, const char *batch)
{
    ProgressFile file = {.state_dir = state_dir, .folder = -1, .fd = -1};
    snprintf(file.name, sizeof file.name, NAME_FORMAT, batch);
    return file;
}

void progress_write(ProgressFile *file, BatchProgress progress)
{
    if (memcmp(&progress, &file->written, sizeof progress) == 0)
        return;
    if (file->folder < 0) /* the state folder may not be there before the first lease */
        file->folder = user_folder_make(file->state_dir);
    if (file->fd < 0)
        file->fd = user_file_create(file->folder, file->name, 0);
    char line[48];
    int length = snprintf(line, sizeof line, "%7d %7d %7d\n", progress.total, progress.done,
                          progress.failed);
    if (pwrite(file->fd, line, (size_t)length, 0) == length)
        file->written = progress;
}

void progress_end(ProgressFile *file)
{
    if (file->fd >= 0)
        unlinkat(file->folder, file->name, 0);
    close_fd(&file->fd);
    close_fd(&file->folder);
}

BatchProgress progress_read(const char *state_dir, uid_t uid, const char *batch)
{
    char name[LEASE_ID_SIZE + 16], line[48], *at = line;
    snprintf(name, sizeof name, NAME_FORMAT, batch);
    user_file_read(state_dir, uid, name, line, sizeof line);
    long total = strtol(at, &at, 10), done = strtol(at, &at, 10), failed = strtol(at, &at, 10);
    bool sound = 0 <= failed && failed <= done && done <= total && total <= INT32_MAX;
    return sound ? (BatchProgress){(int)total, (int)done, (int)failed} : (BatchProgress){0};
}

void text_add_progress(Text *text, BatchProgress progress)
{
    if (progress.total)
        text_add(text, "%d of %d done", progress.done, progress.total);
    if (progress.failed)
        text_add(text, ", %d failed", progress.failed);
}
