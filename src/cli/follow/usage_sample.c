#include "cli/follow/usage_sample.h"
#include "base/clock.h"
#include "cli/output.h"
#include "lease/unleased.h"
#include "observe/named_processes.h"

#include <stdlib.h>

/* A user's processes on one GPU count once. */
static size_t gather(const Snapshot *snapshot, const NamedProcesses *processes, UnleasedUse *uses)
{
    size_t count = 0;
    for (const NamedProcess *entry = processes->at; entry < processes->at + processes->count;
         entry++) {
        if (!entry->unleased)
            continue;
        UnleasedUse use = {entry->process.uid, snapshot->gpus[entry->listed->gpu].label,
                           entry->known ? clock_to_epoch_ms(process_started_at(&entry->process))
                                        : 0};
        size_t at = 0;
        while (at < count && (uses[at].uid != use.uid || uses[at].gpu != use.gpu))
            at++;
        if (at == count)
            uses[count++] = use;
        uses[at].since = smaller(uses[at].since, use.since);
    }
    return count;
}

bool usage_take_sample(Session *session, Error *error)
{
    if (session->identity.uid != 0)
        return fail(error, ERROR_IMPOSSIBLE,
                    "only root's samples are believed; enable gpuset-sample.timer, or use sudo");
    NamedProcesses processes = {0};
    bool taken =
        session_survey(session, 0, error) && named_processes_read(session, &processes, error);
    UnleasedUse *uses = allocate(processes.count, sizeof *uses);
    taken = taken && unleased_add(&session->config, uses,
                                  gather(session->snapshot, &processes, uses), error);
    free(uses);
    free(processes.at);
    return taken;
}
