#include "acquire/attach.h"
#include "base/units.h"
#include "host/process.h"

static bool fail_lapsed(const char *id, Error *error)
{
    return fail(error, ERROR_IMPOSSIBLE,
                "lease %.30s has lapsed, or belongs to another shell; evaluate the output of "
                "'gpuset env' once, and at once",
                id);
}

bool lease_attach(Session *session, const char *id, pid_t pid, Error *error)
{
    if (!session_read_leases(session, SCAN_HOLDERS, error))
        return false;
    const Lease *lease = store_own_lease(&session->store, id);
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
    LeaseFile file = store_file_of(&session->store, lease);
    bool amended = lease_amend(&file, &(Lease){.pid = pid, .start = process.start},
                               KEY(PID) | KEY(START) | KEY(UNTIL), error);
    /* Past the deadline somebody may have taken the GPUs, so it must not come back to life. */
    if (amended && clock_now() < lease->until)
        return true;
    lease_end(&file);
    return amended && fail_lapsed(id, error);
}
