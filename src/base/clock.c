#include "base/clock.h"

#include "base/files.h"

#include <errno.h>
#include <stdlib.h>
#include <time.h>

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static int64_t read_namespace_offset(void)
{
    char text[128], *end;
    int saved = errno;
    read_small_file("/proc/self/timens_offsets", text, sizeof text);
    const char *line = strstr(text, "boottime");
    int64_t seconds = strtoll(line ? line + strlen("boottime") : "", &end, 10);
    int64_t offset = seconds * SECOND + strtoll(end, NULL, 10);
    errno = saved;
    return offset;
}

int64_t clock_namespace_offset(void)
{
    static _Atomic int64_t offset = FOREVER;
    if (offset == FOREVER)
        offset = read_namespace_offset();
    return offset;
}

int64_t clock_now(void)
{
    return read_clock(CLOCK_BOOTTIME) - clock_namespace_offset();
}

int64_t clock_to_epoch(int64_t moment)
{
    return read_clock(CLOCK_REALTIME) / SECOND + (moment - clock_now()) / SECOND;
}

int64_t clock_to_epoch_ms(int64_t moment)
{
    return (read_clock(CLOCK_REALTIME) + (moment - clock_now())) / MILLISECOND;
}

int64_t clock_epoch_ms(void)
{
    return read_clock(CLOCK_REALTIME) / MILLISECOND;
}

void clock_sleep(int64_t span)
{
    nanosleep(&(struct timespec){.tv_sec = span / SECOND, .tv_nsec = span % SECOND}, NULL);
}

int clock_milliseconds_until(int64_t deadline)
{
    if (deadline == FOREVER)
        return -1;
    int64_t left = smaller(larger(deadline - clock_now(), 0), DAY);
    return (int)((left + MILLISECOND - 1) / MILLISECOND);
}
