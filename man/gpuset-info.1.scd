gpuset-info(1)

# NAME

gpuset-info - show a GPU's properties, as CUDA's deviceQuery does

# SYNOPSIS

*gpuset info* [*-g* _LIST_] [*--json*]

# DESCRIPTION

Shows each GPU's identity, state, capability, cores, clocks, memory and limits,
whatever your mask. It needs no toolkit and makes no context, so it disturbs
nobody's job. If CUDA cannot start, it shows what NVML tells, says why, and
exits 1.

# OPTIONS

*-g*, *--devices* _LIST_
	Only these GPUs.
*--json*
	Print {"schema": 1, "driver_version", "cuda_version", "gpus": [...]}, with
	a key for each line of the text. Sizes are bytes, and what is unknown is
	null.

# SEE ALSO

*gpuset*(1), *gpuset-check*(1)
