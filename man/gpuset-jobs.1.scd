gpuset-jobs(1)

# NAME

gpuset-jobs - list your jobs and their results

# SYNOPSIS

*gpuset jobs* [_OPTIONS_] [_JOB_...]

# DESCRIPTION

Lists your unfinished jobs on this machine, and the latest that have ended: 20 on
a terminal, and else 1,000. A _JOB_ is described in *gpuset*(1). A batch's _FILE_
lists all its lines.

*waiting*
	For GPUs, for *--after*, or as a line for its turn.
*running*
	It, or something that it left behind, has the lease.
*passed*, *failed*
	It ran to its end, with status 0 or another.
*cancelled*
	It was ended by *gpuset kill* or with its batch, or a job that it was to follow
	did not pass. Or it exited 0 within a minute of an INT or TERM for its gpuset parent.
*lost*
	A reboot ended it; or a crash its batch, or its wait.
*ended*
	Nobody learnt its status, as for a *run* without *--detach* or *--name*.

The history is in $XDG_STATE_HOME/gpuset/_HOST_, for *keep_history*. If it cannot be
written, jobs run all the same.

# OPTIONS

*--failed*
	Only those that failed.
*--since* _WHEN_
	All that had not ended by then. _WHEN_ is described in *gpuset-usage*(1).
*-o*, *--output* _COLUMNS_
	These columns; +_COLUMNS_ adds to the usual ones. *--help* lists them.
*--no-header*
	Leave out the headings.
*--hosts* [_LIST_], *--timeout* _TIME_
	Your jobs on these machines; see *gpuset-ls*(1).
*--json*
	Print {"schema": 1, "jobs": [...]}, with the columns as keys. Moments are
	seconds since 1970. A line that has not started has no id.

# SEE ALSO

*gpuset*(1), *gpuset-log*(1), *gpuset-wait*(1), *gpuset-rerun*(1)
