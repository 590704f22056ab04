/* Simulated NVML: start-up, handles, and what does not change. */
#include "base/files.h"
#include "nvml.h"

#include <fcntl.h>
#include <stdio.h>

enum { QUICK = 10 };

static int users;
static int visible[SIM_CARDS], visible_count;
static int nodes[SIM_CARDS];
static bool attached[SIM_CARDS];
static struct NvmlDeviceOpaque handles[SIM_CARDS][SIM_INSTANCES + 1];

Call nvml_enter(NvmlDevice device, int microseconds)
{
    const SimMachine *machine = sim_machine();
    if (!users || !machine)
        return (Call){.status = NV_ERROR_UNINITIALIZED};
    if (!device)
        return (Call){.status = NV_ERROR_INVALID_ARGUMENT};
    static const int statuses[] = {[CARD_LOST] = NV_ERROR_GPU_IS_LOST,
                                   [CARD_DENIED] = NV_ERROR_NO_PERMISSION,
                                   [CARD_FAULTY] = NV_ERROR_UNKNOWN,
                                   [CARD_CRASHED] = NV_SUCCESS};
    const SimCard *card = &machine->cards[device->unit.card];
    if (card->fault == CARD_HUNG)
        sim_hang();
    sim_spend(machine, microseconds);
    return (Call){statuses[card->fault], machine, card};
}

int nvmlInit_v2(void)
{
    const SimMachine *machine = sim_machine();
    if (!machine)
        return NV_ERROR_DRIVER_NOT_LOADED;
    sim_start_up(machine);
    if (machine->nvml_error)
        return machine->nvml_error;
    if (machine->module[0] && !same(machine->module, machine->driver))
        return NV_ERROR_LIB_RM_VERSION_MISMATCH;
    if (users && visible_count && fcntl(nodes[0], F_GETFD) < 0) /* closed in a forked child */
        return NV_ERROR_OPERATING_SYSTEM;
    if (users++)
        return NV_SUCCESS;
    sim_spend(machine, 11400);
    /* Like a device cgroup, a node that cannot be opened renumbers the rest. */
    visible_count = 0;
    for (int card = 0; card < machine->card_count; card++)
        if ((nodes[visible_count] = sim_open_node(machine, card)) >= 0)
            visible[visible_count++] = card;
    return NV_SUCCESS;
}

int nvmlInitWithFlags(unsigned flags)
{
    (void)flags;
    return nvmlInit_v2();
}

int nvmlShutdown(void)
{
    if (!users)
        return NV_ERROR_UNINITIALIZED;
    if (--users)
        return NV_SUCCESS;
    sim_spend(sim_machine(), 3900);
    for (int i = 0; i < visible_count; i++)
        close_fd(&nodes[i]);
    memset(attached, 0, sizeof attached);
    return NV_SUCCESS;
}

const char *nvmlErrorString(int status)
{
    return status == NV_SUCCESS ? "Success" : "Simulated error";
}

static int give_text(const char *text, char *buffer, unsigned size)
{
    if (strlen(text) >= size)
        return NV_ERROR_INSUFFICIENT_SIZE;
    text_copy(buffer, size, text);
    return NV_SUCCESS;
}

int nvmlSystemGetDriverVersion(char *version, unsigned size)
{
    return users ? give_text(sim_machine()->driver, version, size) : NV_ERROR_UNINITIALIZED;
}

int nvmlSystemGetNVMLVersion(char *version, unsigned size)
{
    const SimMachine *machine = sim_machine();
    char text[64];
    if (!machine)
        return NV_ERROR_UNKNOWN;
    snprintf(text, sizeof text, "%d.%s", machine->cuda / 1000, machine->driver);
    return give_text(text, version, size);
}

int nvmlSystemGetCudaDriverVersion(int *version)
{
    if (!users)
        return NV_ERROR_UNINITIALIZED;
    *version = sim_machine()->cuda;
    return NV_SUCCESS;
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    *count = (unsigned)visible_count;
    return users ? NV_SUCCESS : NV_ERROR_UNINITIALIZED;
}

static NvmlDevice handle_of(int card, int instance)
{
    handles[card][instance + 1].unit = (Unit){card, instance};
    return &handles[card][instance + 1];
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, NvmlDevice *device)
{
    if (index >= (unsigned)visible_count)
        return users ? NV_ERROR_INVALID_ARGUMENT : NV_ERROR_UNINITIALIZED;
    int card = visible[index];
    ENTER(handle_of(card, WHOLE_CARD), attached[card] ? QUICK : 6000);
    attached[card] = true;
    *device = handle_of(card, WHOLE_CARD);
    return NV_SUCCESS;
}

