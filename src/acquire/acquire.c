#include "acquire/acquire.h"
#include "acquire/acquirer.h"
#include "base/debug.h"
#include "base/files.h"
#include "base/hash.h"
#include "lease/release.h"
#include "lease/wakeup.h"

#include <stdlib.h>
#include <unistd.h>

enum { MOST_DOUBLINGS = 7, LOSSES_TO_SETTLE = 12, MOST_LOSSES = 1000 };

/* Past its deadline, a request still waits this long for a dead job's memory to be freed, or for a
 * rival's claim to be confirmed or withdrawn. Otherwise --no-wait would fail by chance. */
#define MEMORY_ALLOWANCE (600 * MILLISECOND)
#define CLAIM_ALLOWANCE (5 * SECOND)

static bool name_holder(Acquirer *acquirer, Error *error)
{
    Lease *self = &acquirer->record.lease;
    pid_t pid = acquirer->request.pid;
    process_read(acquirer->request.waiter ? acquirer->request.waiter : getpid(), &acquirer->waiter);
    Process holder = acquirer->waiter;
    if (pid > 0 && process_read(pid, &holder) != PROCESS_FOUND)
        return fail(error, ERROR_IMPOSSIBLE, "there is no process %d; see 'gpuset ls'", (int)pid);
    if (pid > 0 && holder.uid != self->uid && self->uid != 0)
        return fail(error, ERROR_IMPOSSIBLE,
                    "process %d is another user's; only its owner or root can lease GPUs for it",
                    (int)pid);
    if (pid > 0)
        self->uid = holder.uid;
    if (pid != UNKNOWN) {
        self->pid = holder.pid;
        self->start = holder.start;
    }
    if (!self->id[0])
        lease_id_make(self->id, holder.pid);
    return true;
}

/* The record of a request that has just arrived. */
static Record first_record(Acquirer *acquirer)
{
    const Session *session = acquirer->session;
    Record record = {.boot = session->identity.boot,
                     .pid_namespace = session->identity.pid_namespace,
                     .lease = acquirer->request.lease};
    Lease *lease = &record.lease;
    lease->state = LEASE_WAITING;
    lease->uid = session->identity.uid;
    lease->since = clock_now();
    lease->uuids = acquirer->uuids;
    lease->labels = acquirer->labels;
    lease->parents = acquirer->parents;
    lease->own_pids = acquirer->own_pids;
    lease->late = acquirer->asking.late;
    lease->named = acquirer->request.devices != NULL;
    if (lease->kind == LEASE_RESERVATION)
        lease->usual = acquirer->request.duration;
    if (!acquirer->request.is_returning) {
        lease->scheduled = session->environment.scheduler;
        lease->beside_others = session->environment.grant_is_shared;
        Process first;
        if ((lease->kind == LEASE_RESERVATION || lease->linger) && scheduler_find_job(&first)) {
            lease->scheduler_job = first.pid;
            lease->scheduler_job_start = first.start;
        }
    }
    return record;
}

static bool begin(Acquirer *acquirer, Session *session, const Request *request,
                  const Observer *observer, Error *error)
{
    *acquirer = (Acquirer){.session = session,
                           .request = *request,
                           .observer = observer ? *observer : (Observer){0},
                           .ticket = NO_LEASE_FILE,
                           .waiter_socket = -1,
                           .broadcast = -1,
                           .wakeups = -1};
    acquirer->record = first_record(acquirer);
    if (!name_holder(acquirer, error))
        return false;
    if (!session->inventory) {
        /* With one GPU it is known whose health will matter, which saves a question and a plan. */
        if (!session_ask_driver(session, EVERY_GPU, READ_SOLE_HEALTH, error))
            return false;
        /* While the driver starts: dead records are then known, and cost the next read nothing. */
        Error told_later;
        (void)session_hides_processes(session);
        session_read_leases(session, SCAN_HOLDERS, &told_later);
        if (!session_collect_driver(session, error))
            return false;
        acquirer->readings_current = true;
    }
    acquirer->record.lease.command = command_for_record(session, request, acquirer->program);
    /* From here, so that a slow driver does not use up the wait. */
    int64_t now = clock_now();
    int64_t wait = request->dry_run ? 0 : request->wait;
    acquirer->deadline = wait == FOREVER ? FOREVER : now + wait;
    acquirer->alert_until = now + MEMORY_ALLOWANCE;
    return true;
}

Acquirer *acquire_begin(Session *session, const Request *request, const Observer *observer,
                        Error *error)
{
    Acquirer *acquirer = malloc(sizeof *acquirer);
    if (!acquirer)
        (void)fail_no_memory(error);
    else if (begin(acquirer, session, request, observer, error))
        return acquirer;
    free(acquirer);
    return NULL;
}

/* Two shells that each held one GPU and waited for the other's would wait for ever. */
static void let_go_of_replaced(Acquirer *acquirer)
{
    const Store *store = &acquirer->session->store;
    const Observer *observer = &acquirer->observer;
    const Lease *replaced = store_own_lease(store, acquirer->request.replaces);
    Error ignored;
    if (replaced && replaced->kind == LEASE_SHELL && lease_release(store, replaced->id, &ignored) &&
        observer->on_let_go)
        observer->on_let_go(observer->context, replaced->id);
}

