gpuset-reserve(1)

# NAME

gpuset-reserve - hold GPUs without a job, or for one that is running

# SYNOPSIS

*gpuset reserve* [_REQUEST_] *--for* _TIME_++
*gpuset reserve* *--pid* _PID_ [_REQUEST_] [*--for* _TIME_]

# DESCRIPTION

Takes GPUs through the queue, prints the lease's ID, and exits. _REQUEST_ is
described in *gpuset*(1).

A reservation keeps other users off. Its owner's requests draw on it, past the
queue, if they fit wholly inside; a larger one takes other GPUs if it can, and
holds no reserved GPU while it waits. A reservation ends at its deadline, at
*gpuset release*, or at a reboot. Jobs on it run on.

# OPTIONS

*--for* _TIME_
	How long, counted from the grant. At most the site's *max_reserve*.
*--pid* _PID_
	Lease the GPUs that this process and its descendants are on, until it ends.
	For one that is on none yet, give a _REQUEST_. The process must be yours,
	unless you are root. Without *--for* it is a job like any other, with no limit.
*--json*
	Print {"schema": 1, "id", "gpus", "uuids", "until"}.

# SEE ALSO

*gpuset*(1), *gpuset-release*(1), *gpuset.conf*(5)
