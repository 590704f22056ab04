gpuset.conf(5)

# NAME

gpuset.conf - a machine's settings for gpuset

# DESCRIPTION

_/etc/gpuset.conf_, or the file that *GPUSET_CONFIG* names, holds lines of
_key_ = _value_. All are optional. A comment begins with # or ;. The file is
UTF-8 text with Unix or Windows line endings, of up to 10,000 lines of up to
4,096 bytes. A malformed line or value stops every command but *gpuset doctor*,
and is reported with its line.

An unknown key is passed over, since it may be a later release's. *ls* and *queue*
warn of it, and *doctor* names it. Release 0.1 stops at one.

Keys stand under no heading, or under [gpuset]. Any other section is warned of in
the same way, and the limits on people in it, *max_gpus_per_user* and
*max_reserve*, are passed over. The machine's own settings count wherever they stand.

# KEYS

*state_dir* = _PATH_
	The state folder, unless *GPUSET_STATE_DIR* is set. The default is
	/var/tmp/gpuset. It must be local to the machine.
*exclude* = _LIST_
	GPUs that are never given out, written as for *-g*. Prefer UUIDs: numbers
	change inside containers and schedulers' jobs. Entries that name nothing
	on this machine are passed over, and *doctor* names them. May be repeated.
*patience* = _TIME_
	GPUs are kept idle for a new request only behind jobs that are younger than
	this, or known to end within it; see *gpuset-queue*(1). The default is 1h.
*idle_memory* = _SIZE_
	How much memory that no process explains still leaves a card free. The
	default is 256M.
*desktop* = _NAME_, _NAME_...
	More programs that leave a card free, as display servers do. Of a path only
	the last part counts. May be repeated.
*max_gpus_per_user* = _N_
	How many GPUs one user may hold at once, shared and reserved ones included.
	Further requests wait, and a single larger one is refused. There is no
	default limit.
*max_reserve* = _TIME_
	The longest time that *gpuset reserve --for* or *--linger* may name. There is no
	default limit.
*max_idle* = _TIME_
	A job that has run no kernel for this long is parked when somebody waits for
	its GPU, and queues for that at its next CUDA call. One that cannot be parked
	is only flagged. Parking can cost a job its life; see *gpuset-park*(1). There
	is no default limit.
*keep_history* = _TIME_
	How long histories and files of use are kept. Each user's own jobs remove what
	is older. The default is 365d.
*hosts* = _NAME_, _NAME_...
	The machines that *--hosts* asks if it is given no list. May be repeated.
*whole_nodes* = yes|no
	The scheduler gives jobs whole nodes and sets no mask, so such a job has all
	GPUs, and *batch --slurm* asks for none. The default is no.

# SEE ALSO

*gpuset*(1), *gpuset-queue*(1)
