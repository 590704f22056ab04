#include "observe/explain.h"
#include "base/units.h"
#include "model/gpu_groups.h"
#include "observe/gpu_processes.h"

#include <time.h>

void text_add_ordinal(Text *text, int number)
{
    static const char *const endings[] = {"th", "st", "nd", "rd"};
    bool regular = number % 10 > 3 || number % 100 / 10 == 1;
    text_add(text, "%d%s", number, endings[regular ? 0 : number % 10]);
}

static void add_whose(Text *text, uid_t uid, uid_t reader, const char *own)
{
    if (uid == reader) {
        text_add(text, "%s", own);
        return;
    }
    text_add_user(text, uid);
    text_add(text, "'s");
}

static void add_clock_time(Text *text, int64_t moment)
{
    /* To the minute, and steady from one call to the next. */
    time_t when = (time_t)clock_to_epoch(moment);
    struct tm local;
    char buffer[32];
    const char *format = moment - clock_now() < 20 * HOUR ? "%H:%M" : "%Y-%m-%d %H:%M";
    if (localtime_r(&when, &local) && strftime(buffer, sizeof buffer, format, &local))
        text_add(text, "%s", buffer);
}

static void add_lease(Text *text, const Lease *lease, uid_t reader)
{
    add_whose(text, lease->uid, reader, "yours");
    if (lease->kind == LEASE_RESERVATION) {
        text_add(text, " (reserved until ");
        add_clock_time(text, lease->until);
    } else if (lease->kept_by == KEPT_BY_LEFTOVERS) {
        text_add(text, " (lease %s, kept by what its job left behind", lease->id);
    } else if (!lease->pid) {
        text_add(text, " (lease %s", lease->id);
    } else {
        text_add(text, " (%s%s %d", lease->stopped ? "stopped " : "", lease_kind_name(lease->kind),
                 (int)lease->pid);
    }
    text_add(text, ")");
}

static void add_unleased(Text *text, const PlanInput *input, const GpuProcess *process,
                         uid_t reader)
{
    uid_t orphans_user = orphans_user_of(input, process);
    if (orphans_user != NO_USER) {
        text_add(text, "held by ");
        add_whose(text, orphans_user, reader, "your");
        text_add(text, " orphans (of %d)", (int)process->pid);
    } else if (process->life == LIFE_DEAD) {
        text_add(text, "held for the dead process %d", (int)process->pid);
    } else if (process->uid == NO_USER) {
        text_add(text, "in use by an unknown owner");
    } else {
        text_add(text, "in use by ");
        add_whose(text, process->uid, reader, "your");
        text_add(text, " process %d (%s)", (int)process->pid,
                 process_is_outside_lease(process) ? "outside its lease" : "no lease");
    }
}

void explain_gpu(Text *text, const PlanInput *input, const GpuState *state, int gpu, uid_t reader)
{
    const Gpu *readings = &input->snapshot->gpus[gpu];
    if (state->fault) {
        text_add(text, "%s", state->fault);
    } else if (state->holder || state->reservation) {
        add_lease(text, state->holder ? state->holder : state->reservation, reader);
        if (!state->holder && state->unleased_process) {
            text_add(text, " and ");
            add_unleased(text, input, state->unleased_process, reader);
        }
    } else if (state->sharers) {
        text_add(text, "shared by %d job%s, %s", state->sharers, plural(state->sharers),
                 state->sharers > 1 ? "first " : "");
        add_lease(text, state->sharer, reader);
    } else if (state->unleased_process) {
        add_unleased(text, input, state->unleased_process, reader);
    } else if (state->unexplained) {
        text_add(text, "in use by an unknown owner (more memory than idle_memory allows)");
    } else if (!gpu_shows_use(readings)) {
        text_add(text, "not leased, and the driver cannot tell whether it is in use");
    } else {
        text_add(text, "free");
    }
}

static void add_waiter(Text *text, const Lease *waiter, uid_t reader)
{
    add_whose(text, waiter->uid, reader, "your");
    text_add(text, " request %s for %d GPU%s", waiter->id, waiter->count, plural(waiter->count));
}

static void add_clause(Text *text, const PlanInput *input, const Decision *decision,
                       const GpuState *state, int gpu, uid_t reader)
{
    const Lease *request = decision->waiter;
    if (gpus_have(decision->open, gpu) && decision->blocker) {
        text_add(text, decision->verdict == VERDICT_BEHIND ? "going to " : "kept for ");
        add_waiter(text, decision->blocker, reader);
        return;
    }
    explain_gpu(text, input, state, gpu, reader);
    if (gpus_have(decision->open, gpu) || state->fault || state->holder || state->reservation)
        return;
    if (request->memory && state->room < request->memory &&
        (request->share || !state->unleased_process))
        text_add(text, " with too little memory left%s",
                 state->desktop && state->ceiling < request->memory ? " by its desktop" : "");
    else if (request->share && input->snapshot->gpus[gpu].mode == MODE_EXCLUSIVE_PROCESS)
        text_add(text, " in exclusive-process mode");
}

/* Waiting does not end these. */
static void add_remedy(Text *text, const GpuState *states, GpuSet gpus)
{
    FOR_EACH_GPU (gpu, gpus) {
        const Lease *lease = states[gpu].holder ? states[gpu].holder : states[gpu].sharer;
        const GpuProcess *unleased_process =
            lease || states[gpu].reservation ? NULL : states[gpu].unleased_process;
        if (lease && lease->kept_by == KEPT_BY_LEFTOVERS) {
            text_add(text, "; the owner can end the leftovers with 'gpuset kill %s'", lease->id);
            return;
        }
        if (unleased_process && unleased_process->life == LIFE_DEAD) {
            text_add(text, "; the owner can end orphans with 'gpuset kill --orphans'");
            return;
        }
    }
}

static void add_gpu_clauses(Text *text, const PlanInput *input, const Decision *decision,
                            uid_t reader)
{
    GpuState states[MAX_GPUS];
    gpu_states_assess(input, decision->waiter, states);
    GpuGroups groups = {0};
    FOR_EACH_GPU (gpu, decision->waiter->gpus) {
        char buffer[CLAUSE_SIZE];
        Text clause = TEXT(buffer);
        add_clause(&clause, input, decision, &states[gpu], gpu, reader);
        gpu_groups_add(&groups, gpu, buffer);
    }
    for (int at = 0; at < groups.count; at++) {
        GpuList members = list_from_set(groups.at[at].gpus);
        text_add(text, "%s", at ? ", " : "");
        text_add_labels(text, input->snapshot, &members);
        text_add(text, " %s%s", at ? "" : members.count > 1 ? "are " : "is ", groups.at[at].clause);
    }
    if (groups.left_out)
        text_add(text, ", and %d more", groups.left_out);
    add_remedy(text, states, decision->waiter->gpus);
}

void explain_wait(Text *text, const PlanInput *input, const Decision *decision, uid_t reader)
{
    if (decision->verdict == VERDICT_START) {
        text_add(text, "about to start");
    } else if (decision->verdict == VERDICT_STOPPED) {
        text_add(text, "stopped, so it is passed over until it is continued");
    } else if (decision->verdict == VERDICT_LIMIT) {
        text_add(text, "max_gpus_per_user is %d, so one of ", input->max_gpus_per_user);
        add_whose(text, decision->waiter->uid, reader, "your");
        text_add(text, " leases must end first");
    } else if (!decision->waiter->gpus) {
        text_add(text, "waiting for GPUs that cannot be seen from here");
    } else {
        add_gpu_clauses(text, input, decision, reader);
    }
}
