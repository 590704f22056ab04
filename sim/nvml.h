/* What the files of the simulated libnvidia-ml share. Its functions are declared by NVIDIA's
 * header, which callers have and we do not. */
#pragma once

#include "machine.h"
#include "vendor/nvidia/nvml_abi.h"

enum { NV_ERROR_UNINITIALIZED = 1, NV_ERROR_UNKNOWN = 999 };

struct NvmlDeviceOpaque {
    Unit unit;
};

/* The machine and the card of a call, or why it fails. */
typedef struct {
    int status;
    const SimMachine *machine;
    const SimCard *card;
} Call;

Call nvml_enter(NvmlDevice device, int microseconds);

/* Opens each call on a device, with the time that the real one takes. */
#define ENTER(device, microseconds)                                                                \
    Call call = nvml_enter(device, microseconds);                                                  \
    if (call.status != NV_SUCCESS)                                                                 \
    return call.status

/* The same for a call that goes to the card's firmware, and so fails once that has crashed. */
#define ENTER_FIRMWARE(device, microseconds)                                                       \
    ENTER(device, microseconds);                                                                   \
    if (call.card->fault == CARD_CRASHED)                                                          \
    return call.card->crash_error

void nvml_describe_pci(PciAddress address, int cores, NvmlPci *pci);
