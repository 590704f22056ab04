/* Looking at the job's cards and the host's memory, before each step of a move. */
#include "base/units.h"
#include "host/memory.h"
#include "job/parkable.h"
#include "observe/gpu_processes.h"
#include "plan/calendar.h"
#include "plan/gpu_state.h"
#include "supervisor/parking/moves.h"
#include "supervisor/readings.h"

#include <inttypes.h>
#include <unistd.h>

#define FOR_PROCESSES_TO_FIND_US (5 * SECOND) /* they may be in the middle of a move */
#define FOR_DRIVER_TO_FREE (2 * SECOND)       /* a killed process's memory; an H100 takes 0.14 s */

enum { MOST_RECORDED = 64, CROWDED_PART = 4 /* of a card, that parked jobs' contexts may take */ };

static GpuSet cards_of(const Moves *moves)
{
    const Lease *lease = moves_lease(moves);
    return snapshot_find_uuids(moves->held->session->snapshot,
                               lease_is_away(lease) ? lease->parking.home : lease->uuids);
}

static bool read_cards(Moves *moves, Error *error)
{
    return held_read_own_cards(moves->held, error) || fail(error, ERROR_BUSY, "%s", error->message);
}

static bool check_no_inner_lease(const Moves *moves, Error *error)
{
    const Store *store = &moves->held->session->store;
    for (size_t i = 0; i < store->live_count; i++)
        if (lease_encloses(moves_lease(moves), store->live[i]))
            return fail(error, ERROR_IMPOSSIBLE, "it has leases inside its own");
    return true;
}

static bool gives_up_lease(const Moves *moves)
{
    return moves->job.reason != PARKED_TO_LEND && moves->job.reason != PARKED_FOR_TURN;
}

bool survey_before_holding(Moves *moves, Error *error)
{
    Session *session = moves->held->session;
    const Lease *lease = moves_lease(moves);
    if (!session->inventory && !read_cards(moves, error))
        return false;
    if (!parking_check(lease, session->snapshot, error))
        return false;
    if (moves->links.listener < 0)
        return fail(error, ERROR_IMPOSSIBLE, "another program has taken its supervisor's socket");
    if (lease->limit && clock_now() >= lease->since + lease->limit)
        return fail(error, ERROR_BUSY, "it is being ended at its time limit");
    if (!session_read_leases(session, SCAN_NO_WAITERS, error))
        return fail(error, ERROR_BUSY, "%s", error->message);
    return !gives_up_lease(moves) || check_no_inner_lease(moves, error);
}

static bool is_of_job(const Moves *moves, const GpuProcess *listed)
{
    const Lease *lease = moves_lease(moves);
    if (listed->lease)
        return process_is_under(listed, lease);
    Process process;
    const Lease *named = process_read(listed->pid, &process) == PROCESS_FOUND
                             ? lease_named_by(&moves->held->session->store, &process)
                             : NULL;
    return named ? lease_is(named, lease) : lease->container;
}

bool survey_ledger_is_whole(Moves *moves)
{
    Session *session = moves->held->session;
    Error ignored;
    if (clock_now() >= moves->steers_from + FOR_PROCESSES_TO_FIND_US)
        return true;
    if (!read_cards(moves, &ignored) || !session_read_leases(session, SCAN_NO_WAITERS, &ignored))
        return false;
    PlanInput input = session_input(session);
    for (const GpuProcess *at = input.processes; at < input.processes + input.process_count; at++) {
        const ProcessLink *link = links_find(&moves->links, at->pid);
        if (is_of_job(moves, at) && !(link && link_is_in_ledger(link)))
            return false;
    }
    return true;
}

static bool check_listed(Moves *moves, const GpuProcess *listed, Error *error)
{
    const Gpu *gpu = &moves->held->session->snapshot->gpus[listed->gpu];
    ProcessLink *link = links_find(&moves->links, listed->pid);
    if (listed->role == ROLE_SHARING_SERVER)
        return fail(error, ERROR_IMPOSSIBLE, "its GPU is served by MPS");
    if (link) {
        link->on_cards += listed->memory != UNKNOWN ? listed->memory : gpu->memory_used;
        return listed->compute ||
               fail(error, ERROR_IMPOSSIBLE, "its process %d uses the GPU for graphics",
                    (int)listed->pid);
    }
    if (listed->role != ROLE_WORK || listed->is_parked)
        return true;
    /* The driver lists a process for a moment after its end. */
    if (listed->life == LIFE_DEAD || listed->life == LIFE_ENDING)
        return fail(error, ERROR_BUSY, "the driver still lists the dead process %d on its GPU",
                    (int)listed->pid);
    if (listed->life == LIFE_UNKNOWN)
        return fail(error, ERROR_IMPOSSIBLE,
                    "the driver lists process %d on its GPU, which cannot be seen from here",
                    (int)listed->pid);
    bool may_yet_connect = clock_now() < moves->steers_from + FOR_PROCESSES_TO_FIND_US;
    return !is_of_job(moves, listed) ||
           fail(error, moves->steers_from && may_yet_connect ? ERROR_BUSY : ERROR_IMPOSSIBLE,
                "its process %d uses the GPU without gpuset's parking library", (int)listed->pid);
}

