gpuset-toolkit(1)

# NAME

gpuset-toolkit - find the CUDA toolkits, and set your shell up for one

# SYNOPSIS

*gpuset toolkit* [*--json*]++
*gpuset toolkit --env* [_VERSION_] [*--shell* _NAME_]

# DESCRIPTION

Lists each folder that has bin/nvcc: those of CUDA_HOME, CUDA_PATH, CUDA_ROOT,
CONDA_PREFIX and PATH; /usr/local/cuda\*, /opt/cuda\*, NVIDIA's HPC SDK and /usr;
cuda\* in your home; and conda environments. A folder that only wraps
another's nvcc and links to its headers counts as that other.

SUITS is *yes*; *partly*, if only some cards or some ways of building work; *no*,
if it is too new for the driver or for every card; or unknown without a driver.

# OPTIONS

*--env* [_VERSION_]
	Print code that sets CUDA_HOME, and puts the toolkit first on PATH and
	LD_LIBRARY_PATH. _VERSION_ is such as 12 or 12.4; the default is the newest
	of those that suit best. The code holds no old value, so it can be kept in a
	start-up file, and evaluating it twice changes nothing.
*--shell* _NAME_
	Write it for this shell, and not the calling one, as in *gpuset-env*(1).
*--json*
	Print {"schema": 1, "driver_cuda_version", "toolkits": [{"version",
	"suits", "on_path", "source", "path", "reason"}]}.

# EXAMPLES

```
eval "$(gpuset toolkit --env)"
gpuset toolkit --env 12.4 >> ~/.bashrc
```

# SEE ALSO

*gpuset*(1), *gpuset-doctor*(1)
