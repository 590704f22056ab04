#include "machine_values.h"

#include "model/gpu_name.h"
#include "vendor/nvidia/cuda_abi.h"

#include <stdio.h>

bool parse_word(const char *what, const char *value, const char *const *words, int *found,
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

static SimCard *card_of(const Setting *setting)
{
    return &setting->machine->cards[setting->card];
}

/* A list with spaces, of at most `room` numbers. Returns how many, or UNKNOWN. */
static int read_numbers(const Setting *setting, int least, int most, int *numbers, int room)
{
    char copy[256], *rest;
    int count = 0;
    COPY(copy, setting->value);
    for (char *word = strtok_r(copy, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        if (count == room)
            error_set(setting->error, ERROR_USAGE, "%s: a card has at most %d", setting->what,
                      room);
        if (count == room ||
            !parse_count(setting->what, word, least, most, &numbers[count++], setting->error))
            return UNKNOWN;
    }
    return count;
}

bool read_cuda_order(const Setting *setting)
{
    SimMachine *machine = setting->machine;
    machine->cuda_order_count =
        read_numbers(setting, 0, SIM_CARDS - 1, machine->cuda_order, SIM_CARDS);
    return machine->cuda_order_count != UNKNOWN;
}

static bool read_nvlinks(const Setting *setting)
{
    int peers[SIM_CARDS], count = read_numbers(setting, 0, SIM_CARDS - 1, peers, SIM_CARDS);
    for (int i = 0; i < count; i++) {
        card_of(setting)->nvlinks[peers[i]]++;
        setting->machine->cards[peers[i]].nvlinks[setting->card]++;
    }
    return count != UNKNOWN;
}

static bool read_peers(const Setting *setting)
{
    int peers[SIM_CARDS], count = read_numbers(setting, 0, SIM_CARDS - 1, peers, SIM_CARDS);
    card_of(setting)->has_peers = true;
    for (int i = 0; i < count; i++)
        card_of(setting)->peers |= gpu_bit(peers[i]);
    return count != UNKNOWN;
}

static bool read_mig(const Setting *setting)
{
    SimCard *card = card_of(setting);
    int sizes[SIM_INSTANCES],
        count = read_numbers(setting, 1, 7, sizes, SIM_INSTANCES - card->instance_count);
    for (int i = 0; i < count; i++, card->instance_count++)
        card->instances[card->instance_count] =
            (SimInstance){.sevenths = sizes[i], .slice = card->instance_count + 1};
    return count != UNKNOWN;
}

static bool read_instance(const Setting *setting)
{
    SimCard *card = card_of(setting);
    SimInstance instance = {0};
    char slice[16], units[16], memory[24], used[24] = "0B";
    if (card->instance_count == SIM_INSTANCES ||
        sscanf(setting->value, "%31s %15s %15s %23s %23s %47s", instance.profile, slice, units,
               memory, used, instance.uuid) < 4)
        return fail(setting->error, ERROR_USAGE,
                    "%s: write PROFILE GPU_INSTANCE MULTIPROCESSORS MEMORY [USED [UUID]], at most "
                    "%d times a card",
                    setting->what, SIM_INSTANCES);
    bool read =
        parse_count(setting->what, slice, 0, 1000, &instance.slice, setting->error) &&
        parse_count(setting->what, units, 0, 1000, &instance.multiprocessors, setting->error) &&
        parse_size(setting->what, memory, &instance.memory, setting->error) &&
        parse_size(setting->what, used, &instance.used, setting->error);
    card->instances[card->instance_count++] = instance;
    return read;
}

static bool read_resident_option(const Setting *setting, const char *option, Resident *resident)
{
    if (starts_with(option, "use="))
        return parse_count(setting->what, option + strlen("use="), 0, 100, &resident->use,
                           setting->error);
    if (starts_with(option, "instance="))
        return parse_count(setting->what, option + strlen("instance="), 0,
                           card_of(setting)->instance_count - 1, &resident->instance,
                           setting->error);
    return !*option ||
           fail(setting->error, ERROR_USAGE, "%s: '%s' is neither use=PERCENT nor instance=N",
                setting->what, option);
}

static bool add_resident(const Setting *setting, bool phantom)
{
    static const char *const kinds[] = {"compute", "graphics", "mps", "both", NULL};
    SimCard *card = card_of(setting);
    char kind[16], size[24], options[2][24] = {"", ""};
    Resident resident = {.use = UNKNOWN, .instance = WHOLE_CARD};
    int kind_number = 0;
    if (card->resident_count == SIM_RESIDENTS ||
        sscanf(setting->value, "%15s %31s %23s %23s %23s", kind, resident.name, size, options[0],
               options[1]) < 3)
        return fail(setting->error, ERROR_USAGE, "%s: write KIND %s SIZE, at most %d times a card",
                    setting->what, phantom ? "PID" : "NAME", SIM_RESIDENTS);
    if (!parse_word(setting->what, kind, kinds, &kind_number, setting->error) ||
        !parse_size(setting->what, size, &resident.bytes, setting->error) ||
        !read_resident_option(setting, options[0], &resident) ||
        !read_resident_option(setting, options[1], &resident) ||
        (phantom &&
         !parse_count(setting->what, resident.name, 1, INT32_MAX, &resident.pid, setting->error)))
        return false;
    resident.kind = (ContextKind)kind_number;
    card->residents[card->resident_count++] = resident;
    return true;
}

static bool read_resident(const Setting *setting)
{
    return add_resident(setting, false);
}

static bool read_phantom(const Setting *setting)
{
    return add_resident(setting, true);
}

static bool read_pci(const Setting *setting)
{
    const char *list = setting->value;
    GpuName name;
    if (!gpu_name_next(setting->what, &list, &name, setting->error) || name.kind != NAME_PCI ||
        list)
        return fail(setting->error, ERROR_USAGE, "%s: write an address like 0000:3b:00.0",
                    setting->what);
    card_of(setting)->pci = name.pci;
    return true;
}

static bool read_numa_node(const Setting *setting)
{
    card_of(setting)->numa_node = UNKNOWN;
    return same(setting->value, "none") ||
           parse_count(setting->what, setting->value, 0, 1023, &card_of(setting)->numa_node,
                       setting->error);
}

#define ATTRIBUTE_NAME(property, name, number) [PROPERTY_##property] = #name,

static bool read_attribute(const Setting *setting)
{
    static const char *const names[PROPERTY_COUNT] = {CUDA_ATTRIBUTES(ATTRIBUTE_NAME)};
    char name[80], value[16];
    bool has_both = sscanf(setting->value, "%79s %15s", name, value) == 2;
    for (size_t i = 0; has_both && i < PROPERTY_COUNT; i++)
        if (same(names[i], name))
            return parse_count(setting->what, value, 0, INT32_MAX, &card_of(setting)->attributes[i],
                               setting->error);
    return fail(setting->error, ERROR_USAGE,
                "%s: write a device attribute's name and value, like WARP_SIZE 32", setting->what);
}

SettingReader compound_reader(const char *key)
{
    static const struct {
        const char *key;
        SettingReader read;
    } readers[] = {
        {"nvlink", read_nvlinks},    {"peers", read_peers},         {"mig", read_mig},
        {"instance", read_instance}, {"resident", read_resident},   {"phantom", read_phantom},
        {"pci", read_pci},           {"numa_node", read_numa_node}, {"attribute", read_attribute}};
    for (size_t i = 0; i < LENGTH(readers); i++)
        if (same(readers[i].key, key))
            return readers[i].read;
    return NULL;
}
