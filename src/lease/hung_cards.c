#include "lease/hung_cards.h"

#include "base/clock.h"
#include "base/files.h"
#include "lease/folder.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define BELIEVED_FOR (5 * MINUTE)

static int open_note(const char *folder, int access)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/.hung", folder);
    int flags = access | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC;
    int fd = open(path, flags);
    if (fd < 0 && access == O_WRONLY && (fd = open(path, flags | O_CREAT | O_EXCL, 0600)) >= 0)
        fchmod(fd, 0666);
    struct stat status;
    if (fd >= 0 && (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || status.st_nlink != 1))
        close_fd(&fd);
    return fd;
}

HungCards hung_cards_read(const char *folder)
{
    char line[160] = "", *rest = line;
    int fd = open_note(folder, O_RDONLY);
    if (fd < 0 || read(fd, line, sizeof line - 1) < 0)
        line[0] = '\0';
    close_fd(&fd);
    uint64_t numbers[5];
    for (size_t i = 0; i < LENGTH(numbers); i++)
        numbers[i] = strtoull(rest, &rest, 16);
    HungCards hung = {(GpuSet)numbers[0] << 64 | numbers[1], numbers[2], (int64_t)numbers[3],
                      (int64_t)numbers[4]};
    int64_t now = clock_now();
    return hung.at <= now && hung.at > now - BELIEVED_FOR ? hung : (HungCards){0};
}

void hung_cards_write(const char *folder, const HungCards *hung)
{
    Error ignored; /* each command then finds out for itself */
    if (hung->cards && access(folder, F_OK) < 0)
        folder_make(folder, &ignored);
    int fd = open_note(folder, O_WRONLY);
    if (fd >= 0)
        dprintf(fd, "%016" PRIx64 " %016" PRIx64 " %016" PRIx64 " %016" PRIx64 " %016" PRIx64 "\n",
                (uint64_t)(hung->cards >> 64), (uint64_t)hung->cards, hung->inventory,
                (uint64_t)hung->waited, (uint64_t)hung->at);
    close_fd(&fd);
}
