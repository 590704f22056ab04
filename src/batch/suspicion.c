#include "batch/suspicion.h"

enum { FAILURES_FOR_TRIAL = 3, MOST_DOUBLINGS = 4, FIRST_PAUSE = 8 };

void suspicion_note_end(Suspicion *suspicion, GpuSet gpus, bool passed)
{
    FOR_EACH_GPU (gpu, gpus)
        suspicion->failures[gpu] = passed ? 0 : suspicion->failures[gpu] + 1;
    FOR_EACH_GPU (gpu, passed ? suspicion->blamed & ~gpus : 0)
        suspicion->passes_elsewhere[gpu]++;
    if (passed) {
        suspicion->blamed &= ~gpus;
        suspicion->on_trial &= ~gpus;
    }
}

void suspicion_note_start(Suspicion *suspicion, GpuSet gpus)
{
    FOR_EACH_GPU (gpu, gpus & suspicion->blamed) {
        suspicion->passes_elsewhere[gpu] = 0;
        suspicion->chances[gpu]++;
    }
}

/* Each acquittal shows that the file has bad lines, so the next trial takes more. */
bool suspicion_open_trial(Suspicion *suspicion, GpuSet gpus)
{
    FOR_EACH_GPU (gpu, gpus & ~suspicion->blamed)
        if (suspicion->failures[gpu] >= FAILURES_FOR_TRIAL
                                            << smaller(suspicion->acquittals, MOST_DOUBLINGS))
            suspicion->on_trial |= gpu_bit(gpu);
    return suspicion->on_trial != 0;
}

GpuSet suspicion_close_trial(Suspicion *suspicion, bool passed_elsewhere)
{
    GpuSet blamed = passed_elsewhere ? suspicion->on_trial : 0;
    FOR_EACH_GPU (gpu, suspicion->on_trial)
        suspicion->failures[gpu] = suspicion->passes_elsewhere[gpu] = suspicion->chances[gpu] = 0;
    suspicion->acquittals += !passed_elsewhere;
    suspicion->blamed |= blamed;
    suspicion->on_trial = 0;
    return blamed;
}

GpuSet suspicion_shunned(const Suspicion *suspicion)
{
    GpuSet shunned = 0;
    FOR_EACH_GPU (gpu, suspicion->blamed)
        if (suspicion->passes_elsewhere[gpu] < FIRST_PAUSE
                                                   << 2 * smaller(suspicion->chances[gpu], 2))
            shunned |= gpu_bit(gpu);
    return shunned;
}
