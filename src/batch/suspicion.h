/* Keeps a broken card from swallowing a batch. Jobs fail on one in moments, so it would otherwise
 * be the first to be free for every line. Pure. */
#pragma once

#include "model/gpu_set.h"

enum { FAILURES_TO_SUSPECT = 3 };

typedef struct {
    struct {
        int failures;         /* in a row */
        int passes_elsewhere; /* since its last failure */
        bool outdone;         /* lines have passed elsewhere since it last passed one */
    } cards[MAX_GPUS];
} Suspicion;

void suspicion_note(Suspicion *suspicion, GpuSet gpus, bool passed);

/* A card that is due for another chance gets one line, not several. */
void suspicion_note_start(Suspicion *suspicion, GpuSet gpus);

/* The cards to keep off. It may be the lines that were bad, so each gets another line after 8
 * passes elsewhere, then after 32, then after every 128. */
GpuSet suspicion_suspects(const Suspicion *suspicion);

/* Those cards that keep failing while lines pass elsewhere. */
GpuSet suspicion_outdone(const Suspicion *suspicion);
