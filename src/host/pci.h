/* Where cards sit on the PCI bus, from sysfs. A driver's own answer can cost 10 ms. */
#pragma once

#include "model/snapshot.h"

/* Reads the first line of a file in the card's sysfs folder, which may well be absent. */
bool pci_read(const Gpu *gpu, const char *file, char *buffer, size_t size);

/* The card's NUMA node, or UNKNOWN. */
int pci_numa_node(const Gpu *gpu);

/* Fills in the `path` of the links between these cards. */
void pci_read_paths(Snapshot *snapshot, GpuSet cards);

/* The way from a host bridge down to a card, "pci0000:00/0000:00:01.0/0000:01:00.0"; or nothing. */
void pci_read_route(const Gpu *gpu, char *route, size_t size);
