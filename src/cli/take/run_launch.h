/* The second half of `run`: from the grant to the job's end, with what its options add. */
#pragma once

#include "cli/take/job.h"
#include "job/container.h"

typedef struct {
    const Arguments *arguments;
    Supervision supervision;
    Container container;
    SharingServer mps;
} Launch;

/* Refuses, before anything is waited for, options that cannot work. */
bool launch_prepare(Launch *launch, const Arguments *arguments, Request *request, Error *error);

/* Both return the status to exit with, if they return. */
int launch_job(Launch *launch, Session *session, Grant *grant);
int launch_dry_run(Launch *launch, const Session *session, Grant *grant);
