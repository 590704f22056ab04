/* Simulated NVML: NVLink and NVSwitch. */
#include "nvml.h"

enum { LINK_CALL = 10, MOST_LINKS = 18, TO_SWITCH = -2, TO_CPU = -3 };

/* The card at the far end of a link, TO_SWITCH, TO_CPU, or UNKNOWN if there is no such link. */
static int far_end(const Call *call, unsigned link)
{
    if (call->machine->nvswitch)
        return link < (unsigned)call->machine->nvswitch ? TO_SWITCH : UNKNOWN;
    for (int peer = 0; peer < call->machine->card_count; peer++) {
        if (link < (unsigned)call->card->nvlinks[peer])
            return peer;
        link -= (unsigned)call->card->nvlinks[peer];
    }
    return link < (unsigned)call->card->cpu_links ? TO_CPU : UNKNOWN;
}

int nvmlDeviceGetNvLinkState(NvmlDevice device, unsigned link, unsigned *active)
{
    ENTER(device, LINK_CALL);
    *active = far_end(&call, link) != UNKNOWN;
    if ((int)link == call.card->failing_link)
        return NV_ERROR_UNKNOWN;
    return *active             ? NV_SUCCESS
           : link < MOST_LINKS ? NV_ERROR_NOT_SUPPORTED
                               : NV_ERROR_INVALID_ARGUMENT;
}

int nvmlDeviceGetNvLinkRemoteDeviceType(NvmlDevice device, unsigned link, unsigned *type)
{
    ENTER(device, LINK_CALL);
    *type = far_end(&call, link) == TO_SWITCH ? NV_NVLINK_DEVICE_TYPE_SWITCH : 0;
    return far_end(&call, link) == UNKNOWN ? NV_ERROR_NOT_SUPPORTED : NV_SUCCESS;
}

int nvmlDeviceGetNvLinkRemotePciInfo_v2(NvmlDevice device, unsigned link, NvmlPci *pci)
{
    ENTER(device, LINK_CALL);
    int peer = far_end(&call, link);
    if (peer == UNKNOWN)
        return NV_ERROR_NOT_SUPPORTED;
    if (peer >= 0)
        nvml_describe_pci(call.machine->cards[peer].pci, call.machine->cards[peer].cores, pci);
    else
        nvml_describe_pci(peer == TO_SWITCH ? SIM_SWITCH_ADDRESS : (PciAddress){.domain = 0xfffe},
                          0, pci);
    return NV_SUCCESS;
}
