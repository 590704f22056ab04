#include "base/child.h"
#include "base/clock.h"
#include "base/files.h"
#include "host/bystanders.h"
#include "job/watcher.h"

#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#define STARTING_ALLOWANCE (3 * SECOND)
#define ENDING_ALLOWANCE (5 * SECOND)

/* By name, since the watcher must keep no stream open that ssh or mpirun would wait for. */
static void find_standard_error(char *path)
{
    struct stat status;
    if (isatty(STDERR_FILENO) || (fstat(STDERR_FILENO, &status) == 0 && S_ISREG(status.st_mode)))
        path[larger(readlink("/proc/self/fd/2", path, PATH_MAX - 1), 1)] = '\0';
}

/* Every orphan becomes the child of PID 1, and is killed when that ends. And a watcher needs to
 * know the lease's process, which a failure to read /proc can hide. */
static bool can_watch(const WatchOrder *order, const Record *record)
{
    return (order->as_child || getpid() != 1) && record->pid_namespace &&
           (!record->lease.pid || record->lease.start);
}

bool watcher_is_there(const Lease *lease)
{
    Process process;
    if (lease->watcher == WATCHER_STARTING)
        return clock_now() - lease->since < STARTING_ALLOWANCE;
    Lookup found = process_read(lease->watcher, &process);
    return found == PROCESS_HIDDEN ||
           (found == PROCESS_FOUND && process.uid == lease->uid && process_is_watcher(&process));
}

void watcher_resume(const char *id)
{
    companion_start(&(Companion){
        .path = "/proc/self/exe",
        .name = WATCHER_NAME,
        .words = (char *[]){WATCHER_NAME, WATCHER_OPTION, (char *)id, "resumes", "-", NULL},
        .as_child = getpid() == 1});
}

static bool find_watcher(const Lease *lease, Process *watcher)
{
    return process_read(lease->watcher, watcher) == PROCESS_FOUND && process_is_watcher(watcher);
}

void watcher_await_exit(const Lease *ended)
{
    Process watcher;
    if (find_watcher(ended, &watcher))
        process_await_end(&watcher, ENDING_ALLOWANCE);
}

void watcher_end_lease(LeaseFile *file, const char *id)
{
    char text[RECORD_SIZE + 1];
    LeaseFile current;
    Record record;
    Process watcher;
    bool is_watched = lease_open_current(file->folder, id, &current, text, &record) &&
                      find_watcher(&record.lease, &watcher);
    lease_file_close(&current);
    lease_end_job(file);
    if (is_watched) {
        process_await_end(&watcher, ENDING_ALLOWANCE);
        process_signal(&watcher, SIGKILL);
    }
}

pid_t watcher_start(const WatchOrder *order, int entry)
{
    char text[RECORD_SIZE + 1];
    Record record;
    bool is_readable = lease_read(order->file, text, &record);
    if (is_readable && record.lease.line &&
        record.lease.watcher) /* `park` was quicker than the line's worker */
        return record.lease.watcher;
    char tell[PATH_MAX] = "-";
    if (order->tells_owner)
        find_standard_error(tell);
    /* A shell may have ended by the time that its watcher runs, and its subshells bear its name. */
    Process shell = {0};
    char group[16];
    bool has_shell = is_readable && record.lease.kind == LEASE_SHELL &&
                     process_read(record.lease.pid, &shell) == PROCESS_FOUND;
    snprintf(group, sizeof group, "%d", (int)shell.group);
    int descriptors[] = {order->file->fd, entry};
    Companion watcher = {.path = order->program ? order->program : "/proc/self/exe",
                         .name = WATCHER_NAME,
                         .words =
                             (char *[]){WATCHER_NAME, WATCHER_OPTION, (char *)order->file->name,
                                        order->records_job ? "records" : "-", tell,
                                        has_shell ? group : NULL, shell.name, NULL},
                         .descriptors = descriptors,
                         .count = LENGTH(descriptors),
                         .as_child = order->as_child};
    Error ignored;
    /* Announced first, so that readers wait for its verdict even if we are killed meanwhile. */
    bool starts =
        is_readable && can_watch(order, &record) &&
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
    return pid > 0 ? pid : 0;
}
