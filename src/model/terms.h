/* What a vendor calls things, for messages, and the variables that its runtime reads. */
#pragma once

typedef struct {
    const char *vendor;         /* "NVIDIA" */
    const char *runtime;        /* what jobs program against: "CUDA" */
    const char *monitor;        /* whose numbers are gpuset's: "nvidia-smi" */
    const char *instance;       /* a part of a card: "MIG instance" */
    const char *partitioned;    /* said of a card that has them */
    const char *no_instances;   /* said of one that is meant to, and has none */
    const char *server_program; /* the process name of its sharing server */
    const char *mask_variable;  /* "CUDA_VISIBLE_DEVICES" */
    const char *order_variable; /* chooses how the runtime numbers the cards */
    const char *bus_order;      /* the value of that which numbers them as the monitor does */
} Terms;