int nvmlDeviceGetIndex(NvmlDevice device, unsigned *index)
{
    ENTER(device, QUICK);
    for (*index = 0; visible[*index] != device->unit.card;)
        ++*index;
    return NV_SUCCESS;
}

int nvmlDeviceGetUUID(NvmlDevice device, char *uuid, unsigned size)
{
    ENTER(device, QUICK);
    char text[96];
    sim_uuid(call.machine, device->unit, text, sizeof text);
    return give_text(text, uuid, size);
}

int nvmlDeviceGetName(NvmlDevice device, char *name, unsigned size)
{
    ENTER(device, QUICK);
    char text[96];
    sim_name(call.machine, device->unit, text, sizeof text);
    return give_text(text, name, size);
}

void nvml_describe_pci(PciAddress address, int cores, NvmlPci *pci)
{
    *pci = (NvmlPci){.domain = address.domain,
                     .bus = address.bus,
                     .device = address.device,
                     .pciDeviceId = (unsigned)cores << 16 | 0x10de,
                     .pciSubSystemId = 0x10de};
    snprintf(pci->busIdLegacy, sizeof pci->busIdLegacy, "%04X:%02X:%02X.0", pci->domain & 0xffff,
             pci->bus & 0xff, pci->device & 0xff);
    snprintf(pci->busId, sizeof pci->busId, "%08X:%02X:%02X.0", pci->domain, pci->bus, pci->device);
}

int nvmlDeviceGetPciInfo_v3(NvmlDevice device, NvmlPci *pci)
{
    ENTER(device, QUICK);
    nvml_describe_pci(call.card->pci, call.card->cores, pci);
    return NV_SUCCESS;
}

int nvmlDeviceGetMinorNumber(NvmlDevice device, unsigned *minor)
{
    ENTER(device, QUICK);
    *minor = (unsigned)call.card->minor;
    return call.machine->wsl ? NV_ERROR_NOT_SUPPORTED : NV_SUCCESS;
}

int nvmlDeviceGetCudaComputeCapability(NvmlDevice device, int *major, int *minor)
{
    ENTER(device, QUICK);
    *major = call.card->capability / 10;
    *minor = call.card->capability % 10;
    return NV_SUCCESS;
}

int nvmlDeviceGetNumGpuCores(NvmlDevice device, unsigned *cores)
{
    ENTER(device, 170);
    *cores = (unsigned)call.card->cores;
    return NV_SUCCESS;
}

int nvmlDeviceGetMaxClockInfo(NvmlDevice device, unsigned type, unsigned *megahertz)
{
    ENTER(device, 1500);
    *megahertz = (unsigned)(type <= NV_CLOCK_SM ? call.card->clock : call.card->memory_clock);
    return NV_SUCCESS;
}

int nvmlDeviceGetMigMode(NvmlDevice device, unsigned *current, unsigned *pending)
{
    ENTER_FIRMWARE(device, 300);
    if (call.card->mig_error)
        return call.card->mig_error;
    *current = *pending = sim_is_split(call.card);
    bool capable = call.card->capability == 80 || call.card->capability == 90 || *current;
    return capable ? NV_SUCCESS : NV_ERROR_NOT_SUPPORTED;
}

int nvmlDeviceGetMaxMigDeviceCount(NvmlDevice device, unsigned *count)
{
    ENTER(device, QUICK);
    *count = SIM_INSTANCES;
    return NV_SUCCESS;
}

int nvmlDeviceGetMigDeviceHandleByIndex(NvmlDevice device, unsigned slot, NvmlDevice *instance)
{
    ENTER(device, QUICK);
    if (slot >= (unsigned)call.card->instance_count)
        return NV_ERROR_NOT_FOUND;
    *instance = handle_of(device->unit.card, (int)slot);
    return NV_SUCCESS;
}

int nvmlDeviceGetGpuInstanceId(NvmlDevice device, unsigned *id)
{
    ENTER(device, QUICK);
    if (device->unit.instance == WHOLE_CARD)
        return NV_ERROR_NOT_SUPPORTED;
    *id = (unsigned)call.card->instances[device->unit.instance].slice;
    return NV_SUCCESS;
}

int nvmlDeviceGetNumaNodeId(NvmlDevice device, unsigned *node)
{
    ENTER(device, QUICK);
    *node = (unsigned)device->unit.card + 1;
    return call.card->is_numa_node ? NV_SUCCESS : NV_ERROR_NOT_SUPPORTED;
}
