/* The variables that put a job on its GPUs. */
#pragma once

#include "acquire/grant.h"

enum { MOST_VARIABLES = 24 };

typedef struct {
    const char *name;
    const char *value; /* NULL to unset it */
} Variable;

/* Points into itself and into the grant. */
typedef struct {
    Variable at[MOST_VARIABLES];
    size_t count;
    char gpu_count[8];
} Variables;

void variables_of_grant(Variables *variables, const Grant *grant);
void variables_set(Variables *variables, const char *name, const char *value);

/* Puts them into this process's environment. */
bool variables_apply(const Variables *variables, Error *error);
