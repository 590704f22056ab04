#include "acquire/renew.h"
#include "model/health.h"
#include "plan/gpu_state.h"

static bool are_free(Session *session, const Request *request, GpuSet gpus)
{
    Error ignored;
    uint64_t inventory = session->inventory;
    if (!driver_is_warm(&session->driver) ||
        !session_read_driver(session, gpus, READ_HEALTH, &ignored) ||
        session->inventory != inventory)
        return false;
    FOR_EACH_GPU (gpu, gpus) /* a healthy one may be free */
        if (gpu_health(&session->snapshot->gpus[gpu]).level > HEALTH_OK)
            return false;
    /* The lease has kept all others off, so only the driver has news. */
    PlanInput input = session_input(session);
    input.lease_count = 0;
    for (int i = 0; i < input.process_count; i++)
        if (gpus_have(gpus, input.processes[i].gpu) && input.processes[i].role == ROLE_WORK)
            return false;
    GpuState states[MAX_GPUS];
    gpu_states_assess(&input, NULL, states);
    return gpus_open_to(&input, states, &(Lease){.gpus = gpus, .memory = request->memory}) == gpus;
}

bool lease_renew(Session *session, const Request *request, const Grant *grant,
                 const char *own_ticket)
{
    GpuSet gpus = list_to_set(&grant->gpus);
    Error ignored; /* a record that is full, for one */
    return !request->share && !(gpus & request->avoid) && lease_file_is_published(&grant->file) &&
           !store_has_waiters(&session->store, own_ticket) && are_free(session, request, gpus) &&
           lease_amend(
               &grant->file,
               &(Lease){.since = clock_now(), .usual = request->usual, .command = request->command},
               KEY(SINCE) | KEY(USUAL) | KEY(COMMAND), &ignored);
}
