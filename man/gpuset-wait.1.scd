gpuset-wait(1)

# NAME

gpuset-wait - wait for jobs to end

# SYNOPSIS

*gpuset wait* [*-q*] _JOB_...

# DESCRIPTION

Returns when all have ended, and says which have not passed.

# OPTIONS

*-q*, *--quiet*
	Do not say that.

# EXIT STATUS

0 if all passed. Otherwise the status of the first that did not, in the order
given; or 125 if that has none or only 0, or if gpuset itself failed.

# SEE ALSO

*gpuset*(1), *gpuset-jobs*(1)
