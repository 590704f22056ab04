#include "launch/rank_lease.h"
#include "launch/rendezvous.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

bool ranks_may_crowd(const Surroundings *surroundings)
{
    const char *folder = getenv("CUDA_MPS_PIPE_DIRECTORY");
    if (!folder)
        return surroundings->mps;
    char control[PATH_MAX]; /* the variable may have been forwarded from another machine */
    snprintf(control, sizeof control, "%s/control", folder);
    return access(control, F_OK) == 0;
}

bool fail_crowded(const Snapshot *snapshot, GpuSet gpus, Error *error)
{
    char buffer[MAX_GPUS * 8];
    Text names = TEXT(buffer);
    text_add_gpus(&names, snapshot, gpus);
    return fail(
        error, ERROR_IMPOSSIBLE,
        "more than one rank would land on %s, in exclusive-process mode; start no more "
        "ranks than there are free GPUs, or write 'gpuset run --mps -- mpirun ... gpuset rank ...'",
        buffer);
}

typedef struct {
    GpuSet candidates;
    int needed, open;
} Prospect;

/* What the request could have now, and ever. */
static bool look_ahead(Machine *machine, Request request, Prospect *prospect, Error *error)
{
    Acquirer acquirer;
    Grant ignored;
    request.dry_run = true;
    bool possible = (acquire_begin(&acquirer, machine, &request, NULL, error) &&
                     acquire_finish(&acquirer, &ignored, error)) ||
                    error->kind == ERROR_BUSY;
    *prospect = (Prospect){list_to_set(&acquirer.candidates.gpus), acquirer.candidates.count,
                           gpus_count(acquirer.decision.open)};
    acquire_end(&acquirer);
    return possible;
}

static bool admit_one_rank_each(const Machine *machine, GpuSet gpus)
{
    FOR_EACH_GPU (gpu, gpus)
        if (machine->snapshot->gpus[gpu].mode != MODE_EXCLUSIVE_PROCESS)
            return false;
    return !ranks_may_crowd(&machine->surroundings);
}

static bool lead(Machine *machine, const RankRequest *asked, Grant *grant, Error *error)
{
    Request request = asked->request;
    int each = asked->per_rank, size = asked->launcher->size;
    int wanted = size == UNKNOWN ? MAX_GPUS : size * each;
    bool sized = request.count || request.devices;
    if (!sized)
        request.count = each;
    Prospect prospect;
    if (!look_ahead(machine, request, &prospect, error))
        return false;
    /* Nobody should wait for GPUs on which the ranks would then be refused. */
    if (request.wait && size > 1 && admit_one_rank_each(machine, prospect.candidates)) {
        if ((sized ? prospect.needed : gpus_count(prospect.candidates)) < wanted)
            return fail_crowded(machine->snapshot, prospect.candidates, error);
        request.count = sized ? request.count : wanted;
        sized = true;
    }
    /* Another job may take some of the free ones first. */
    Request eager = request;
    eager.wait = 0;
    for (eager.count = (int)smaller(wanted, prospect.open) / each * each;
         !sized && eager.count > each; eager.count -= each) {
        if (acquire(machine, &eager, NULL, grant, error))
            return true;
        if (error->kind != ERROR_BUSY && error->kind != ERROR_IMPOSSIBLE)
            return false;
    }
    return acquire(machine, &request, &asked->observer, grant, error);
}

static void decide(Machine *machine, const RankRequest *asked, Outcome *outcome)
{
    Text seats = TEXT(outcome->seats);
    if (lead(machine, asked, &outcome->grant, &outcome->error)) {
        outcome->error.kind = ERROR_NONE;
        text_add_seats(&seats, machine->snapshot, &outcome->grant.gpus);
    } else {
        outcome->grant.held = NOTHING_HELD;
    }
    driver_close(&machine->driver);
}

bool rank_lease(Machine *machine, const RankRequest *asked, Grant *grant, Error *error)
{
    const char *mask = machine->surroundings.mask;
    char buffer[2 * GPU_LIST_SIZE];
    Text job = TEXT(buffer);
    launcher_add_job(&job, asked->launcher);
    text_add(&job, "\n%s\n%s\n%s", machine->config.state_dir, mask ? mask : "unset",
             asked->options);
    Outcome outcome = {0};
    int door;
    if (!rendezvous_join(buffer, asked->launcher->rank, &door, &outcome, error))
        return false;
    if (door >= 0) {
        decide(machine, asked, &outcome);
        if (!rendezvous_tell(door, asked->launcher, &outcome, error))
            return false;
    }
    if (outcome.error.kind != ERROR_NONE) {
        *error = outcome.error;
        return false;
    }
    const Grant *won = &outcome.grant;
    Lease lease = {.labels = won->labels,
                   .uuids = won->uuids,
                   .mask = won->mask,
                   .seats = outcome.seats,
                   .count = won->gpus.count};
    COPY(lease.id, won->id);
    if (!grant_recall(grant, machine->snapshot, &lease))
        return fail(error, ERROR_DRIVER,
                    "the driver does not identify GPU %s; leave it out with --exclude",
                    won->labels);
    grant->held = won->held;
    return true;
}
