#include "batch/suspicion.h"

enum { FIRST_PAUSE = 8 };

void suspicion_note(Suspicion *suspicion, GpuSet gpus, bool passed)
{
    for (int gpu = 0; gpu < MAX_GPUS; gpu++) {
        if (gpus_have(gpus, gpu)) {
            suspicion->cards[gpu].failures = passed ? 0 : suspicion->cards[gpu].failures + 1;
            suspicion->cards[gpu].outdone &= !passed;
            suspicion->cards[gpu].passes_elsewhere = 0;
        } else if (passed) {
            suspicion->cards[gpu].outdone = true;
            suspicion->cards[gpu].passes_elsewhere++;
        }
    }
}

void suspicion_note_start(Suspicion *suspicion, GpuSet gpus)
{
    FOR_EACH_GPU (gpu, gpus)
        suspicion->cards[gpu].passes_elsewhere = 0;
}

GpuSet suspicion_suspects(const Suspicion *suspicion)
{
    GpuSet suspects = 0;
    for (int gpu = 0; gpu < MAX_GPUS; gpu++) {
        int chances = suspicion->cards[gpu].failures - FAILURES_TO_SUSPECT;
        if (chances >= 0 && suspicion->cards[gpu].passes_elsewhere < FIRST_PAUSE
                                                                         << 2 * smaller(chances, 2))
            suspects |= gpu_bit(gpu);
    }
    return suspects;
}

GpuSet suspicion_outdone(const Suspicion *suspicion)
{
    GpuSet outdone = 0;
    for (int gpu = 0; gpu < MAX_GPUS; gpu++)
        if (suspicion->cards[gpu].failures >= FAILURES_TO_SUSPECT && suspicion->cards[gpu].outdone)
            outdone |= gpu_bit(gpu);
    return outdone;
}
