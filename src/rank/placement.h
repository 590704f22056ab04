/* Which GPUs one rank of a parallel job gets: from those that the job has, or from a lease that its
 * ranks take together. */
#pragma once

#include "acquire/acquire.h"
#include "plan/ranks.h"

typedef struct {
    /* The caller fills these in. */
    Request request;
    const char *options; /* the request as it was written; ranks that differ do not share a lease */
    Observer observer;
    RankMap map;      /* its kind, and how many GPUs a rank gets */
    const char *list; /* of --map, or NULL */
    Visibility visibility;

    Launcher launcher;
    Grant whole;     /* the GPUs of this node's ranks */
    bool keeps_mask; /* they are this rank's alone */
    char listed[GPU_LIST_SIZE];
} Rank;

typedef struct {
    Grant owned;         /* what it is to work on */
    Grant seen;          /* what its mask shows, with the lease's lock */
    char device[16];     /* the runtime's number for the first that it owns */
    Variables variables; /* beyond those of `seen` */
} RankPlace;

/* Refuses a process that no launcher started. */
bool rank_find_launcher(Rank *self, Error *error);
bool rank_place(Session *session, Rank *self, RankPlace *place, Error *error);
