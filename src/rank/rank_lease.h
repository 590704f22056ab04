/* The lease that the ranks of a job take for themselves, where they were given no GPUs. */
#pragma once

#include "acquire/acquire.h"
#include "host/launcher.h"

typedef struct {
    const Launcher *launcher;
    Request request;
    Observer observer;
    const char *options; /* ranks that differ in this text do not share a lease */
    int per_rank;
} RankRequest;

/* Gives every rank the same grant or the same error. The snapshot then has only those GPUs. */
bool rank_lease(Session *session, const RankRequest *asked, Grant *grant, Error *error);

/* Whether a sharing server on this machine lets several ranks use a card in exclusive-process mode.
 */
bool ranks_may_crowd(const Session *session);

bool fail_crowded(const Snapshot *snapshot, const Request *request, GpuSet gpus, Error *error);
