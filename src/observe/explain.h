/* Says in words who is on a card, and why a request waits. */
#pragma once

#include "plan/queue.h"

/* "alice's (job 6120)", "held by bob's orphans", "free". `reader` is who "yours" means. */
void explain_gpu(Text *text, const PlanInput *input, const GpuState *state, int gpu, uid_t reader);

/* "0 is yours (job 6120), 1 alice's (job 77)". */
void explain_wait(Text *text, const PlanInput *input, const Decision *decision, uid_t reader);

/* "1st", "2nd". */
void text_add_ordinal(Text *text, int number);
