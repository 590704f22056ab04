#include "plan/limits.h"

bool limits_check(const PlanInput *input, const Request *request, int count, Error *error)
{
    if (input->max_gpus_per_user && count > input->max_gpus_per_user)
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
