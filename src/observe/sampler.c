#include "observe/sampler.h"
#include "base/units.h"
#include "plan/names.h"

#include <time.h>

#define LONGEST_PAUSE (5 * SECOND)

enum {
    SENSORS_EVERY = 5,
    HEALTH_EVERY = 30,    /* temperature and power change slowly, and cost a call each */
    PAUSE_PER_COST = 140, /* 0.7% of a core */
};

int sampler_socket(const Sampler *sampler)
{
    return sampler->asked_at ? sampler->session->driver.helper.socket : -1;
}

static int64_t processor_time(pid_t pid)
{
    clockid_t clock;
    struct timespec time;
    return clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &time) == 0
               ? time.tv_sec * SECOND + time.tv_nsec
               : 0;
}

/* Once a second, unless many cards or processes make that dear. */
static int64_t next_pause(Sampler *sampler)
{
    int64_t spent = processor_time(0) + processor_time(sampler->session->driver.helper.pid);
    if (sampler->answers > 1) /* the first includes starting the driver */
        sampler->cost +=
            (larger(spent - sampler->spent, 0) - sampler->cost) / (sampler->answers > 2 ? 4 : 1);
    sampler->spent = spent;
    return sampler->interval
               ? sampler->interval
               : smaller(larger(sampler->cost * PAUSE_PER_COST, SECOND), LONGEST_PAUSE);
}

static void read_leases(Sampler *sampler)
{
    Error error;
    if (!session_read_leases(sampler->session, SCAN_ALL, &error))
        COPY(sampler->trouble, error.message);
    store_read_use(&sampler->session->store);
}

static bool take_answer(Sampler *sampler, Error *error)
{
    Session *session = sampler->session;
    uint64_t inventory = session->inventory;
    sampler->asked_at = 0;
    if (!session_collect_driver(session, error))
        return false;
    if (session->inventory != inventory) {
        GpuList named;
        if (!session_find_gpus(session, "-g", sampler->devices, &named, error))
            return false;
        named = cards_as_instances(session->snapshot, &named);
        sampler->gpus = list_to_set(&named);
    }
    sampler->answers++;
    sampler->allowance = 0;
    sampler->trouble[0] = '\0';
    read_leases(sampler);
    sampler->due = clock_now() + next_pause(sampler);
    return true;
}

static bool ask(Sampler *sampler, Error *error)
{
    unsigned extras = sampler->answers % SENSORS_EVERY ? READ_UTILIZATION : READ_SENSORS;
    extras |= READ_PROCESS_USE | (sampler->answers % HEALTH_EVERY ? 0 : READ_HEALTH);
    sampler->due = clock_now() + 2 * SECOND;
    if (!session_ask_driver(sampler->session, EVERY_GPU, extras, error))
        return false;
    sampler->asked_at = clock_now();
    /* Doubled at each hang, since a helper that is stuck in the kernel stays for good. */
    sampler->allowance = larger(2 * sampler->allowance, sampler->session->config.driver_timeout);
    return true;
}

static void bear_silence(Sampler *sampler)
{
    int64_t silence = clock_now() - sampler->asked_at;
    Text trouble = TEXT(sampler->trouble);
    text_add(&trouble, "The %s driver has not answered for ",
             sampler->session->vendor->terms.vendor);
    text_add_time(&trouble, silence / SECOND * SECOND);
    text_add(&trouble, sampler->answers ? "; these readings are old" : "; still waiting");
    read_leases(sampler);
    sampler->due = clock_now() + SECOND;
    if (silence > sampler->allowance) {
        driver_abandon(&sampler->session->driver);
        session_skip_stuck_card(sampler->session);
        sampler->asked_at = 0;
    }
}

Sample sampler_step(Sampler *sampler, bool answered, Error *error)
{
    if (!answered && clock_now() < sampler->due)
        return SAMPLE_NONE;
    if (!answered && sampler->asked_at) {
        bear_silence(sampler);
        return SAMPLE_LEASES;
    }
    if (answered ? take_answer(sampler, error) : ask(sampler, error))
        return answered ? SAMPLE_ALL : SAMPLE_NONE;
    COPY(sampler->trouble, error->message);
    sampler->allowance = 0;
    return sampler->answers > 0 ? SAMPLE_NONE : SAMPLE_FAILED;
}
