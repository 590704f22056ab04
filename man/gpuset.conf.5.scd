gpuset.conf(5)

# NAME

gpuset.conf - a machine's settings for gpuset

# DESCRIPTION

_/etc/gpuset.conf_, or the file that *GPUSET_CONFIG* names, holds lines of
_key_ = _value_. All are optional. A comment begins with # or ;. The file is
UTF-8 text with Unix or Windows line endings, of up to 10,000 lines of up to
4,096 bytes. A mistake stops gpuset, and is reported with its line and key.

# KEYS

*state_dir* = _PATH_
	The state folder, unless *GPUSET_STATE_DIR* is set. The default is
	/var/tmp/gpuset. It must be local to the machine.
*exclude* = _LIST_
	GPUs that are never given out, written as for *-g*. Prefer UUIDs: numbers
	change inside containers and schedulers' jobs. Entries that name nothing
	on this machine are passed over. May be repeated.
*patience* = _TIME_
	How long a request yields idle GPUs to a larger one that is ahead of it.
	The default is 1h.
*idle_memory* = _SIZE_
	How much memory that no process explains still leaves a card free. The
	default is 256M.
*desktop* = _NAME_, _NAME_...
	More programs that leave a card free, as display servers do. May be
	repeated.
*max_gpus_per_user* = _N_
	How many GPUs one user may hold at once, shared and reserved ones included.
	Further requests wait, and a single larger one is refused. There is no
	default limit.
*max_reserve* = _TIME_
	The longest reservation. There is no default limit.

# SEE ALSO

*gpuset*(1), *gpuset-queue*(1)
