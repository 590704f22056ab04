"""`make test-compat`: release 0.1's own tests and simulator, against today's command and library.

The arguments are passed on to pytest.
"""
import os
import shutil
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(TESTS), str(TESTS / "support")]

from compat import release  # noqa: E402
from compat.differences import DIFFERENCES, NOT_ABOUT_BEHAVIOUR, REPAIRS  # noqa: E402
from harness import BUILD, ROOT  # noqa: E402


def put_in_todays_product():
    for built in (BUILD / "gpuset", BUILD / "libgpuset.so.1"):
        shutil.copy(built, (release.FOLDER / "build" / built.name).resolve())
    for binding in ("python", "fortran"):
        shutil.copytree(ROOT / binding, release.FOLDER / binding, dirs_exist_ok=True)


def apply_differences():
    release.export("tests")
    for difference in DIFFERENCES + REPAIRS:
        path = release.FOLDER / "tests" / difference.file
        text = path.read_text()
        if text.count(difference.then) != 1:
            raise SystemExit(f"{difference.file} of 0.1 must hold this once: {difference.then}")
        path.write_text(text.replace(difference.then, difference.now))


def main():
    release.build()
    put_in_todays_product()
    apply_differences()
    left_out = [f"--deselect=tests/{test}" if "::" in test else f"--ignore=tests/{test}"
                for test in NOT_ABOUT_BEHAVIOUR]
    return subprocess.run([sys.executable, "-m", "pytest", "tests", *left_out, *sys.argv[1:]],
                          cwd=release.FOLDER,
                          env={**os.environ, "GPUSET_BUILD": str(release.FOLDER / "build")}
                          ).returncode


if __name__ == "__main__":
    sys.exit(main())
