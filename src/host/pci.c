#include "host/pci.h"
#include "base/files.h"
#include "base/units.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

typedef struct {
    char route[256];
    int numa_node;
} PciPlace;

static void card_path(const Gpu *gpu, const char *rest, char *path, size_t size)
{
    char name[128];
    snprintf(name, sizeof name, "/sys/bus/pci/devices/%04x:%02x:%02x.0%s%s", gpu->pci.domain,
             gpu->pci.bus, gpu->pci.device, *rest ? "/" : "", rest);
    system_path(path, size, name);
}

bool pci_read(const Gpu *gpu, const char *file, char *buffer, size_t size)
{
    char path[PATH_MAX];
    card_path(gpu, file, path, sizeof path);
    bool found = gpu->pci_bus_id[0] && read_small_file(path, buffer, size) > 0;
    buffer[found ? strcspn(buffer, "\n") : 0] = '\0';
    return found;
}

int pci_numa_node(const Gpu *gpu)
{
    char text[16];
    int64_t node = UNKNOWN;
    if (pci_read(gpu, "numa_node", text, sizeof text))
        parse_number(text, 0, 1023, &node);
    return (int)node;
}

void pci_read_route(const Gpu *gpu, char *route, size_t size)
{
    char path[PATH_MAX], target[512] = "";
    card_path(gpu, "", path, sizeof path);
    const char *found =
        readlink(path, target, sizeof target - 1) > 0 ? strstr(target, "/pci") : NULL;
    text_copy(route, size, found ? found + 1 : "");
}

static PciPlace place_of(const Gpu *gpu)
{
    PciPlace place = {.numa_node = pci_numa_node(gpu)};
    pci_read_route(gpu, place.route, sizeof place.route);
    return place;
}

static int steps_in(const char *route)
{
    int steps = 1;
    for (; *route; route++)
        steps += *route == '/';
    return steps;
}

static PciPath path_between(const PciPlace *a, const PciPlace *b)
{
    if (!a->route[0] || !b->route[0])
        return PATH_UNKNOWN;
    int shared = 0;
    for (size_t i = 0; a->route[i] && a->route[i] == b->route[i]; i++)
        shared += a->route[i] == '/';
    if (shared == 0)
        return a->numa_node == b->numa_node ? PATH_NUMA_NODE : PATH_SYSTEM;
    if (shared == 1)
        return PATH_HOST_BRIDGE;
    /* Below one switch, each has only its own port and itself. */
    return larger(steps_in(a->route), steps_in(b->route)) - shared <= 2 ? PATH_SWITCH
                                                                        : PATH_SWITCHES;
}

void pci_read_paths(Snapshot *snapshot, GpuSet cards)
{
    PciPlace places[MAX_GPUS];
    FOR_EACH_GPU (a, cards) {
        places[a] = place_of(&snapshot->gpus[a]);
        FOR_EACH_GPU (b, cards & (gpu_bit(a) - 1))
            snapshot->links[a][b].path = snapshot->links[b][a].path =
                (uint8_t)path_between(&places[a], &places[b]);
    }
}
