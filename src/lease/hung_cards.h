/* A note in the state folder of the cards on which the driver has hung, so that not every command
 * waits out its deadline. Anybody may write it, so it is only believed for a few minutes. */
#pragma once

#include "model/gpu_set.h"

typedef struct {
    GpuSet cards; /* the monitor's numbers */
    uint64_t
        inventory;  /* of the machine without them: in a container, the numbers mean other cards */
    int64_t waited; /* how long the driver was given */
    int64_t at;
} HungCards;

/* With no cards if there is no current note. */
HungCards hung_cards_read(const char *folder);
void hung_cards_write(const char *folder, const HungCards *hung);
