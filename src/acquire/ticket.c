/* The record by which a waiter keeps its place in the queue. */
#include "acquire/acquirer.h"
#include "base/files.h"
#include "base/hash.h"
#include "lease/bell.h"

/* Changes whenever what the ticket says would. */
static uint64_t shape_of(const Acquirer *acquirer)
{
    const Lease *self = &acquirer->record.lease;
    const uint64_t parts[] = {(uint64_t)self->gpus, (uint64_t)(self->gpus >> 64),
                              (uint64_t)self->count, strlen(self->parents)};
    return hash_bytes(acquirer->session->inventory, parts, sizeof parts);
}

static bool publish(Acquirer *acquirer, Error *error)
{
    const Session *session = acquirer->session;
    Text uuids = TEXT(acquirer->uuids), labels = TEXT(acquirer->labels);
    text_add_uuids(&uuids, session->snapshot, &acquirer->candidates.gpus);
    text_add_labels(&labels, session->snapshot, &acquirer->candidates.gpus);
    if (!text_check_whole(&uuids, "the list of GPUs", error))
        return false;
    /* Whoever the lease will be for, it is this process that waits, and may be stopped. */
    Record record = acquirer->record;
    record.lease.pid = acquirer->waiter.pid;
    record.lease.start = acquirer->waiter.start;
    if (acquirer->waiter_socket < 0)
        acquirer->waiter_socket = waiter_socket_open(record.lease.id);
    lease_end(&acquirer->ticket);
    acquirer->ticket_shape = shape_of(acquirer);
    return lease_begin(session->config.state_dir, &record, &acquirer->ticket, error);
}

/* Those behind count their patience from these moments, which only the earmarker can know. */
static bool note_earmark(Acquirer *acquirer, Error *error)
{
    Lease *self = &acquirer->record.lease;
    PlanInput input = acquirer_input(acquirer);
    GpuState states[MAX_GPUS];
    gpu_states_assess(&input, self, states);
    int count = input.snapshot->gpu_count;
    GpuSet idle = acquirer->decision.earmarks & gpus_with_availability(states, count, GPU_FREE);
    GpuSet unleased =
        acquirer->decision.earmarks & ~gpus_with_availability(states, count, GPU_LEASED);
    RecordKeys keys = 0;
    if (idle && !self->idle_since) {
        self->idle_since = input.now;
        keys |= KEY(IDLE_SINCE);
    }
    if (unleased && !self->sharable_since) {
        self->sharable_since = input.now;
        keys |= KEY(SHARABLE_SINCE);
    }
    if (!keys)
        return true;
    if (!lease_amend(&acquirer->ticket, self, keys, error))
        return false;
    bell_ring(acquirer->ticket.folder);
    return true;
}

bool ticket_update(Acquirer *acquirer, Error *error)
{
    bool current =
        lease_file_is_published(&acquirer->ticket) && acquirer->ticket_shape == shape_of(acquirer);
    return (current || publish(acquirer, error)) &&
           (!acquirer->decided || !acquirer->decision.earmarks || note_earmark(acquirer, error));
}

void ticket_withdraw(Acquirer *acquirer)
{
    close_fd(&acquirer->bell);
    lease_end(&acquirer->ticket);
    close_fd(&acquirer->waiter_socket);
}
