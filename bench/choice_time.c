/* Prints the milliseconds of the slowest choice among so many cards in NVLink islands of 8. */
#include "base/units.h"
#include "plan/choice.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    static Snapshot snapshot = {.has_links = true};
    static GpuState states[MAX_GPUS];
    Error error;
    if (argc != 2 || !parse_count("cards", argv[1], 2, MAX_GPUS, &snapshot.gpu_count, &error))
        return 2;
    for (int a = 0; a < snapshot.gpu_count; a++) {
        snapshot.gpus[a].instance = UNKNOWN;
        for (int b = 0; b < snapshot.gpu_count; b++)
            snapshot.links[a][b] = (Link){a / 2 == b / 2 ? PATH_SWITCH : PATH_SYSTEM,
                                          a != b && a / 8 == b / 8 ? 18 : 0};
    }
    int64_t slowest = 0;
    for (int count = 1; count < snapshot.gpu_count; count++) {
        int64_t best = FOREVER;
        for (int round = 0; round < 3; round++) {
            int64_t began = clock_now();
            if (gpus_count(choose_exclusive(&snapshot, states, snapshot_all(&snapshot),
                                            &(Lease){.count = count})) != count)
                return 1;
            best = smaller(best, clock_now() - began);
        }
        slowest = larger(slowest, best);
    }
    printf("%.2f\n", (double)slowest / (double)MILLISECOND);
    return 0;
}
