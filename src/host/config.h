/* /etc/gpuset.conf, and the variables that override it. */
#pragma once

#include "base/error.h"

enum { CONFIG_LINE_SIZE = 4097, STATE_DIR_SIZE = 1024 };

typedef struct {
    char state_dir[STATE_DIR_SIZE];
    char exclude[CONFIG_LINE_SIZE]; /* a list of GPUs, or empty */
    char desktop[CONFIG_LINE_SIZE]; /* names of programs that leave a card free */
    int64_t patience;
    int64_t idle_memory;
    int max_gpus_per_user; /* 0 for no limit */
    int64_t max_reserve;
    int64_t max_idle; /* 0 for no limit */
    int64_t driver_timeout;
    int64_t keep_history;
    char hosts[CONFIG_LINE_SIZE]; /* the machines of a bare --hosts, or empty */
    bool whole_nodes;             /* the scheduler gives jobs whole nodes, and sets no mask */

    /* A sentence on the keys and sections that this release does not know, or empty. */
    char unknown[1024];
    Error mistake; /* the first; the other settings are read all the same */
} Config;

/* False if there is a mistake. */
bool config_read(Config *config);
