/* Simulated CUDA: which devices a process sees, and in what order. */
#include "base/files.h"
#include "cuda.h"

#include <ctype.h>
#include <stdlib.h>

static bool is_reachable(const SimMachine *machine, int card)
{
    int node = sim_open_node(machine, card);
    bool opened = node >= 0;
    close_fd(&node);
    const SimCard *its = &machine->cards[card];
    return opened && its->fault != CARD_LOST && its->fault != CARD_DENIED &&
           its->fault != CARD_CRASHED && !(its->mig_mode && !its->instance_count);
}

static int64_t speed_of(const SimMachine *machine, int card)
{
    for (int i = 0; i < machine->cuda_order_count; i++)
        if (machine->cuda_order[i] == card)
            return INT64_MAX - i;
    return (int64_t)machine->cards[card].cores * machine->cards[card].clock;
}

static bool comes_before(const SimMachine *machine, int a, int b, bool fastest_first)
{
    if (fastest_first && speed_of(machine, a) != speed_of(machine, b))
        return speed_of(machine, a) > speed_of(machine, b);
    return pci_compare(machine->cards[a].pci, machine->cards[b].pci) < 0;
}

static Devices list_cards(const SimMachine *machine, bool fastest_first)
{
    Devices cards = {0};
    for (int card = 0; card < machine->card_count; card++) {
        if (!is_reachable(machine, card))
            continue;
        Unit unit = {card, machine->cards[card].instance_count ? 0 : WHOLE_CARD};
        int at = cards.count++;
        for (; at > 0 && comes_before(machine, card, cards.at[at - 1].card, fastest_first); at--)
            cards.at[at] = cards.at[at - 1];
        cards.at[at] = unit;
    }
    return cards;
}

/* The hex digits of a UUID, in lower case. False if anything else comes before the 32nd. */
static bool take_digits(const char *text, char digits[33])
{
    size_t count = 0;
    for (text += 4; *text && count < 32; text++)
        if (isxdigit((unsigned char)*text))
            digits[count++] = (char)tolower((unsigned char)*text);
        else if (*text != '-')
            return false;
    digits[count] = '\0';
    return count > 0;
}

static bool find_by_uuid(const SimMachine *machine, const Devices *cards, const char *entry,
                         Unit *found)
{
    char wanted[33], digits[33], uuid[96];
    int matches = 0;
    for (int i = 0; take_digits(entry, wanted) && i < cards->count; i++) {
        int card = cards->at[i].card;
        for (int instance = WHOLE_CARD; instance < machine->cards[card].instance_count;
             instance++) {
            sim_uuid(machine, (Unit){card, instance}, uuid, sizeof uuid);
            if (take_digits(uuid, digits) && starts_with(digits, wanted)) {
                *found = instance == WHOLE_CARD ? cards->at[i] : (Unit){card, instance};
                matches++;
            }
        }
    }
    return matches == 1;
}

static bool find_by_number(const Devices *cards, const char *entry, Unit *found)
{
    char *end;
    unsigned number = (unsigned)strtoul(entry, &end, 10);
    if (end == entry || number >= (unsigned)cards->count)
        return false;
    *found = cards->at[number];
    return true;
}

static int apply_mask(const SimMachine *machine, const Devices *cards, char *mask, Devices *devices)
{
    bool by_uuid = starts_with(mask, "GPU-") || starts_with(mask, "MIG-");
    for (char *entry; (entry = strsep(&mask, ",")) && devices->count < SIM_CARDS;) {
        Unit unit;
        bool is_uuid = starts_with(entry, "GPU-") || starts_with(entry, "MIG-");
        if (is_uuid != by_uuid || !(by_uuid ? find_by_uuid(machine, cards, entry, &unit)
                                            : find_by_number(cards, entry, &unit)))
            break;
        for (int i = 0; i < devices->count; i++)
            if (devices->at[i].card == unit.card && devices->at[i].instance == unit.instance)
                return CU_ERROR_INVALID_DEVICE;
        devices->at[devices->count++] = unit;
    }
    return CU_SUCCESS;
}

int cuda_enumerate(const SimMachine *machine, Devices *devices)
{
    const char *order = getenv("CUDA_DEVICE_ORDER"), *mask = getenv("CUDA_VISIBLE_DEVICES");
    if (order && !same(order, "PCI_BUS_ID") && !same(order, "FASTEST_FIRST"))
        return CU_ERROR_INVALID_DEVICE;
    Devices cards = list_cards(machine, !order || same(order, "FASTEST_FIRST"));
    char copy[8192];
    COPY(copy, mask ? mask : "");
    *devices = mask ? (Devices){0} : cards;
    int status = mask ? apply_mask(machine, &cards, copy, devices) : CU_SUCCESS;
    /* Before driver 570, a process that sees a MIG instance sees nothing else. */
    for (int i = 0; i < devices->count && !sim_driver_at_least(machine, 570, 0); i++)
        if (devices->at[i].instance != WHOLE_CARD)
            *devices = (Devices){1, {devices->at[i]}};
    return status || devices->count ? status : CU_ERROR_NO_DEVICE;
}
