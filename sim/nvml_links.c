/* Simulated NVML: NVLink and NVSwitch. */
#include "nvml.h"

enum { LINK_CALL = 10, TO_SWITCH = -2 };

/* The card at the far end of a link, TO_SWITCH, or UNKNOWN if there is no such link. */
static int far_end(const Call *call, unsigned link)
{
    if (call->machine->nvswitch)
        return link < (unsigned)call->machine->nvswitch ? TO_SWITCH : UNKNOWN;
    for (int peer = 0; peer < call->machine->card_count; peer++) {
        if (link < (unsigned)call->card->nvlinks[peer])
            return peer;
        link -= (unsigned)call->card->nvlinks[peer];
    }
    return UNKNOWN;
}

int nvmlDeviceGetNvLinkState(NvmlDevice device, unsigned link, unsigned *active)
{
    ENTER(device, LINK_CALL);
    *active = far_end(&call, link) != UNKNOWN;
    return *active ? NV_SUCCESS : NV_ERROR_NOT_SUPPORTED;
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
    if (peer < 0)
        return NV_ERROR_NOT_SUPPORTED;
    nvml_describe_pci(&call.machine->cards[peer], pci);
    return NV_SUCCESS;
}
