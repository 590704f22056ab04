/* Reading a machine file. */
#include "host/text_file.h"
#include "machine.h"

#include <errno.h>
#include <ini.h>
#include <stdlib.h>

typedef enum { TEXT_KEY, COUNT_KEY, SIZE_KEY, TIME_KEY, WORD_KEY } KeyType;

typedef struct {
    const char *name;
    KeyType type;
    size_t offset, size;
    const char *const *words;
} Key;

const char *const sim_libraries[] = {"current", "legacy", "minimal", NULL};
static const char *const no_yes[] = {"no", "yes", NULL};
static const char *const modes[] = {"default", "", "prohibited", "exclusive_process", NULL};
static const char *const faults[] = {"ok", "lost", "denied", "hung", "faulty", NULL};
static const char *const kinds[] = {"compute", "graphics", "mps", NULL};

#define KEY(owner, member, type, words)                                                            \
    {                                                                                              \
#member, type, offsetof(owner, member), sizeof(((owner *)0)->member), words                \
    }

static const Key machine_keys[] = {
    KEY(SimMachine, description, TEXT_KEY, NULL),
    KEY(SimMachine, driver, TEXT_KEY, NULL),
    KEY(SimMachine, module, TEXT_KEY, NULL),
    KEY(SimMachine, cuda, COUNT_KEY, NULL),
    KEY(SimMachine, library, WORD_KEY, sim_libraries),
    KEY(SimMachine, wsl, WORD_KEY, no_yes),
    KEY(SimMachine, timed, WORD_KEY, no_yes),
    KEY(SimMachine, nvswitch, COUNT_KEY, NULL),
    KEY(SimMachine, nvml_error, COUNT_KEY, NULL),
    KEY(SimMachine, cuda_error, COUNT_KEY, NULL),
    KEY(SimMachine, delay, TIME_KEY, NULL),
    KEY(SimMachine, linger, TIME_KEY, NULL),
    {0},
};

static const Key card_keys[] = {
    KEY(SimCard, name, TEXT_KEY, NULL),
    KEY(SimCard, uuid, TEXT_KEY, NULL),
    KEY(SimCard, minor, COUNT_KEY, NULL),
    KEY(SimCard, memory, SIZE_KEY, NULL),
    KEY(SimCard, reserved, SIZE_KEY, NULL),
    KEY(SimCard, used, SIZE_KEY, NULL),
    KEY(SimCard, capability, COUNT_KEY, NULL),
    KEY(SimCard, multiprocessors, COUNT_KEY, NULL),
    KEY(SimCard, cores, COUNT_KEY, NULL),
    KEY(SimCard, clock, COUNT_KEY, NULL),
    KEY(SimCard, memory_clock, COUNT_KEY, NULL),
    KEY(SimCard, bus_width, COUNT_KEY, NULL),
    KEY(SimCard, l2_cache, SIZE_KEY, NULL),
    KEY(SimCard, mode, WORD_KEY, modes),
    KEY(SimCard, fault, WORD_KEY, faults),
    KEY(SimCard, display, WORD_KEY, no_yes),
    KEY(SimCard, persistence, WORD_KEY, no_yes),
    KEY(SimCard, lists_processes, WORD_KEY, no_yes),
    KEY(SimCard, reports_memory, WORD_KEY, no_yes),
    KEY(SimCard, numa_node, COUNT_KEY, NULL),
    KEY(SimCard, pcie_switch, COUNT_KEY, NULL),
    {0},
};

typedef struct {
    TextFile file;
    SimMachine *machine;
    Error *error;
    char what[512];
    bool failed;
} Reading;

static bool parse_word(const char *what, const char *value, const char *const *words, int *found,
                       Error *error)
{
    char buffer[128];
    Text choices = TEXT(buffer);
    for (int i = 0; words[i]; i++) {
        if (*value && same(words[i], value)) {
            *found = i;
            return true;
        }
        text_add(&choices, *words[i] ? " %s" : "%s", words[i]);
    }
    return fail(error, ERROR_USAGE, "%s: '%s' is not one of%s", what, value, buffer);
}

/* \xNN stands for any byte, since drivers give names that are not UTF-8. */
static void set_text(char *to, size_t size, const char *value)
{
    Text text = text_over(to, size);
    while (*value) {
        bool escaped = starts_with(value, "\\x") && strspn(value + 2, "0123456789abcdef") >= 2;
        int byte = escaped ? (int)strtol((char[]){value[2], value[3], 0}, NULL, 16) : *value;
        text_add(&text, "%c", byte);
        value += escaped ? 4 : 1;
    }
}

static bool set_key(const Reading *reading, const Key *key, void *owner, const char *name,
                    const char *value)
{
    while (key->name && !same(key->name, name))
        key++;
    if (!key->name)
        return fail(reading->error, ERROR_USAGE, "%s: unknown key; see gpuset-sim(1)",
                    reading->what);
    void *at = (char *)owner + key->offset;
    switch (key->type) {
    case COUNT_KEY:
        return parse_count(reading->what, value, 0, 1000000, at, reading->error);
    case SIZE_KEY:
        return parse_size(reading->what, value, at, reading->error);
    case TIME_KEY:
        return parse_time(reading->what, value, at, reading->error);
    case WORD_KEY:
        return parse_word(reading->what, value, key->words, at, reading->error);
    default:
        set_text(at, key->size, value);
        return true;
    }
}