/* Gives each link its size. A process that is on the cards and has no link cannot be held. */
static bool measure_processes(Moves *moves, const PlanInput *input, Error *error)
{
    FOR_EACH_LINK (link, &moves->links)
        link->on_cards = 0;
    GpuSet cards = cards_of(moves);
    for (const GpuProcess *at = input->processes; at < input->processes + input->process_count;
         at++)
        if (gpus_have(cards, at->gpu) && !check_listed(moves, at, error))
            return false;
    return true;
}

static int64_t remains_of(const ProcessLink *link)
{
    return larger(link->on_cards - link->report.movable, 0);
}

static bool can_be_emptied(const Moves *moves, const ProcessLink *link)
{
    return moves->may_empty && link->report.may_be_emptied;
}

/* Of all the job's cards together. */
typedef struct {
    int64_t total, used;
    bool is_exclusive; /* one of them has a place for only one process */
} Cards;

static Cards add_up_cards(const Moves *moves)
{
    Cards sum = {0};
    FOR_EACH_GPU (at, cards_of(moves)) {
        const Gpu *gpu = &moves->held->session->snapshot->gpus[at];
        sum.total += gpu->memory_total;
        sum.used += gpu->memory_used;
        sum.is_exclusive |= gpu->mode == MODE_EXCLUSIVE_PROCESS;
    }
    return sum;
}

bool survey_remains(Moves *moves, Error *error)
{
    const Snapshot *snapshot = moves->held->session->snapshot;
    Cards cards = add_up_cards(moves);
    int64_t staying = 0;
    const ProcessLink *largest = NULL;
    FOR_EACH_LINK (link, &moves->links) {
        if (can_be_emptied(moves, link) || link->report.stage == STAGE_EMPTIED || !remains_of(link))
            continue;
        staying += remains_of(link);
        largest = largest && remains_of(largest) > remains_of(link) ? largest : link;
    }
    if (!largest || (!cards.is_exclusive && staying <= cards.total / MOST_LEFT_ON_CARD))
        return true;

    Text message = error_begin(error, ERROR_IMPOSSIBLE);
    text_add_size(&message, staying);
    text_add(&message, " would stay on the GPU, which is %s; ",
             cards.is_exclusive ? "in exclusive-process mode" : "over a tenth of it");
    Error driver;
    if (!snapshot->vendor->parking.check_emptying(snapshot, &driver))
        text_add(&message, "%s", driver.message);
    else if (largest->report.trouble == TROUBLE_CHECKPOINT)
        text_add(&message, "the driver could not take the context of its process %d (error %d)",
                 (int)largest->process.pid, largest->report.driver_error);
    else
        text_add(&message, "its process %d shares memory, has managed memory, or uses several GPUs",
                 (int)largest->process.pid);
    return false;
}

static bool record_processes(Moves *moves, Error *error)
{
    char buffer[MOST_RECORDED * 64];
    Text list = TEXT(buffer);
    int64_t size = 0;
    if (moves->links.count > MOST_RECORDED)
        return fail(error, ERROR_IMPOSSIBLE, "it has over %d processes on the GPU", MOST_RECORDED);
    FOR_EACH_LINK (link, &moves->links) {
        text_separate(&list, ",");
        text_add(&list, "%d:%" PRId64 ":%" PRId64, (int)link->process.pid, link->process.start,
                 link->on_cards);
        size += link->on_cards;
    }
    return moves_amend(moves, (Parking){.processes = buffer, .size = size},
                       KEY(PROCESSES) | KEY(SIZE)) ||
           fail(error, ERROR_BUSY, "its record cannot be written");
}

