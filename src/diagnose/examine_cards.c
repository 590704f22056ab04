/* The cards: their health, modes and numbers, and orphans on them. */
#include "base/units.h"
#include "diagnose/findings.h"
#include "observe/named_processes.h"

#include <stdlib.h>

typedef struct {
    char text[MAX_GPUS * 8];
} Named;

static Named named(const Snapshot *snapshot, GpuSet gpus)
{
    Named name;
    Text text = TEXT(name.text);
    text_add_gpus(&text, snapshot, gpus);
    return name;
}

static void examine_health(Findings *findings, const Session *session)
{
    const Snapshot *snapshot = session->snapshot;
    GpuSet by_health[HEALTH_FAULTY + 1] = {0};
    FOR_EACH_GPU (gpu, snapshot_all(snapshot))
        by_health[snapshot->gpus[gpu].health] |= gpu_bit(gpu);
    if (by_health[HEALTH_LOST]) {
        Text *fix = finding_add(findings, PROBLEM, "lost_gpu",
                                "%s: fallen off the bus, or in need of a reset; jobs there fail, "
                                "and CUDA's numbers for the others may shift",
                                named(snapshot, by_health[HEALTH_LOST]).text);
        text_add(fix, "sudo reboot  # 'sudo dmesg | grep -i xid' tells why");
    }
    if (by_health[HEALTH_FAULTY]) {
        Text *fix = finding_add(findings, PROBLEM, "faulty_gpu", "%s: the driver reports errors",
                                named(snapshot, by_health[HEALTH_FAULTY]).text);
        text_add(fix, "sudo dmesg | grep -iE 'nvrm|xid'");
    }
    if (by_health[HEALTH_DENIED] && !session->environment.scheduler) {
        Text *fix = finding_add(findings, by_health[HEALTH_OK] ? ADVICE : PROBLEM, "denied_gpu",
                                "%s: denied to this user or job",
                                named(snapshot, by_health[HEALTH_DENIED]).text);
        text_add(fix, "ls -l /dev/nvidia*");
    }
}

static void examine_modes(Findings *findings, const Snapshot *snapshot, const GpuList *visible)
{
    GpuSet prohibited = 0, exclusive = 0, cold = 0;
    FOR_EACH_GPU (at, snapshot_all(snapshot) & ~snapshot_instances(snapshot)) {
        const Gpu *gpu = &snapshot->gpus[at];
        prohibited |= gpu->mode == MODE_PROHIBITED ? gpu_bit(at) : 0;
        exclusive |= gpu->mode == MODE_EXCLUSIVE_PROCESS ? gpu_bit(at) : 0;
        cold |= gpu->persistent == 0 && !gpu->drives_display ? gpu_bit(at) : 0;
    }
    if (prohibited) {
        bool is_default = visible->count && gpus_have(prohibited, visible->at[0]);
        Text *fix = finding_add(findings, is_default ? PROBLEM : ADVICE, "prohibited_mode",
                                "%s: in prohibited compute mode, so no job can run there%s",
                                named(snapshot, prohibited).text,
                                is_default ? ", and that is CUDA's device 0 here" : "");
        GpuList list = list_from_set(prohibited);
        text_add(fix, "sudo nvidia-smi -c DEFAULT -i ");
        text_add_labels(fix, snapshot, &list);
    }
    if (exclusive) {
        Text *fix = finding_add(findings, ADVICE, "exclusive_mode",
                                "%s: in exclusive-process mode, so a second process there fails "
                                "with 'all CUDA-capable devices are busy or unavailable'",
                                named(snapshot, exclusive).text);
        text_add(fix, "gpuset run -- COMMAND  # add --mps for several processes on a GPU");
    }
    if (cold) {
        Text *fix = finding_add(findings, ADVICE, "persistence_off",
                                "%s: persistence mode is off, so each start on an idle card takes "
                                "seconds",
                                named(snapshot, cold).text);
        text_add(fix, "sudo nvidia-smi -pm 1");
    }
}

static void examine_numbers(Findings *findings, const Session *session, const MaskReading *view)
{
    const Snapshot *snapshot = session->snapshot;
    const GpuList *order = &session->cuda_order;
    if (!session->numbered || snapshot_instances(snapshot) || view->by_uuid)
        return;
    char buffer[512];
    Text pairs = TEXT(buffer);
    bool misplaces = false;
    for (int number = 0; number < order->count; number++) {
        int gpu = order->at[number];
        if (snapshot->gpus[gpu].index == number)
            continue;
        text_separate(&pairs, ", ");
        text_add(&pairs, "CUDA's %d is GPU %s", number, snapshot->gpus[gpu].label);
        misplaces |= session->environment.mask && list_find(&view->gpus, gpu) != UNKNOWN;
    }
    if (!pairs.length)
        return;
    Text *fix = finding_add(findings, misplaces ? PROBLEM : ADVICE, "numbering",
                            "CUDA and nvidia-smi number the cards differently (%s)%s", buffer,
                            misplaces ? ", so your mask picks other cards than it seems to" : "");
    text_add(fix, snapshot_is_plain(snapshot) ? "export CUDA_DEVICE_ORDER=PCI_BUS_ID"
                                              : "gpuset run -g GPU -- COMMAND");
}

static void examine_orphans(Findings *findings, Session *session)
{
    Error ignored; /* the state folder has an examination of its own */
    session_read_leases(session, SCAN_ALL, &ignored);
    NamedProcesses processes;
    named_processes_read(session, &processes, &ignored);
    GpuSet gpus = 0;
    size_t count = 0;
    bool others = false;
    for (size_t i = 0; i < processes.count; i++) {
        if (!processes.at[i].orphan)
            continue;
        gpus |= gpu_bit(processes.at[i].listed->gpu);
        others |= processes.at[i].process.uid != session->identity.uid;
        count++;
    }
    free(processes.at);
    if (!count)
        return;
    Text *fix =
        finding_add(findings, ADVICE, "orphans",
                    "%s: memory is held by %zu orphan%s of a dead process, which nvidia-smi "
                    "does not show; 'gpuset ps' does",
                    named(session->snapshot, gpus).text, count, plural((int64_t)count));
    text_add(fix, others ? "sudo gpuset kill --orphans --all-users" : "gpuset kill --orphans");
}

void examine_cards(Findings *findings, Session *session, bool cuda_starts)
{
    MaskReading view = {0};
    Error ignored;
    if (cuda_starts)
        session_read_mask(session, true, &view, &ignored);
    examine_health(findings, session);
    examine_numbers(findings, session, &view);
    examine_modes(findings, session->snapshot, &view.gpus);
    examine_orphans(findings, session);
}
