#include "machine.h"
#include "base/files.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

void sim_path(char *buffer, size_t size, const char *format, ...)
{
    const char *folder = getenv("GPUSET_SIM");
    char rest[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(rest, sizeof rest, format, arguments);
    va_end(arguments);
    snprintf(buffer, size, "%s/%s", folder ? folder : "/nonexistent", rest);
}

const SimMachine *sim_machine(void)
{
    /* Two in turn, so that another thread can finish its call with the old one. */
    static SimMachine machines[2];
    static SimMachine *current;
    static struct stat read_from;
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    char path[PATH_MAX];
    struct stat status;
    sim_path(path, sizeof path, "machine.ini");
    pthread_mutex_lock(&lock);
    if (stat(path, &status) == 0 &&
        (!current || status.st_size != read_from.st_size || status.st_ino != read_from.st_ino ||
         status.st_mtim.tv_nsec != read_from.st_mtim.tv_nsec)) {
        SimMachine *next = &machines[current == &machines[0]];
        Error error;
        if (sim_machine_read(path, next, &error))
            current = next;
        else
            fprintf(stderr, "gpuset-sim: %s\n", error.message);
        read_from = status;
    }
    const SimMachine *machine = current;
    pthread_mutex_unlock(&lock);
    return machine;
}

bool sim_driver_at_least(const SimMachine *machine, int major, int minor)
{
    char *dot;
    long number = strtol(machine->driver, &dot, 10) * 1000;
    return number + (*dot ? strtol(dot + 1, NULL, 10) : 0) >= major * 1000 + minor;
}

void sim_uuid(const SimMachine *machine, Unit unit, char *buffer, size_t size)
{
    const char *uuid = machine->cards[unit.card].uuid;
    if (unit.instance == WHOLE_CARD)
        text_copy(buffer, size, uuid);
    else if (machine->cards[unit.card].instances[unit.instance].uuid[0])
        text_copy(buffer, size, machine->cards[unit.card].instances[unit.instance].uuid);
    else
        snprintf(buffer, size, "MIG-%02x%02x%s", 0xa0 + unit.instance, unit.card, uuid + 8);
}

void sim_name(const SimMachine *machine, Unit unit, char *buffer, size_t size)
{
    const SimCard *card = &machine->cards[unit.card];
    Text name = text_over(buffer, size);
    text_add(&name, "%s", card->name);
    if (unit.instance != WHOLE_CARD && card->instances[unit.instance].profile[0])
        text_add(&name, " MIG %s", card->instances[unit.instance].profile);
    else if (unit.instance != WHOLE_CARD)
        text_add(&name, " MIG %dg.%dgb", card->instances[unit.instance].sevenths,
                 (int)((sim_capacity(machine, unit) + GIB - 1) / GIB));
}

bool sim_is_split(const SimCard *card)
{
    return card->mig_mode || card->instance_count > 0;
}

int64_t sim_capacity(const SimMachine *machine, Unit unit)
{
    static const int eighths[] = {0, 1, 2, 4, 4, 8, 8, 8};
    const SimCard *card = &machine->cards[unit.card];
    int64_t whole = card->memory - card->reserved;
    if (unit.instance == WHOLE_CARD)
        return whole;
    const SimInstance *instance = &card->instances[unit.instance];
    return instance->sevenths ? whole / 8 * eighths[instance->sevenths] : instance->memory;
}

int sim_open_node(const SimMachine *machine, int card)
{
    char path[PATH_MAX];
    struct stat status;
    if (machine->wsl)
        sim_path(path, sizeof path, "root/dev/dxg");
    else
        sim_path(path, sizeof path, "root/dev/nvidia%d", machine->cards[card].minor);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd >= 0 && (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode)))
        close_fd(&fd);
    return fd;
}

void sim_spend(const SimMachine *machine, int microseconds)
{
    /* A sleep overshoots by more than the quick calls take, so the end is spun. */
    int64_t span = machine->timed ? microseconds * INT64_C(1000) : 0, end = clock_now() + span;
    if (span > MILLISECOND / 2)
        clock_sleep(span - MILLISECOND / 5);
    while (clock_now() < end)
        ;
}

void sim_start_up(const SimMachine *machine)
{
    if (machine->delay)
        clock_sleep(machine->delay);
}

void sim_hang(void)
{
    for (;;)
        pause();
}
