#include "base/flat_folder.h"
#include "base/clock.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

void remove_flat_folder(const char *path)
{
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (struct dirent *entry; (entry = readdir(folder));)
        unlinkat(dirfd(folder), entry->d_name, 0);
    closedir(folder);
    rmdir(path);
}

void remove_old_files(int folder, int64_t age)
{
    int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    int64_t oldest = (clock_epoch_ms() - age / MILLISECOND) / 1000;
    struct stat status;
    for (struct dirent *file; listing && (file = readdir(listing));)
        if (fstatat(fd, file->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            status.st_mtime < oldest)
            unlinkat(fd, file->d_name, 0);
    if (listing)
        closedir(listing);
}
