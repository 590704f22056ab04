/* Prints "ready", then the time at which the driver first shows card 0 with no process on it. */
#include "base/units.h"
#include "vendor/nvidia/nvml.h"

#include <stdio.h>
#include <time.h>

static HangWatch watch;

int main(void)
{
    static Nvml nvml;
    static Snapshot snapshot;
    Error error;
    if (!nvml_open(&nvml, &watch, &snapshot, &error))
        return 1;
    puts("ready");
    fflush(stdout);
    do {
        clock_sleep(MILLISECOND / 10);
        nvml_read_use(&nvml, &snapshot, gpu_bit(0));
    } while (snapshot.process_count > 0);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    printf("%lld%09ld\n", (long long)now.tv_sec, now.tv_nsec);
    return 0;
}
