#include "model/health.h"

static const Health by_response[] = {
    [RESPONSE_LOST] = {HEALTH_FAILED, "lost: it has fallen off the bus or needs a reset", "reboot"},
    [RESPONSE_DENIED] = {HEALTH_UNKNOWN, NULL, NULL},
    [RESPONSE_FAULTY] = {HEALTH_FAILED, "faulty: the driver reports errors", "reset it, or reboot"},
    [RESPONSE_HUNG] = {HEALTH_FAILED, "hung: the driver does not answer for it", "reboot"},
};

static const Health by_ailment[] = {
    [AILMENT_UNREAD] = {HEALTH_UNKNOWN, NULL, NULL},
    [AILMENT_NONE] = {HEALTH_OK, NULL, NULL},
    [AILMENT_SLOWDOWN] = {HEALTH_DEGRADED, "slowed down by its hardware",
                          "check its cooling and power"},
    [AILMENT_TOO_HOT] = {HEALTH_DEGRADED, "slowed down by heat", "check its cooling"},
    [AILMENT_POWER_BRAKE] = {HEALTH_DEGRADED, "slowed down by a power brake",
                             "check the power supplies"},
    [AILMENT_MEMORY_ERRORS] = {HEALTH_DEGRADED, "showing uncorrected ECC errors",
                               "reset it, and replace it if they return"},
    [AILMENT_RETIREMENT_PENDING] = {HEALTH_FAILED, "waiting to retire bad memory pages",
                                    "reset it"},
    [AILMENT_REMAPPING_PENDING] = {HEALTH_FAILED, "waiting to remap bad memory rows", "reset it"},
    [AILMENT_NEEDS_RESET] = {HEALTH_FAILED, "in need of a reset", "reset it"},
    [AILMENT_NEEDS_REBOOT] = {HEALTH_FAILED, "in need of a reboot", "reboot"},
    [AILMENT_RETIREMENT_FAILED] = {HEALTH_FAILED, "unable to retire bad memory pages",
                                   "replace it"},
    [AILMENT_REMAPPING_FAILED] = {HEALTH_FAILED, "unable to remap bad memory rows", "replace it"},
};

Health gpu_health(const Gpu *gpu)
{
    return gpu->response != RESPONSE_OK ? by_response[gpu->response] : by_ailment[gpu->ailment];
}

const char *health_level_name(HealthLevel level)
{
    static const char *const names[] = {NULL, "ok", "degraded", "failed"};
    return names[level];
}

void text_add_ailment(Text *text, const Gpu *gpu)
{
    Health health = gpu_health(gpu);
    if (health.cause)
        text_add(text, "%s (%s)", health.cause, health.remedy);
}
