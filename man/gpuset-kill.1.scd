gpuset-kill(1)

# NAME

gpuset-kill - end jobs or orphans, and check that the memory came back

# SYNOPSIS

*gpuset kill* [_OPTIONS_] _PID_|_LEASE_|_JOB_...++
*gpuset kill* [_OPTIONS_] [*--mine*] [*--orphans*] [*-g* _LIST_] [*--user* _NAME_] [*--unleased*] [*--idle* _TIME_]

# DESCRIPTION

Shows what it will end, and asks. Without a terminal, PIDs and leases are ended
unasked, and a selection needs *--yes*. It sends SIGTERM, then SIGKILL after the
grace period, and says how much memory came back.

A _PID_ must be on a GPU, hold a lease, wait for one, or be the dead parent of
orphans. Its forked workers go with it. A _LEASE_ is an ID from *gpuset queue*:
the whole job or the waiter ends. Of a shell's lease or a reservation, only the
GPU processes end. A _JOB_ of yours, as in *gpuset*(1), ends wherever it waits or
runs, and counts as cancelled. If only its leftovers remain and none computes
or is on a GPU, it keeps its command's result. Of a batch, a line's name or lease ends that line
alone, and the _FILE_ ends all. If one name is refused, nothing is ended.

It never signals a PID that was reused or belongs to another namespace, a
monitor, a display server, an MPS server, or the shell that it runs in.

A selection takes what meets all of its options. Without *--user* or *--all-users* it
takes only your own processes, even for root.

# OPTIONS

*--mine*
	All your GPU processes, jobs and waiters on this machine, also batches and
	jobs that hold no GPU just now. It spares the job that it runs in, and a
	batch that is on Slurm.
*--orphans*
	Only processes that hold a dead process's memory.
*-g*, *--devices* _LIST_
	Only what is on these GPUs.
*--user* _NAME_
	Only this user's. Another's is for root.
*--unleased*
	Only processes that have no lease for their GPU. The lease's holder is spared.
*--idle* _TIME_
	Only those of leases that have run no kernel for this long.
*--all-users*
	For root: select among everybody's processes.
*--reason* _TEXT_
	Give this, with your name, as the cause in each job's history and its log or terminal.
	It says so if an owner cannot be reached.
*--grace* _TIME_
	The time between SIGTERM and SIGKILL. The default is 10s.
*--dry-run*
	Only show what would be ended.
*-y*, *--yes*
	Do not ask.
*--json*
	Print {"schema": 1, "processes", "ended", "killed", "survivors", "gpus"}: what
	was chosen, how many ended, needed SIGKILL and outlived it, and each GPU's
	memory_freed and memory_used. It never asks, so a selection needs *--yes*.

# EXIT STATUS

0 if all have ended and the driver no longer lists them, or there was nothing to
end; 2 for bad usage; otherwise 1. A process that survives SIGKILL is stuck in
the kernel, and an administrator must reset the GPU or reboot.

# SEE ALSO

*gpuset*(1), *gpuset-ps*(1), *gpuset-release*(1)
