#include "acquire/renew.h"
#include "plan/cards.h"

#include <inttypes.h>
#include <unistd.h>

static bool are_free(Machine *machine, const Request *request, GpuSet gpus)
{
    Error ignored;
    uint64_t inventory = machine->inventory;
    if (!driver_is_warm(&machine->driver) || !machine_read_driver(machine, gpus, 0, &ignored) ||
        machine->inventory != inventory)
        return false;
    /* The lease has kept all others off, so only the driver has news. */
    World world = machine_world(machine);
    world.lease_count = 0;
    Card cards[MAX_GPUS];
    cards_assess(&world, NULL, cards);
    FOR_EACH_GPU (gpu, gpus)
        if (!card_admits(&cards[gpu], &world.snapshot->gpus[gpu],
                         &(Lease){.memory = request->memory}))
            return false;
    return true;
}

bool lease_renew(Machine *machine, const Request *request, const Grant *grant,
                 const Held *own_ticket)
{
    char buffer[1024];
    Text lines = TEXT(buffer);
    text_add(&lines, "since=%" PRId64 "\ncommand=%.400s\n", clock_now(), request->command);
    GpuSet gpus = list_to_set(&grant->gpus);
    bool fits = !strpbrk(request->command, "\\\n") && /* which would need escapes */
                lseek(grant->held.fd, 0, SEEK_END) + (off_t)lines.length < RECORD_SIZE;
    Error ignored;
    return fits && !request->share && !(gpus & request->avoid) && held_is_published(&grant->held) &&
           !store_has_waiters(&machine->store, own_ticket->fd >= 0 ? own_ticket->name : "") &&
           are_free(machine, request, gpus) &&
           folder_amend(machine->config.state_dir, grant->held.fd, buffer, &ignored);
}
