#include "cli/command.h"
#include "host/pci.h"
#include "model/health.h"

#include <stdlib.h>

enum { CPUS_SIZE = 1024 };

/* The short names are those of `nvidia-smi topo -m`. */
static const struct {
    const char *key, *name, *meaning;
} paths[] = {
    [PATH_UNKNOWN] = {NULL, "-", "unknown"},
    [PATH_SYSTEM] = {"system", "SYS", "PCIe, and the link between NUMA nodes"},
    [PATH_NUMA_NODE] = {"numa_node", "NODE", "PCIe, between host bridges of one NUMA node"},
    [PATH_HOST_BRIDGE] = {"host_bridge", "PHB", "PCIe, through one host bridge"},
    [PATH_SWITCHES] = {"switches", "PXB", "PCIe, through several switches"},
    [PATH_SWITCH] = {"switch", "PIX", "PCIe, through one switch"},
    [PATH_SAME_CARD] = {"same_card", "CARD", "partitions of one card"},
};

static bool is_direct(Link link)
{
    return link.direct_links && link.path != PATH_SAME_CARD;
}

static void print_link(const Terms *terms, Link link, bool to_itself)
{
    char name[16];
    if (terms->link_prefix)
        snprintf(name, sizeof name, "%s%d", terms->link_prefix, link.direct_links);
    else
        COPY(name, terms->link);
    printf("  %4s", to_itself ? "X" : is_direct(link) ? name : paths[link.path].name);
}

static void print_legend(const Snapshot *snapshot, GpuSet cards)
{
    const Terms *terms = snapshot->terms;
    bool used[LENGTH(paths)] = {0}, direct = false;
    FOR_EACH_GPU (a, cards)
        FOR_EACH_GPU (b, cards & ~gpu_bit(a))
            *(is_direct(snapshot->links[a][b]) ? &direct : &used[snapshot->links[a][b].path]) =
                true;
    if (gpus_count(cards) > 1)
        putchar('\n');
    if (direct && terms->link_prefix)
        printf("%sn   n %ss\n", terms->link_prefix, terms->link);
    else if (direct)
        printf("%-5s %s's own link between cards\n", terms->link, terms->vendor);
    for (size_t path = LENGTH(paths); path-- > 0;)
        if (used[path])
            printf("%-5s %s\n", paths[path].name, paths[path].meaning);
}

static void print_matrix(const Snapshot *snapshot, GpuSet cards)
{
    printf("GPU");
    FOR_EACH_GPU (card, cards)
        printf("  %4s", snapshot->gpus[card].label);
    printf("  NUMA  CPUS\n");
    FOR_EACH_GPU (card, cards) {
        const Gpu *gpu = &snapshot->gpus[card];
        printf("%3s", gpu->label);
        FOR_EACH_GPU (peer, cards)
            print_link(snapshot->terms, snapshot->links[card][peer], peer == card);
        char cpus[CPUS_SIZE];
        int node = pci_numa_node(gpu);
        if (node == UNKNOWN)
            printf("     -  ");
        else
            printf("  %4d  ", node);
        pci_read(gpu, "local_cpulist", cpus, sizeof cpus);
        print_text(cpus[0] ? cpus : "-");
        if (gpu->response != RESPONSE_OK && gpu_health(gpu).cause)
            printf("  (%s)", gpu_health(gpu).cause);
        putchar('\n');
    }
    print_legend(snapshot, cards);
}

static json_t *json_card(const Snapshot *snapshot, GpuSet cards, int card)
{
    const Gpu *gpu = &snapshot->gpus[card];
    json_t *links = json_array();
    FOR_EACH_GPU (peer, cards & ~gpu_bit(card)) {
        Link link = snapshot->links[card][peer];
        bool known = gpu->response == RESPONSE_OK && snapshot->gpus[peer].response == RESPONSE_OK;
        bool are_counted = snapshot->terms->link_prefix;
        json_t *entry = json_pack("{si,so,so}", "gpu", snapshot->gpus[peer].index, "nvlinks",
                                  json_known(known && are_counted ? link.direct_links : UNKNOWN),
                                  "pcie", json_text(paths[link.path].key));
        if (!are_counted)
            json_object_set_new(entry, "xgmi", known ? json_boolean(is_direct(link)) : json_null());
        json_array_append_new(links, entry);
    }
    char cpus[CPUS_SIZE];
    pci_read(gpu, "local_cpulist", cpus, sizeof cpus);
    return json_pack(
        "{si,sb,so,so,so,so,so}", "index", gpu->index, "answers", gpu->response == RESPONSE_OK,
        "uuid", json_text(gpu->uuid[0] ? gpu->uuid : NULL), "pci_bus_id",
        json_text(gpu->pci_bus_id[0] ? gpu->pci_bus_id : NULL), "numa_node",
        json_known(pci_numa_node(gpu)), "cpus", json_text(cpus[0] ? cpus : NULL), "links", links);
}

static int run(const Arguments *arguments, Session *session)
{
    Error error;
    if (!session_read_driver(session, EVERY_GPU, READ_LINKS, &error))
        return command_fail(arguments, &error);
    const Snapshot *snapshot = session->snapshot;
    GpuSet cards = snapshot_all(snapshot) & ~snapshot_instances(snapshot);
    if (!argument(arguments, "json")) {
        print_matrix(snapshot, cards);
        return EXIT_SUCCESS;
    }
    json_t *gpus = json_array();
    FOR_EACH_GPU (card, cards)
        json_array_append_new(gpus, json_card(snapshot, cards, card));
    print_json(json_pack("{si,so}", "schema", 1, "gpus", gpus));
    return EXIT_SUCCESS;
}

static const Option options[] = {OPTION_JSON, {0}};

const Command command_topo = {
    .name = "topo",
    .summary = "show the links between GPUs, and their NUMA nodes and CPUs",
    .usage = "[--json]",
    .description =
        "Shows how each pair of cards is joined, and which CPUs are near each card.\n"
        "'gpuset run -n' prefers the best-connected set, and --bind keeps a job near it.",
    .examples = "gpuset topo\n"
                "gpuset topo --json",
    .options = options,
    .run = run,
};
