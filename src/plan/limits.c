#include "plan/limits.h"

#include "plan/occupants.h"

/* Others see only the outer booking, so they would be given the memory beyond it. */
static bool check_booking(const PlanInput *input, const Request *request, const Lease *parent,
                          Error *error)
{
    const Lease *booking = parent->share && parent->memory ? parent : booking_around(input, parent);
    if (!booking || request->memory <= booking->memory)
        return true;
    char buffer[32];
    Text size = TEXT(buffer);
    text_add_size(&size, booking->memory);
    return fail(error, ERROR_IMPOSSIBLE,
                "--mem: the enclosing lease %s has booked only %s; book more in the outer request, "
                "or run this outside it",
                booking->id, buffer);
}

bool limits_check(const PlanInput *input, const Request *request, const Lease *parent, int count,
                  Error *error)
{
    if (parent && (request->yields || request->lend))
        return fail(error, ERROR_IMPOSSIBLE,
                    "--%s: the GPUs stay with the enclosing lease %s, so nobody could have them; "
                    "give it to the outer request",
                    request->yields ? "yield" : "lend", parent->id);
    if (parent && !check_booking(input, request, parent, error))
        return false;
    if (!parent && !request->yields && input->max_gpus_per_user && count > input->max_gpus_per_user)
        return fail(error, ERROR_IMPOSSIBLE,
                    "cannot give %d GPUs: max_gpus_per_user is %d on this machine; ask for fewer",
                    count, input->max_gpus_per_user);
    /* A shell's duration is only its time to attach. */
    if (request->kind == LEASE_SHELL || request->duration <= input->max_reserve)
        return true;
    char buffer[32];
    Text limit = TEXT(buffer);
    text_add_time(&limit, input->max_reserve);
    return fail(error, ERROR_IMPOSSIBLE, "--for: max_reserve is %s on this machine; ask for less",
                buffer);
}
