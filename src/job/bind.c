#include "job/bind.h"
#include "host/pci.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOST_CPUS = 8192, MOST_NODES = 1024, WORD_BITS = 8 * sizeof(unsigned long) };
enum { POLICY_DEFAULT = 0, POLICY_PREFERRED = 1, POLICY_PREFERRED_MANY = 5 };

typedef struct {
    cpu_set_t sets[MOST_CPUS / CPU_SETSIZE];
} Cpus;

static Cpus own_cpus(void)
{
    Cpus cpus = {0};
    sched_getaffinity(0, sizeof cpus, cpus.sets);
    return cpus;
}

static bool cpus_have(const Cpus *cpus, long cpu)
{
    return CPU_ISSET_S((size_t)cpu, sizeof *cpus, cpus->sets);
}

/* Adds those of `allowed` that are beside the card, and counts them; UNKNOWN if sysfs is silent. */
static int add_near_cpus(const Gpu *gpu, const Cpus *allowed, Cpus *near)
{
    char list[4096];
    if (!pci_read(gpu, "local_cpulist", list, sizeof list) || !list[0])
        return UNKNOWN;
    int count = 0;
    for (char *at = list;; at++) {
        long first = strtol(at, &at, 10), last = *at == '-' ? strtol(at + 1, &at, 10) : first;
        for (long cpu = larger(first, 0); cpu <= last && cpu < MOST_CPUS; cpu++)
            if (cpus_have(allowed, cpu)) {
                CPU_SET_S((size_t)cpu, sizeof *near, near->sets);
                count++;
            }
        if (*at != ',')
            return count;
    }
}

/* A preference and not a binding, so that a full node spills over and does not kill the job.
 * Where the kernel refuses, memory still comes from the node of the CPU that first touches it. */
static void prefer_nodes(const Snapshot *snapshot, GpuSet gpus)
{
    int policy = POLICY_DEFAULT, count = 0;
    if (syscall(SYS_get_mempolicy, &policy, NULL, 0UL, NULL, 0UL) < 0 || policy != POLICY_DEFAULT)
        return; /* the caller's own choice stands */
    unsigned long nodes[MOST_NODES / WORD_BITS] = {0};
    FOR_EACH_GPU (gpu, gpus) {
        int node = pci_numa_node(&snapshot->gpus[gpu]);
        if (node == UNKNOWN)
            return;
        unsigned long bit = 1UL << node % WORD_BITS;
        count += !(nodes[node / WORD_BITS] & bit);
        nodes[node / WORD_BITS] |= bit;
    }
    syscall(SYS_set_mempolicy, count > 1 ? POLICY_PREFERRED_MANY : POLICY_PREFERRED, nodes,
            MOST_NODES + 1UL);
}

bool bind_near(const Snapshot *snapshot, const GpuList *gpus, Error *error)
{
    Cpus allowed = own_cpus(), near = {0};
    GpuSet reached = 0;
    FOR_EACH_GPU (gpu, list_to_set(gpus)) {
        int count = add_near_cpus(&snapshot->gpus[gpu], &allowed, &near);
        if (count == UNKNOWN)
            return fail(error, ERROR_SYSTEM, "the system does not tell which CPUs are near GPU %s",
                        snapshot->gpus[gpu].label);
        reached |= count ? gpu_bit(gpu) : 0;
    }
    if (!reached)
        return fail(error, ERROR_IMPOSSIBLE,
                    "none of the CPUs that this job was given is near GPU %s; let it have more, as "
                    "with 'mpirun --bind-to none'",
                    snapshot->gpus[gpus->at[0]].label);
    if (sched_setaffinity(0, sizeof near, near.sets) < 0)
        return fail(error, ERROR_SYSTEM, "the kernel refuses: %s", strerror(errno));
    prefer_nodes(snapshot, reached);
    return true;
}

GpuSet gpus_near_caller(const Snapshot *snapshot, const GpuList *gpus)
{
    Cpus allowed = own_cpus(), near = {0};
    GpuSet positions = 0;
    for (int i = 0; i < gpus->count; i++)
        if (add_near_cpus(&snapshot->gpus[gpus->at[i]], &allowed, &near) > 0)
            positions |= gpu_bit(i);
    return positions;
}

void text_add_own_cpus(Text *text)
{
    Cpus cpus = own_cpus();
    const char *separator = "";
    for (int cpu = 0; cpu < MOST_CPUS; cpu++) {
        if (!cpus_have(&cpus, cpu))
            continue;
        if (cpu == 0 || !cpus_have(&cpus, cpu - 1))
            text_add(text, "%s%d", separator, cpu);
        else if (!cpus_have(&cpus, cpu + 1))
            text_add(text, "-%d", cpu);
        separator = ",";
    }
}
