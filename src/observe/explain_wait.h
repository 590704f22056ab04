/* Says in words why a request waits. */
#pragma once

#include "plan/queue.h"

enum { ANY_WIDTH = 10000 };

/* "0-3 are yours (4 jobs), 4 alice's (job 77)". It leaves out details to fit in `width` columns,
 * but never what somebody must do to end the wait. Returns whether waiting alone could end it. */
bool explain_wait(Text *text, const PlanInput *input, const Decision *decision, uid_t reader,
                  int width);

/* "1st", "2nd". */
void text_add_ordinal(Text *text, int number);
