"""Runs programs that use libgpuset on a Host."""
import sys

from harness import BUILD, ROOT

PROGRAMS = BUILD / "tests/library"


def library_env(host, **more):
    """Finds the built library, and the Python package in the checkout."""
    path = ":".join(filter(None, [host.env.get("LD_LIBRARY_PATH"), str(BUILD)]))
    return {"LD_LIBRARY_PATH": path, "PYTHONPATH": str(ROOT / "python"), **more}


def python_words(code):
    return sys.executable, "-uc", "import gpuset, os, sys\n" + code


def run_python(host, code, **env):
    return host.call(*python_words(code), env=library_env(host, **env)).stdout.splitlines()


class Caller:
    """tests/library/calls.c: caller("acquire 0 count=2") gives its answer."""

    def __init__(self, host, *launcher, **env):
        self.job = host.spawn(*launcher, PROGRAMS / "calls", env=env)

    def __call__(self, line):
        self.job.type(line)
        return self.job.line()
