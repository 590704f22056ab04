gpuset-drain(1)

# NAME

gpuset-drain - take GPUs out of service

# SYNOPSIS

*gpuset drain* [*-g* _LIST_] [*--reason* _TEXT_] [*--wait* [_TIME_]]++
*gpuset drain* [*-g* _LIST_] *--undo*

# DESCRIPTION

Running and parked jobs finish. New requests wait, and are told the reason; only
*check -g* may have a drained GPU. A drain outlasts a reboot, and *gpuset queue*
lists it.

It is for root, and for the group that *admins* in *gpuset.conf*(5) names. Anybody
else's drain is not believed.

# OPTIONS

*-g*, *--devices* _LIST_
	Only these GPUs.
*--reason* _TEXT_
	What those who wait are told. It replaces an earlier reason, but a card that was
	drained alone keeps its own when the rest follow.
*--wait* [_TIME_]
	Return only when no job or process is left on them. After _TIME_ it exits 1,
	and the drain stands.
*--undo*
	Put them back into service. Without *-g* it does not need the driver.
*-q*, *--quiet*
	Print only errors.

# SEE ALSO

*gpuset*(1), *gpuset-check*(1), *gpuset-kill*(1), *gpuset.conf*(5)
