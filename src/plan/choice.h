/* Which of the GPUs that a request could have it should get. */
#pragma once

#include "plan/gpu_state.h"

/* How good a link is. One direct link outweighs any difference in PCIe distance. */
int64_t link_weight(Link link);

/* The best `count` of `open` for an exclusive request: the best connected, then the faster, then
 * those without a desktop, then those that break up the least, and the default GPU last. */
GpuSet choose_exclusive(const Snapshot *snapshot, const GpuState *states, GpuSet open,
                        const Lease *request);

/* The `count` least loaded. Among equally loaded ones, those of `favoured` go first. */
GpuSet choose_shared(const Snapshot *snapshot, const GpuState *states, GpuSet open,
                     const Lease *request, GpuSet favoured);
