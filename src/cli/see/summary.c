#include "cli/see/summary.h"
#include "base/clock.h"
#include "base/files.h"
#include "cli/output.h"
#include "observe/explain.h"
#include "plan/calendar.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

/* The promise is 2 s, with the program's start. */
#define ALLOWANCE (1700 * MILLISECOND)

static volatile sig_atomic_t is_printed;

static void give_up(int signal)
{
    static const char line[] = "GPUs: no answer in time; see 'gpuset ls'\n";
    (void)signal;
    if (!is_printed)
        // NOLINTNEXTLINE(bugprone-signal-handler): it only calls write
        write_all(STDOUT_FILENO, line, sizeof line - 1);
    _exit(is_printed ? EXIT_SUCCESS : EXIT_FAILURE);
}

static void add_summary(Text *line, const PlanInput *input)
{
    GpuState states[MAX_GPUS];
    gpu_states_assess(input, NULL, states);
    int total = 0, free = 0, waiting = 0;
    const Lease *news = NULL;
    for (int gpu = 0; gpu < input->snapshot->gpu_count; gpu++) {
        total += !input->snapshot->gpus[gpu].partitioned;
        free += gpu_availability(&states[gpu]) == GPU_FREE;
        if (!news || (states[gpu].drain && !news->drains))
            news = states[gpu].drain     ? states[gpu].drain
                   : states[gpu].booking ? states[gpu].booking
                                         : booking_soon(input, gpu);
    }
    for (size_t i = 0; i < input->lease_count; i++)
        waiting += input->leases[i]->state == LEASE_WAITING;
    text_add(line, "GPUs: %d of %d free", free, total);
    if (waiting)
        text_add(line, ", %d request%s waiting", waiting, plural(waiting));
    if (news) {
        text_add(line, ", %d ", gpus_count(news->drains ? gpus_drained(input) : news->gpus));
        text_add_calendar_entry(line, news, input->now);
    }
    text_add(line, "; take one with 'gpuset run -- COMMAND'");
}

bool summary_print(Session *session, Error *error)
{
    signal(SIGALRM, give_up);
    setitimer(ITIMER_REAL,
              &(struct itimerval){.it_value = {ALLOWANCE / SECOND, ALLOWANCE % SECOND / 1000}},
              NULL);
    session_set_timeout(session, (Timeout){.limit = session->config.driver_timeout});
    if (!session_read_driver(session, EVERY_GPU, READ_HEALTH, error) ||
        !session_read_leases(session, SCAN_ALL, error))
        return false;
    char buffer[MESSAGE_SIZE];
    Text line = TEXT(buffer);
    PlanInput input = session_input(session);
    add_summary(&line, &input);
    is_printed = true;
    print_text(buffer);
    putchar('\n');
    return true;
}