/* Other jobs may be on their way into the same memory. Each has said so before it looks. */
static int64_t size_of_other_moves(const Moves *moves)
{
    const Session *session = moves->held->session;
    int64_t size = 0;
    for (size_t i = 0; i < session->store.live_count; i++) {
        const Lease *other = session->store.live[i];
        int64_t most = 0; /* whatever its record claims */
        FOR_EACH_GPU (gpu, other->gpus)
            most += larger(session->snapshot->gpus[gpu].memory_total, 0);
        if (other->parking.moving == MOVING_OUT && !lease_is(other, moves_lease(moves)))
            size += smaller(other->parking.size, most);
    }
    return size;
}

/* Nobody knows beforehand how much of a job's memory is zero, and takes no room. So each process
 * gets a share, and gives up if it needs more. */
static bool share_out_host_memory(Moves *moves, Error *error)
{
    int64_t movable = 0, for_driver = 0;
    FOR_EACH_LINK (link, &moves->links) {
        movable += link->report.movable;
        if ((moves->needs_emptying || moves->is_crowding) && can_be_emptied(moves, link))
            for_driver += remains_of(link);
    }
    if (!movable && !for_driver)
        return true;
    if (!session_read_leases(moves->held->session, SCAN_NO_WAITERS, error))
        return fail(error, ERROR_BUSY, "%s", error->message);
    moves->host_room = memory_room_of(moves->links.at->process.pid, &moves->is_room_of_cgroup);
    if (moves->host_room == UNKNOWN)
        return fail(error, ERROR_IMPOSSIBLE,
                    "/proc/meminfo does not tell whether the host has the memory");
    int64_t room = moves->host_room - HOST_MARGIN - for_driver;
    int64_t others = size_of_other_moves(moves);
    if (room <= 0) {
        moves_describe_trouble(moves, &(ProcessLink){.report.trouble = TROUBLE_HOST_MEMORY}, error);
        return false;
    }
    if (others && room < movable + others)
        return fail(error, ERROR_BUSY,
                    "other jobs are being parked, and the host may not have the memory for all");
    FOR_EACH_LINK (link, &moves->links) {
        double part = movable ? (double)link->report.movable / (double)movable : 0;
        link->host_room = room >= movable ? link->report.movable : (int64_t)(part * (double)room);
    }
    return true;
}

static void decide_on_emptying(Moves *moves)
{
    const ParkedJob *job = &moves->job;
    Cards cards = add_up_cards(moves);
    int64_t left = cards.used;
    FOR_EACH_LINK (link, &moves->links)
        left -= link->report.movable;
    bool is_in_the_way = cards.is_exclusive || left > cards.total / CROWDED_PART;
    /* A lender need not wait for its borrower's context, which can go while the lender comes in. */
    moves->is_crowding =
        gives_up_lease(moves) && job->is_urgent && left <= cards.total / MOST_LEFT_ON_CARD;
    moves->needs_emptying = is_in_the_way || (gives_up_lease(moves) && !moves->is_crowding);
}

bool survey_before_moving(Moves *moves, Error *error)
{
    Session *session = moves->held->session;
    if (!read_cards(moves, error))
        return false;
    PlanInput input = session_input(session);
    moves->may_empty = session->vendor->parking.check_emptying(session->snapshot, &(Error){0});
    if (!measure_processes(moves, &input, error) || !survey_remains(moves, error))
        return false;
    decide_on_emptying(moves);
    return record_processes(moves, error) && share_out_host_memory(moves, error);
}

/* A borrower publishes its claim and then reads our record; we have amended that, and now read its.
 * So one of the two sees the other. */
static bool check_no_borrower(const Moves *moves, Error *error)
{
    const Store *store = &moves->held->session->store;
    const Lease *self = moves_lease(moves);
    for (size_t i = 0; i < store->live_count; i++) {
        const Lease *other = store->live[i];
        if (other->state == LEASE_WAITING || !other->parking.yields || lease_is(other, self) ||
            !leases_have_common_gpu(other, self))
            continue;
        Text message = error_begin(error, ERROR_BUSY);
        text_add_user(&message, other->uid);
        text_add(&message, "'s job %s has yet to step aside from GPU %s", other->id, self->labels);
        return false;
    }
    return true;
}

