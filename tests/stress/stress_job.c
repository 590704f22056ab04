/* A job that testifies: stress_job LOG NAME MODE MILLISECONDS [COMMAND...]
 *
 * Appends its cards and the time to LOG when it starts and after each step, so that a killed job
 * leaves a record too. It makes no context: the driver's view of a card would hide a lost lease. */
#include "base/units.h"

#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { LOG = 1, NAME, MODE, MILLISECONDS, COMMAND };

#define STEP (5 * MILLISECOND)

static void testify(int log, char **argv)
{
    const char *mask = getenv("CUDA_VISIBLE_DEVICES");
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    if (!mask || dprintf(log, "%s %s %u %s %" PRId64 "\n", argv[NAME], argv[MODE], getuid(), mask,
                         now.tv_sec * SECOND + now.tv_nsec) < 0)
        exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
    int64_t hold;
    if (argc < COMMAND || !parse_number(argv[MILLISECONDS], 0, INT32_MAX, &hold))
        return EXIT_FAILURE;
    int log = open(argv[LOG], O_WRONLY | O_APPEND | O_CLOEXEC), status = 0;
    testify(log, argv);
    for (hold *= MILLISECOND; hold > 0; hold -= STEP) {
        clock_sleep(smaller(hold, STEP));
        testify(log, argv);
    }
    pid_t child;
    if (argv[COMMAND] &&
        (posix_spawnp(&child, argv[COMMAND], NULL, NULL, argv + COMMAND, environ) ||
         waitpid(child, &status, 0) < 0))
        return EXIT_FAILURE;
    testify(log, argv);
    return status != 0;
}
