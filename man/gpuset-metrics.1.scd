gpuset-metrics(1)

# NAME

gpuset-metrics - print the machine's state for Prometheus

# SYNOPSIS

*gpuset metrics*

# DESCRIPTION

Prints gauges in Prometheus's text format. What is unknown is left out.
_gpuset-metrics.timer_, if it is enabled, writes them for node_exporter each minute.

*gpuset_driver_up*
	0 if the driver does not answer. The users' gauges are printed all the same.

With the label *gpu*:

*gpuset_gpu_info*
	1, with *uuid* and *name*.
*gpuset_gpu_state*, *gpuset_gpu_health*
	1 for the *state* or *health* of *gpuset*(1) that it has, and 0 for the others.
*gpuset_gpu_drained*
	1 or 0.
*gpuset_gpu_memory_used_bytes*, *gpuset_gpu_memory_total_bytes*
	Its memory.
*gpuset_gpu_utilization_ratio*, *gpuset_gpu_temperature_celsius*, *gpuset_gpu_power_watts*
	Its sensors.
*gpuset_gpu_idle_seconds*
	For how long no kernel of its leases has run.

With the label *user*, for up to 100 users who hold or wait. The rest are "(others)".

*gpuset_user_gpus_held*
	Shared and reserved ones included.
*gpuset_user_waiters*, *gpuset_user_oldest_wait_seconds*
	Their requests in the queue, and for how long the oldest has waited.

# SEE ALSO

*gpuset*(1), *gpuset-usage*(1)
