#include "job/variables.h"

#include <stdio.h>
#include <stdlib.h>

void variables_set(Variables *variables, const char *name, const char *value)
{
    size_t at = 0;
    while (at < variables->count && !same(variables->at[at].name, name))
        at++;
    if (at == MOST_VARIABLES)
        abort(); /* the names are all our own, so this is a bug */
    variables->at[at] = (Variable){name, value};
    variables->count += at == variables->count;
}

void variables_of_grant(Variables *variables, const Grant *grant)
{
    variables->count = 0;
    snprintf(variables->gpu_count, sizeof variables->gpu_count, "%d", grant->gpus.count % 1000);
    variables_set(variables, "CUDA_VISIBLE_DEVICES", grant->mask);
    variables_set(variables, "CUDA_DEVICE_ORDER", "PCI_BUS_ID");
    variables_set(variables, "GPUSET_GPUS", grant->labels);
    variables_set(variables, "GPUSET_UUIDS", grant->uuids);
    variables_set(variables, "GPUSET_COUNT", variables->gpu_count);
    if (grant->id[0])
        variables_set(variables, "GPUSET_LEASE", grant->id);
    variables_set(variables, "NVIDIA_VISIBLE_DEVICES", grant->uuids);
}

bool variables_apply(const Variables *variables, Error *error)
{
    for (const Variable *at = variables->at; at < variables->at + variables->count; at++)
        if (at->value ? setenv(at->name, at->value, 1) : unsetenv(at->name))
            return fail_no_memory(error);
    return true;
}
