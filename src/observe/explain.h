/* Says in words who is on a card. */
#pragma once

#include "plan/gpu_state.h"

/* "alice's (job 6120)", "held by bob's orphans", "free". `reader` is who "yours" means. */
void explain_gpu(Text *text, const PlanInput *input, const GpuState *state, int gpu, uid_t reader);

/* "alice's", or `own` if the user is the reader. */
void text_add_whose(Text *text, uid_t uid, uid_t reader, const char *own);
