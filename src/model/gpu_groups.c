#include "model/gpu_groups.h"

#include "base/text.h"

void gpu_groups_add(GpuGroups *groups, int gpu, const char *clause)
{
    int at = 0;
    while (at < groups->count && !same(groups->at[at].clause, clause))
        at++;
    if (at == MOST_GROUPS) {
        groups->left_out++;
        return;
    }
    if (at == groups->count) {
        groups->count++;
        COPY(groups->at[at].clause, clause);
        groups->at[at].gpus = 0;
    }
    groups->at[at].gpus |= gpu_bit(gpu);
}
