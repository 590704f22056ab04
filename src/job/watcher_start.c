#include "base/child.h"
#include "base/files.h"
#include "host/bystanders.h"
#include "job/watcher.h"

#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

/* By name, since the watcher must keep no stream open that ssh or mpirun would wait for. */
static void find_standard_error(char *path)
{
    struct stat status;
    if (isatty(STDERR_FILENO) || (fstat(STDERR_FILENO, &status) == 0 && S_ISREG(status.st_mode)))
        path[larger(readlink("/proc/self/fd/2", path, PATH_MAX - 1), 1)] = '\0';
}

static bool can_watch(const WatchOrder *order)
{
    char text[RECORD_SIZE + 1];
    Record record;
    /* Every orphan becomes the child of PID 1, and is killed when that ends. And a watcher needs to
     * know the lease's process, which a failure to read /proc can hide. */
    return (order->as_child || getpid() != 1) && lease_read(order->file, text, &record) &&
           record.pid_namespace && (!record.lease.pid || record.lease.start);
}

bool watcher_start(const WatchOrder *order, int entry)
{
    char tell[PATH_MAX] = "-";
    if (order->tells_owner)
        find_standard_error(tell);
    int descriptors[] = {order->file->fd, entry};
    Companion watcher = {.path = order->program ? order->program : "/proc/self/exe",
                         .name = WATCHER_NAME,
                         .words =
                             (char *[]){WATCHER_NAME, WATCHER_OPTION, (char *)order->file->name,
                                        order->records_job ? "records" : "-", tell, NULL},
                         .descriptors = descriptors,
                         .count = LENGTH(descriptors),
                         .as_child = order->as_child};
    Error ignored;
    /* Announced first, so that readers wait for its verdict even if we are killed meanwhile. */
    bool starts =
        can_watch(order) &&
        lease_amend(order->file, &(Lease){.watcher = WATCHER_STARTING}, KEY(WATCHER), &ignored);
    pid_t pid = starts && order->driver && helper_hand_over(&order->driver->helper, &watcher)
                    ? order->driver->helper.pid
                    : -1;
    if (order->driver)
        driver_close(order->driver);
    if (starts && pid < 0)
        pid = companion_start(&watcher);

    if (starts)
        lease_amend(order->file, &(Lease){.watcher = pid < 0 ? 0 : pid}, KEY(WATCHER), &ignored);
    return pid > 0;
}
