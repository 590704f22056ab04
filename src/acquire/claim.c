/* Taking GPUs without a global lock: publish the claim, read the folder again, and withdraw on
 * conflict. Of two rivals, the later to publish is bound to see the other. */
#include "acquire/acquirer.h"
#include "acquire/occupants.h"
#include "acquire/recall.h"

#include <inttypes.h>
#include <stdio.h>

bool describe_choice(Acquirer *acquirer, Grant *grant, Error *error)
{
    GpuList gpus = {0};
    for (int i = 0; i < acquirer->candidates.gpus.count; i++)
        if (gpus_have(acquirer->decision.gpus, acquirer->candidates.gpus.at[i]))
            list_add(&gpus, acquirer->candidates.gpus.at[i]);
    grant->id[0] = '\0';
    grant->held = NOTHING_HELD;
    return grant_describe(grant, acquirer->machine, &gpus, acquirer->request.ids, error);
}

static bool publish_claim(const Acquirer *acquirer, Grant *grant, Error *error)
{
    Record record = acquirer->record;
    Lease *lease = &record.lease;
    lease->waiting = false;
    lease->uuids = grant->uuids;
    lease->labels = grant->labels;
    char buffer[SEATS_SIZE];
    Text seats = TEXT(buffer);
    if (grant->gpus.count <= MOST_RECALLED) {
        text_add_seats(&seats, acquirer->machine->snapshot, &grant->gpus);
        lease->seats = buffer;
        lease->mask = grant->mask;
    }
    lease->since = clock_now();
    lease->idle_since = lease->sharable_since = 0;
    COPY(grant->id, lease->id);
    return folder_publish(acquirer->machine->config.state_dir, &record, &grant->held, error);
}

/* A second read that lacks the claim was of another folder: the first was deleted meanwhile. */
static const Lease *find_claim(const Machine *machine, const Grant *grant)
{
    for (size_t i = 0; i < machine->store.live_count; i++)
        if (same(store_file_name(machine->store.live[i]), grant->held.name))
            return machine->store.live[i];
    return NULL;
}

/* It is the parent that keeps the outside queue off a nested claim's GPUs. */
static bool has_parent(const Acquirer *acquirer)
{
    World world = acquirer_world(acquirer);
    const Lease *self = &acquirer->record.lease;
    return !self->parents[0] ||
           enclosing_lease(&world, &acquirer->machine->surroundings, self->uid);
}

static bool confirm(const Acquirer *acquirer, const Grant *grant, Error *error)
{
    char lines[64] = "confirmed=1\n";
    if (acquirer->request.duration)
        snprintf(lines, sizeof lines, "until=%" PRId64 "\nconfirmed=1\n",
                 clock_now() + acquirer->request.duration);
    return folder_amend(acquirer->machine->config.state_dir, grant->held.fd, lines, error);
}

static ClaimOutcome verify(Acquirer *acquirer, const Grant *grant, Error *error)
{
    Machine *machine = acquirer->machine;
    GpuSet claimed = list_to_set(&grant->gpus);
    uint64_t inventory = machine->inventory;
    if (!machine_read_leases(machine, SCAN_FRONT, error))
        return CLAIM_FAILED;
    const Lease *published = find_claim(machine, grant);
    if (published && published->uid != acquirer->record.lease.uid) {
        error_set(error, ERROR_SYSTEM,
                  "files in the state folder %s do not keep their owner; point GPUSET_STATE_DIR at "
                  "a local folder that all users share",
                  machine->config.state_dir);
        return CLAIM_FAILED;
    }
    if (!published || !has_parent(acquirer))
        return CLAIM_LOST;
    /* A job without gpuset may have come, or a dead one's memory may not have gone yet. */
    if (!machine_read_driver(machine, claimed, 0, error))
        return CLAIM_FAILED;
    occupants_identify(machine, LOOK_QUICKLY);
    World world = acquirer_world(acquirer);
    if (machine->inventory != inventory || !queue_confirms(&world, &acquirer->decision) ||
        !held_is_published(&grant->held))
        return CLAIM_LOST;
    return confirm(acquirer, grant, error) ? CLAIM_WON : CLAIM_FAILED;
}

ClaimOutcome claim(Acquirer *acquirer, Grant *grant, Error *error)
{
    if (!describe_choice(acquirer, grant, error) || !publish_claim(acquirer, grant, error))
        return CLAIM_FAILED;
    ClaimOutcome outcome = verify(acquirer, grant, error);
    if (outcome != CLAIM_WON)
        folder_withdraw(acquirer->machine->config.state_dir, &grant->held);
    return outcome;
}
