/* Keeps a broken card from swallowing a batch. Jobs fail on one in moments, so it would otherwise
 * be the first to be free for every line. But so do bad lines on a healthy card. So after failures
 * in a row the last line is tried on another card, and the first card is blamed only if it passes
 * there. Pure. */
#pragma once

#include "model/gpu_set.h"

/* Zero it to begin. */
typedef struct {
    int failures[MAX_GPUS];         /* in a row */
    int passes_elsewhere[MAX_GPUS]; /* since a blamed card's last line */
    int chances[MAX_GPUS];          /* that it has had since */
    GpuSet on_trial, blamed;
    int acquittals;
} Suspicion;

void suspicion_note_end(Suspicion *suspicion, GpuSet gpus, bool passed);
/* A card that is due for another chance gets one line, not several. */
void suspicion_note_start(Suspicion *suspicion, GpuSet gpus);

/* After a failure on these cards. Returns whether its line is now to be tried elsewhere. */
bool suspicion_open_trial(Suspicion *suspicion, GpuSet gpus);
/* Returns the cards that it blames. */
GpuSet suspicion_close_trial(Suspicion *suspicion, bool passed_elsewhere);

/* The blamed cards to keep off. A card may recover, so each gets another line after 8 passes
 * elsewhere, then after 32, then after every 128. */
GpuSet suspicion_shunned(const Suspicion *suspicion);
