gpuset(1)

# NAME

gpuset - put a job on the right GPU of a shared machine

# SYNOPSIS

*gpuset* [_COMMAND_] [_OPTIONS_]++
*gpuset run* [_REQUEST_] [\--] _PROGRAM_...

# DESCRIPTION

gpuset picks, leases and queues for NVIDIA GPUs, and shows who is on which. It
needs no daemon, root or CUDA toolkit. A GPU's number is always nvidia-smi's,
and the job lands on that card whatever order CUDA would use.

Leases are an agreement between people who use gpuset. A job that was started
without it is seen and avoided, not prevented.

# COMMANDS

Each has *--help*, and a page of its own, such as *gpuset-run*(1).

*ls*
	The GPUs, both numberings, and who is on them. This is the default.
*ps*
	Processes, the card that each is really on, and orphans.
*info*
	What CUDA's deviceQuery tells.
*topo*
	Links between GPUs, and their NUMA nodes and CPUs.
*top*
	A live view.
*run*
	Lease GPUs, then become the program.
*env*
	The same for the calling shell.
*reserve*, *release*
	Hold GPUs without a job, or for one that is running, and let them go.
*queue*
	Leases and waiters, with the reason for each wait.
*batch*
	Run a file of commands, spread over the GPUs.
*rank*
	Give each MPI rank its GPU.
*kill*
	End jobs, and check that the memory came back.
*doctor*, *toolkit*, *check*
	Diagnose the set-up, find CUDA toolkits, and run real kernels on a card.

# REQUEST

With no option, a request is for one free GPU, and waits its turn. Options are
never abbreviated, and end at the program's name. Of an option given twice, the
last counts.

*-n*, *--count* _N_|*all*
	So many GPUs, all at once or none. *all* is every GPU of the pool that the
	other options allow.
*-g*, *--devices* _LIST_
	These GPUs, in this order; with *-n*, N of these. An entry is a number (1),
	a range (0-3), a UUID or a unique start of one (GPU-af7b), a PCI address
	(3b:00.0), what CUDA calls a device in your environment (cuda:1), or a MIG
	instance (0:1).
*--exclude* _LIST_
	None of these. Several *--exclude* add up.
*--model* _TEXT_
	Only GPUs whose name contains _TEXT_, in any case.
*--min-cc* _X.Y_
	Only GPUs of at least this compute capability.
*--mem* _SIZE_
	At least this much free on each: 20G, 20GB, 20GiB or 1.5g, all in powers
	of 1024. A bare number is refused.
*--share*
	Allow others alongside, on the least loaded GPU. It books *--mem*; a sharer
	counts for the larger of what it booked and what it uses.
*--no-wait*, *--wait* _TIME_
	Give up at once, or after _TIME_: 90s, 10m, 1h30m, 2d. A bare number is
	seconds.
*--ids* *auto*|*index*|*uuid*
	How the mask is written. *auto* writes indices, which more programs accept,
	but UUIDs where an index could mean another card (a lost or denied GPU,
	MIG, MPS) or where the inherited mask had them.
*--ignore-mask*
	Choose beyond an inherited mask. Refused inside a scheduler's job.
*--note* _TEXT_
	A label that others see, of up to 256 bytes.
*-q*, *--quiet*
	Print only errors.
*--dry-run*
	Print the choice and the variables, and take nothing. Exits 75 where a real
	request would wait. It neither looks for the program nor tries to write a lease.

## The pool

A request chooses among the GPUs of the enclosing lease, if there is a live one
on this host; else among those of the inherited CUDA_VISIBLE_DEVICES, read as
the driver reads it; else among all. In a scheduler's job it keeps to the grant.
Inside a lease, a mask narrows the choice to the GPUs that are in both; one that
has none of the lease's is ignored. A request that the pool can never meet is
refused at once.

## The choice

An exclusive request takes only free GPUs. It prefers the best-connected set,
then the faster model, no desktop, and leaving well-linked groups whole. Among
equals it takes CUDA's device 0 last, since jobs without gpuset land there.

# STATES

*free*
	None of the below. A display server, the graphics programs of a card that
	drives a display, and an idle MPS server leave a card free.
*leased*
	An exclusive lease holds it, even if the job has not touched it yet.
*shared*
	Only *--share* leases hold it.
*busy*
	No lease, but another process, or over 256 MiB that nothing explains.
*unavailable*
	Lost, denied, in prohibited mode, or excluded by the administrator.

# EXIT STATUS

*run*, *rank*, *env* and *reserve* exit with the program's own status, or:

*75*
	The GPUs are taken, and it waits no longer.
*124*
	The time limit was reached.
*125*
	gpuset failed: bad usage, no driver, or a request that can never be met.
*126*, *127*
	The program cannot be run, or was not found.

The other commands exit 0; 1 for a failure or a problem found; 2 for bad usage.

# ENVIRONMENT

A job gets:

*CUDA_VISIBLE_DEVICES*, *CUDA_DEVICE_ORDER*=PCI_BUS_ID
	Its GPUs, which CUDA then numbers from 0.
*GPUSET_GPUS*, *GPUSET_UUIDS*, *GPUSET_COUNT*
	nvidia-smi's numbers for them, their UUIDs, and how many they are.
*GPUSET_LEASE*
	The lease's ID.
*NVIDIA_VISIBLE_DEVICES*
	Their UUIDs, for container runtimes.

gpuset reads:

*GPUSET_STATE_DIR*
	The state folder. Users who name different ones do not see each other's
	leases.
*GPUSET_CONFIG*
	The configuration file.
*GPUSET_DRIVER_TIMEOUT*
	How long the driver may take to answer. The default is 60s.
*GPUSET_SYSROOT*
	A folder to read /sys and /dev under, for tests.
*NO_COLOR*
	Turns colours off.

# FILES

_/var/tmp/gpuset_
	The state folder: local, and of mode 1777.
_/etc/gpuset.conf_
	Optional; see *gpuset.conf*(5).

# EXAMPLES

```
gpuset run -- python train.py
gpuset run -n 2 --mem 20G --wait 1h -- ./solver
eval "$(gpuset env -g 1)"
```

# SEE ALSO

*gpuset-run*(1), *gpuset-queue*(1), *gpuset-sim*(1), *gpuset*(3),
*nvidia-smi*(1), *taskset*(1)
