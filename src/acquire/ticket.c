/* The record by which a waiter keeps its place in the queue. */
#include "acquire/acquirer.h"
#include "base/files.h"
#include "base/hash.h"
#include "lease/bell.h"

#include <inttypes.h>

/* Changes whenever what the ticket says would. */
static uint64_t shape_of(const Acquirer *acquirer)
{
    const Lease *self = &acquirer->record.lease;
    const uint64_t parts[] = {(uint64_t)self->gpus, (uint64_t)(self->gpus >> 64),
                              (uint64_t)self->count, strlen(self->parents)};
    return hash_bytes(acquirer->machine->inventory, parts, sizeof parts);
}

static bool publish(Acquirer *acquirer, Error *error)
{
    const Machine *machine = acquirer->machine;
    Text uuids = TEXT(acquirer->uuids), labels = TEXT(acquirer->labels);
    text_add_uuids(&uuids, machine->snapshot, &acquirer->candidates.gpus);
    text_add_labels(&labels, machine->snapshot, &acquirer->candidates.gpus);
    /* Whoever the lease will be for, it is this process that waits, and may be stopped. */
    Record record = acquirer->record;
    record.lease.pid = acquirer->waiter.pid;
    record.lease.start = acquirer->waiter.start;
    if (acquirer->presence < 0)
        acquirer->presence = presence_offer(record.lease.id);
    folder_withdraw(machine->config.state_dir, &acquirer->ticket);
    acquirer->ticket_shape = shape_of(acquirer);
    return folder_publish(machine->config.state_dir, &record, &acquirer->ticket, error);
}

/* Those behind count their patience from these moments, which only the earmarker can know. */
static bool note_earmark(Acquirer *acquirer, Error *error)
{
    Lease *self = &acquirer->record.lease;
    World world = acquirer_world(acquirer);
    Card cards[MAX_GPUS];
    cards_assess(&world, self, cards);
    int count = world.snapshot->gpu_count;
    GpuSet idle = acquirer->decision.earmarks & cards_in_state(cards, count, STATE_FREE);
    GpuSet unleased = acquirer->decision.earmarks & ~cards_in_state(cards, count, STATE_LEASED);
    char buffer[96];
    Text lines = TEXT(buffer);
    if (idle && !self->idle_since) {
        self->idle_since = world.now;
        text_add(&lines, "idle_since=%" PRId64 "\n", world.now);
    }
    if (unleased && !self->sharable_since) {
        self->sharable_since = world.now;
        text_add(&lines, "sharable_since=%" PRId64 "\n", world.now);
    }
    const char *folder = acquirer->machine->config.state_dir;
    if (lines.length == 0)
        return true;
    if (!folder_amend(folder, acquirer->ticket.fd, buffer, error))
        return false;
    bell_ring(folder);
    return true;
}

bool ticket_update(Acquirer *acquirer, Error *error)
{
    bool current =
        held_is_published(&acquirer->ticket) && acquirer->ticket_shape == shape_of(acquirer);
    return (current || publish(acquirer, error)) &&
           (!acquirer->decided || !acquirer->decision.earmarks || note_earmark(acquirer, error));
}

void ticket_withdraw(Acquirer *acquirer)
{
    close_fd(&acquirer->bell);
    folder_withdraw(acquirer->machine->config.state_dir, &acquirer->ticket);
    close_fd(&acquirer->presence);
}
