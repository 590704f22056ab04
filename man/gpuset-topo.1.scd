gpuset-topo(1)

# NAME

gpuset-topo - show the links between GPUs, and their NUMA nodes and CPUs

# SYNOPSIS

*gpuset topo* [*--json*]

# DESCRIPTION

A matrix of how each pair of cards is joined, with nvidia-smi's names. From near
to far, and with the name in JSON:

*NV*_n_
	_n_ NVLinks, direct or through NVSwitch.
*PIX*, switch
	One PCIe switch.
*PXB*, switches
	Several PCIe switches.
*PHB*, host_bridge
	One host bridge.
*NODE*, numa_node
	Several host bridges of one NUMA node.
*SYS*, system
	The link between NUMA nodes.

A request for several GPUs prefers the set that is nearest by this order. A card
that does not answer is marked, and has "answers": false in JSON.

# OPTIONS

*--json*
	Print {"schema": 1, "gpus": [{"index", "uuid", "pci_bus_id", "numa_node",
	"cpus", "links": [{"gpu", "nvlinks", "pcie"}]}]}. What is unknown is null.

# SEE ALSO

*gpuset*(1), *gpuset-run*(1)
