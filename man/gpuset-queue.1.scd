gpuset-queue(1)

# NAME

gpuset-queue - show the leases, and who waits for what

# SYNOPSIS

*gpuset queue* [*--json*]

# DESCRIPTION

Shows the leases, then the waiters in the order of their turns. If the driver
does not answer within 3 seconds, it shows what the records alone tell.

A lease's STATE may say:

*no GPU process*
	Nothing of it is on its GPUs now.
*leftovers*
	Its job has ended, and processes that the job left behind keep it.
*nested*
	It is a part of another lease.

Users who hold fewer GPUs go first; then those who came first. The first waiter
that cannot start earmarks the GPUs that it could use. A request that only an
earmark holds back goes ahead after *patience*, unless its user's own GPUs and
the free ones would satisfy that waiter. A stopped waiter is passed over.

A GPU whose desktop leaves less than *--mem* is not earmarked, and a waiter that
cannot do without it earmarks nothing.

# OPTIONS

*--json*
	Print {"schema": 1, "leases": [...], "waiting": [...]}. Every entry has id,
	user, pid, kind (job, shell or reservation), gpus and uuids (for a waiter,
	all that it could use), count, share, memory (bytes), age (seconds), parent,
	stopped, command and note. A lease also has time_left, idle and leftovers,
	and a waiter position and reason. What is unknown or unset is null.

# SEE ALSO

*gpuset*(1), *gpuset.conf*(5), *gpuset-release*(1)
