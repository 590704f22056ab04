/* The columns of `jobs`. A row is an Entry. */
#pragma once

#include "cli/table.h"
#include "job/entry.h"

#define JOB_DEFAULT_COLUMNS "id,job,result,gpus,submitted,time,command"

extern const Column job_columns[];