static bool add_resident(const Reading *reading, SimCard *card, bool phantom, const char *value)
{
    char kind[16], size[16];
    Resident resident = {0};
    int kind_number = 0;
    if (card->resident_count == SIM_RESIDENTS ||
        sscanf(value, "%15s %31s %15s", kind, resident.name, size) != 3)
        return fail(reading->error, ERROR_USAGE, "%s: write KIND %s SIZE, at most %d times a card",
                    reading->what, phantom ? "PID" : "NAME", SIM_RESIDENTS);
    if (!parse_word(reading->what, kind, kinds, &kind_number, reading->error) ||
        !parse_size(reading->what, size, &resident.bytes, reading->error) ||
        (phantom &&
         !parse_count(reading->what, resident.name, 1, INT32_MAX, &resident.pid, reading->error)))
        return false;
    resident.kind = (ContextKind)kind_number;
    card->residents[card->resident_count++] = resident;
    return true;
}

/* "mig = 3 2 1" are instances' sizes; "nvlink = 1 1 2" names the peer of each link. */
static bool add_numbers(const Reading *reading, int index, bool instances, const char *value)
{
    SimCard *cards = reading->machine->cards, *card = &cards[index];
    char copy[256], *rest;
    COPY(copy, value);
    for (char *word = strtok_r(copy, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        int number;
        if (!parse_count(reading->what, word, instances, instances ? 7 : SIM_CARDS - 1, &number,
                         reading->error))
            return false;
        if (!instances) {
            card->nvlinks[number]++;
            cards[number].nvlinks[index]++;
        } else if (card->instance_count < SIM_INSTANCES) {
            card->slices[card->instance_count++] = number;
        } else {
            return fail(reading->error, ERROR_USAGE, "%s: a card has at most 7", reading->what);
        }
    }
    return true;
}

static bool set_card_key(const Reading *reading, int index, const char *name, const char *value)
{
    SimCard *card = &reading->machine->cards[index];
    if (same(name, "resident") || same(name, "phantom"))
        return add_resident(reading, card, same(name, "phantom"), value);
    if (same(name, "mig") || same(name, "nvlink"))
        return add_numbers(reading, index, same(name, "mig"), value);
    return set_key(reading, card_keys, card, name, value);
}

static bool set_in_section(Reading *reading, const char *section, const char *name,
                           const char *value)
{
    if (same(section, "machine"))
        return set_key(reading, machine_keys, reading->machine, name, value);
    char *end = NULL;
    long first = starts_with(section, "gpu ") ? strtol(section + 4, &end, 10) : -1;
    long last = end && *end == '-' ? strtol(end + 1, &end, 10) : first;
    if (!end || *end || first < 0 || last < first || last >= SIM_CARDS)
        return fail(reading->error, ERROR_USAGE,
                    "%s: it must stand under [machine], [gpu N] or [gpu N-M], with M below %d",
                    reading->what, SIM_CARDS);
    reading->machine->card_count = (int)larger(reading->machine->card_count, last + 1);
    for (long index = first; index <= last; index++)
        if (!set_card_key(reading, (int)index, name, value))
            return false;
    return true;
}

static int take_setting(void *context, const char *section, const char *name, const char *value)
{
    Reading *reading = context;
    snprintf(reading->what, sizeof reading->what, "%.400s:%ld: %.60s", reading->file.name,
             reading->file.number, name);
    reading->failed = !set_in_section(reading, section, name, value);
    return !reading->failed;
}

static char *next_line(char *line, int size, void *context)
{
    Reading *reading = context;
    LineStatus status = reading->failed
                            ? LINE_END
                            : text_file_next(&reading->file, line, (size_t)size, reading->error);
    reading->failed |= status == LINE_BAD;
    return status == LINE_READ ? line : NULL;
}

static void set_defaults(SimMachine *machine)
{
    *machine = (SimMachine){
        .driver = "580.178.04", .cuda = 13000, .timed = true, .linger = 120 * MILLISECOND};
    for (int index = 0; index < SIM_CARDS; index++) {
        SimCard *card = &machine->cards[index];
        *card = (SimCard){.name = "NVIDIA H100 80GB HBM3",
                          .bus = 0x04 + 3 * index,
                          .minor = index,
                          .memory = 81559 * MIB,
                          .reserved = 480 * MIB,
                          .capability = 90,
                          .multiprocessors = 132,
                          .cores = 16896,
                          .clock = 1980,
                          .memory_clock = 2619,
                          .bus_width = 5120,
                          .l2_cache = 50 * MIB,
                          .persistence = true,
                          .lists_processes = true,
                          .reports_memory = true,
                          .pcie_switch = 1000 + index};
        unsigned scrambled = (unsigned)(index + 1) * 2654435761U;
        snprintf(card->uuid, sizeof card->uuid, "GPU-%08x-51b0-4c1d-9e00-%012x", scrambled, index);
    }
}

bool sim_machine_read(const char *path, SimMachine *machine, Error *error)
{
    Reading reading = {
        .file = {.file = fopen(path, "re"), .name = path}, machine, error, "", false};
    if (!reading.file.file)
        return fail(error, ERROR_USAGE, "cannot read %s: %s", path, strerror(errno));
    set_defaults(machine);
    ini_allow_multiline = false;
    int bad_line = ini_parse_stream(next_line, &reading, take_setting, &reading);
    fclose(reading.file.file);
    if (bad_line && !reading.failed)
        return fail(error, ERROR_USAGE, "%s:%d: write 'key = value' or '[section]'", path,
                    bad_line);
    return !reading.failed;
}
