/* The one loop by which every command takes GPUs: observe, plan, claim, confirm, wait. */
#pragma once

#include "acquire/acquirer.h"

typedef enum { ACQUIRE_GRANTED, ACQUIRE_WAITING, ACQUIRE_FAILED } Progress;

/* Runs the whole loop. The driver stays warm until the machine is closed. */
bool acquire_gpus(Session *session, const Request *request, const Observer *observer, Grant *grant,
                  Error *error);

/* Its steps, for a caller with other things to wait for. End it whether or not it began. */
bool acquire_begin(Acquirer *acquirer, Session *session, const Request *request,
                   const Observer *observer, Error *error);
Progress acquire_step(Acquirer *acquirer, Grant *grant, Error *error);

/* Until the next step is worth taking, `wake` (if not -1) is readable, or the time is `until`. */
void acquire_sleep(Acquirer *acquirer, int wake, int64_t until);
void acquire_end(Acquirer *acquirer);

/* The rest of the loop after acquire_begin. */
bool acquire_finish(Acquirer *acquirer, Grant *grant, Error *error);
