#include "acquire/attach.h"
#include "base/files.h"
#include "base/units.h"
#include "host/process.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

const Lease *own_lease(const Session *session, const char *id)
{
    for (size_t i = 0; id && i < session->store.live_count; i++) {
        const Lease *lease = session->store.live[i];
        if (!lease->waiting && lease->uid == session->identity.uid && same(lease->id, id))
            return lease;
    }
    return NULL;
}

static bool fail_lapsed(const char *id, Error *error)
{
    return fail(error, ERROR_IMPOSSIBLE,
                "lease %.30s has lapsed, or belongs to another shell; evaluate the output of "
                "'gpuset env' once, and at once",
                id);
}

bool lease_attach(Session *session, const char *id, pid_t pid, Error *error)
{
    const char *folder = session->config.state_dir;
    if (!session_read_leases(session, SCAN_FRONT, error))
        return false;
    const Lease *lease = own_lease(session, id);
    Process process;
    if (!lease || lease->kind != LEASE_SHELL || (lease->pid && lease->pid != pid))
        return fail_lapsed(id, error);
    if (lease->pid)
        return true;
    if (process_read(pid, &process) != PROCESS_FOUND || !session->identity.pid_namespace ||
        (process.uid != lease->uid && lease->uid != 0))
        return fail(error, ERROR_SYSTEM,
                    "cannot find this shell in /proc, to bind the lease to it; use 'gpuset run -- "
                    "bash' instead");
    char path[PATH_MAX], lines[128];
    snprintf(path, sizeof path, "%s/%s", folder, store_file_name(lease));
    snprintf(lines, sizeof lines, "pid=%d\nstart=%" PRId64 "\nuntil=0\n", (int)pid, process.start);
    int fd = open(path, O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    bool amended = fd < 0 ? fail_lapsed(id, error) : folder_amend(folder, fd, lines, error);
    close_fd(&fd);
    /* Past the deadline somebody may have taken the GPUs, so it must not come back to life. */
    if (amended && clock_now() < lease->until)
        return true;
    folder_remove(folder, store_file_name(lease));
    return amended && fail_lapsed(id, error);
}
