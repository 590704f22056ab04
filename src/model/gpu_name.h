/* The syntax of a list of GPUs, as in `-g 0,2-3,cuda:1`. */
#pragma once

#include "base/error.h"
#include "model/snapshot.h"

typedef enum { NAME_RANGE, NAME_INSTANCE, NAME_RUNTIME, NAME_UUID, NAME_PCI } NameKind;

typedef struct {
    NameKind kind;
    char text[UUID_SIZE];
    int first, last; /* a range; a card and its instance; or the runtime's number */
    PciAddress pci;
} GpuName;

/* Takes the next entry off `*list`, which becomes NULL after the last. */
bool gpu_name_next(const char *what, const char **list, GpuName *name, Error *error);

/* Whether a list, which may be NULL, names any GPU by the runtime's number. */
bool gpu_names_use_runtime(const char *list);
bool gpu_names_check(const char *what, const char *list, Error *error);

/* How many hex digits of `uuid` a prefix matches, whatever its case and dashes; or UNKNOWN. Both
 * come without "GPU-". `end` gets the first byte of the prefix that is neither digit nor dash. */
int uuid_match(const char *uuid, const char *prefix, const char **end);

/* Whether it is the word "all", which -g takes in place of a list. */
bool gpu_names_mean_all(const char *list);

bool vendor_name_check(const char *what, const char *name, Error *error);