static Progress keep_waiting(Acquirer *acquirer, Error *error)
{
    /* A card whose job steps aside is not taken, so even --no-wait waits for that. */
    if (acquirer->decision.verdict == VERDICT_PREEMPTING && acquirer->decided)
        acquirer->deadline = larger(acquirer->deadline, clock_now() + SECOND);
    int64_t overdue = clock_now() - acquirer->deadline;
    int64_t allowance = acquirer->contested   ? CLAIM_ALLOWANCE
                        : acquirer->unsettled ? MEMORY_ALLOWANCE
                                              : 0;
    if (acquirer->decided && overdue >= allowance) {
        acquirer_report_giving_up(acquirer, error);
        return ACQUIRE_FAILED;
    }
    if (overdue >= 0)
        return ACQUIRE_WAITING; /* within an allowance, for which it needs no ticket */
    if (!ticket_update(acquirer, error))
        return ACQUIRE_FAILED;
    acquirer_ask_to_leave(acquirer);
    acquirer_report_wait(acquirer);
    let_go_of_replaced(acquirer);
    return ACQUIRE_WAITING;
}

static void listen_for_broadcast(Acquirer *acquirer)
{
    close_fd(&acquirer->broadcast);
    acquirer->broadcast = broadcast_listen(acquirer->session->config.state_dir);
    wakeup_take(acquirer->wakeups);
}

/* Decides, and claims if the decision is to start. A lost claim is tried again at once. */
static Progress try_once(Acquirer *acquirer, Grant *grant, Error *error)
{
    for (int lost = 0; lost < MOST_LOSSES; lost++) {
        int64_t began = clock_now();
        if (!acquirer_assess(acquirer, error))
            return ACQUIRE_FAILED;
        debug_log("request %s: verdict %d, place %d in the queue, GPUs %#llx",
                  acquirer->record.lease.id, (int)acquirer->decision.verdict,
                  acquirer->decision.place, (unsigned long long)acquirer->decision.gpus);
        if (acquirer->request.dry_run && acquirer->decided && acquirer->decision.gpus)
            return acquirer_describe_choice(acquirer, grant, error) ? ACQUIRE_GRANTED
                                                                    : ACQUIRE_FAILED;
        if (acquirer->decision.verdict != VERDICT_START)
            return keep_waiting(acquirer, error);
        /* A sharer that is first in line withdraws unless its card is the least loaded. After many
         * losses it keeps any card that has room. */
        bool spreads = acquirer->decision.place == 1 && lost < LOSSES_TO_SETTLE;
        ClaimOutcome outcome = acquirer_claim(acquirer, spreads, grant, error);
        debug_log("request %s: its claim is %s", acquirer->record.lease.id,
                  outcome == CLAIM_WON    ? "won"
                  : outcome == CLAIM_LOST ? "lost"
                                          : "failed");
        if (outcome != CLAIM_LOST)
            return outcome == CLAIM_WON ? ACQUIRE_GRANTED : ACQUIRE_FAILED;
        /* Rivals that saw each other both withdraw, and chance lets one go first. */
        int64_t attempt = smaller(larger(clock_now() - began, MILLISECOND), 20 * MILLISECOND);
        clock_sleep(
            (int64_t)(random_bits() % (uint64_t)(attempt << smaller(lost, MOST_DOUBLINGS))));
    }
    error_set(error, ERROR_SYSTEM, "no claim in %s holds; check that it is a local folder",
              acquirer->session->config.state_dir);
    return ACQUIRE_FAILED;
}

Progress acquire_step(Acquirer *acquirer, Grant *grant, Error *error)
{
    bool queued = acquirer->ticket.fd >= 0;
    if (queued)
        listen_for_broadcast(acquirer);
    Progress progress = try_once(acquirer, grant, error);
    if (progress != ACQUIRE_WAITING || queued || acquirer->ticket.fd < 0)
        return progress;
    /* Newly queued: whatever happened before it listened for the broadcast must not be missed. */
    listen_for_broadcast(acquirer);
    return try_once(acquirer, grant, error);
}

void acquire_end(Acquirer *acquirer)
{
    if (!acquirer)
        return;
    ticket_withdraw(acquirer);
    plan_free(&acquirer->plan);
    free(acquirer->leases);
    free(acquirer);
}

bool acquire_finish(Acquirer *acquirer, Grant *grant, Error *error)
{
    Progress progress;
    while ((progress = acquire_step(acquirer, grant, error)) == ACQUIRE_WAITING)
        acquire_sleep(acquirer, -1, FOREVER);
    return progress == ACQUIRE_GRANTED;
}

bool acquire_gpus(Session *session, const Request *request, const Observer *observer, Grant *grant,
                  Error *error)
{
    Acquirer *acquirer = acquire_begin(session, request, observer, error);
    bool granted = acquirer && acquire_finish(acquirer, grant, error);
    acquire_end(acquirer);
    return granted;
}
