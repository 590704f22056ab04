gpuset-sim(1)

# NAME

gpuset-sim - run a command on a simulated GPU machine

# SYNOPSIS

*gpuset-sim* _MACHINE_ [[\--] _COMMAND_...]

# DESCRIPTION

Runs _COMMAND_, or your shell, with stand-ins for libnvidia-ml.so.1 and
libcuda.so.1 on its library path, and a state folder of its own. _MACHINE_ is a
machine file, or a name that *--help* lists. Exits with the command's status, or
125.

Contexts and memory are counted, but no kernel can run. *gpuset-sim-job* is a
small CUDA program that prints the card it really got; see its *--help*.

*GPUSET_SIM* names the simulation's folder. Changes to _machine.ini_ there take
effect at the next driver call.

# MACHINE FILES

Lines of _key_ = _value_ stand under [machine], [gpu _N_] or [gpu _N_-_M_], for up
to 64 cards. Later lines override earlier ones. A card is an H100 by default.

## [machine]

*description*
	One line.
*driver*, *module*, *cuda*
	The libraries' version; the kernel module's, if it differs; and the newest
	CUDA, such as 13000.
*library*
	current; legacy, with the calls of driver 440; or minimal.
*wsl*
	yes for WSL2.
*nvswitch*
	How many links each card has to a switch.
*timed*
	no makes every call instant.
*delay*, *linger*
	Extra time to start, and how long memory outlasts a killed process.
*nvml_error*, *cuda_error*
	The code that nvmlInit or cuInit fails with.

## [gpu]

*name*, *uuid*, *minor*
	Its identity. In a name, \\x_NN_ is any byte.
*memory*, *reserved*, *used*, *l2_cache*
	Sizes: the total, the driver's own part, and use that nothing explains.
*capability*, *multiprocessors*, *cores*, *clock*, *memory_clock*, *bus_width*
	Numbers: 89 for 8.9, MHz, bits. CUDA puts more cores times clock first.
*mode*
	default, exclusive_process or prohibited.
*fault*
	ok, lost, denied, faulty or hung.
*display*, *persistence*, *lists_processes*, *reports_memory*
	yes or no.
*numa_node*, *pcie_switch*, *nvlink*
	Its place. *nvlink* lists the peer of each direct link, at one end only.
*mig*
	The sizes of its instances in sevenths, such as 3 2 1.
*resident* = compute|graphics|mps _NAME_ _SIZE_
	A real process of this name holds memory on it.
*phantom* = compute|graphics|mps _PID_ _SIZE_
	The driver lists this PID, as an old one does inside a container.

# SEE ALSO

*gpuset*(1)