bool survey_home(Moves *moves, Error *error)
{
    PlanInput input = session_input(moves->held->session);
    GpuSet cards = cards_of(moves);
    if (gpus_count(cards) < moves_lease(moves)->count)
        return fail(error, ERROR_IMPOSSIBLE, "the driver no longer shows its GPU");
    FOR_EACH_GPU (gpu, cards) {
        const Gpu *card = &input.snapshot->gpus[gpu];
        const Lease *drain = drain_of(&input, gpu);
        if (drain && drain->is_for_fault)
            return fail(error, ERROR_IMPOSSIBLE, "GPU %s is drained: %s", card->label, drain->note);
        if (card->response != RESPONSE_OK || card->mode == MODE_PROHIBITED)
            return fail(error, ERROR_BUSY, "GPU %s cannot be used", card->label);
    }
    return true;
}

/* What the driver's checkpoint has of the job. The record knows it if this supervisor does not. */
static int64_t size_to_restore(const Moves *moves)
{
    int64_t size = 0;
    ParkedProcess process;
    for (const char *rest = moves_lease(moves)->parking.processes;
         parked_process_next(&rest, &process);) {
        const ProcessLink *link = links_find(&moves->links, process.pid);
        if (link && link->report.stage == STAGE_EMPTIED)
            size += process.size;
    }
    return size;
}

/* A restore that finds too little memory loses the job, so it needs a card that is known to have
 * room. A stranger may be growing, so the room that one leaves is not to be counted on. */
static bool check_room_to_restore(Moves *moves, int64_t size, Error *error)
{
    PlanInput input = session_input(moves->held->session);
    GpuSet cards = cards_of(moves);
    for (const GpuProcess *at = input.processes; at < input.processes + input.process_count; at++)
        if (gpus_have(cards, at->gpu) && at->role == ROLE_WORK && !at->is_parked &&
            !links_find(&moves->links, at->pid))
            return fail(error, ERROR_BUSY, "process %d is on GPU %s, and is none of the job's",
                        (int)at->pid, input.snapshot->gpus[at->gpu].label);
    GpuState states[MAX_GPUS];
    gpu_states_assess(&input, NULL, states);
    int64_t free_memory = 0;
    FOR_EACH_GPU (gpu, cards)
        free_memory += states[gpu].unexplained ? 0 : input.snapshot->gpus[gpu].memory_free;
    return free_memory >= size ||
           fail_because(error, ERROR_BUSY, CAUSE_NO_ROOM,
                        "GPU %s has too little memory free, or some in use by an unknown owner",
                        moves_lease(moves)->labels);
}

/* A killed job's lease ends before the driver has freed its memory, and an allocation would fail
 * until then. An orphan keeps a dead process listed for good, so the wait is limited. It begins
 * anew whenever the set of the dead changes, which the sum of their PIDs is enough to tell. Under
 * hidepid a living stranger looks the same as a dead job, and costs one such wait. */
static bool check_dead_have_left(Moves *moves, Error *error)
{
    PlanInput input = session_input(moves->held->session);
    GpuSet cards = cards_of(moves);
    int64_t pid_sum = 0;
    pid_t example = 0;
    for (const GpuProcess *at = input.processes; at < input.processes + input.process_count; at++) {
        bool may_be_dead = at->life == LIFE_UNKNOWN ? !at->is_parked : at->life != LIFE_RUNNING;
        if (gpus_have(cards, at->gpu) && at->role == ROLE_WORK && may_be_dead) {
            pid_sum += at->pid;
            example = at->pid;
        }
    }
    if (pid_sum != moves->dead_pid_sum)
        moves->dead_seen_at = clock_now();
    moves->dead_pid_sum = pid_sum;
    return !pid_sum || clock_now() >= moves->dead_seen_at + FOR_DRIVER_TO_FREE ||
           fail(error, ERROR_BUSY, "the driver has yet to free the memory of process %d",
                (int)example);
}

bool survey_before_returning(Moves *moves, Error *error)
{
    int64_t size = size_to_restore(moves);
    if (!moves->job.has_left && !size)
        return true;
    if (moves_lease(moves)->parking.moving != MOVING_IN &&
        !moves_amend(moves, (Parking){.moving = MOVING_IN}, KEY(MOVING) | KEY(OFFERS)))
        return fail(error, ERROR_BUSY, "its record cannot be written");
    if (!read_cards(moves, error) || !check_no_borrower(moves, error))
        return false;
    if (moves->links.count && !survey_home(moves, error))
        return false;
    if (!check_dead_have_left(moves, error))
        return false;
    if (size && !check_room_to_restore(moves, size, error))
        return false;
    return lease_file_is_published(&moves->held->file) ||
           fail(error, ERROR_BUSY, "its lease has ended");
}
