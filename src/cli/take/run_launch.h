/* `run` from its request to its job. */
#pragma once

#include "cli/take/job_options.h"
#include "cli/take/tracking.h"

/* Returns the job's status, or dies of the job's signal, if it does not become the job. */
int run_launch(Tracking *tracking, const JobSpec *job, Request *request);
