"""Release 0.1, built from git history."""
import io
import os
import shutil
import subprocess
import tarfile

from harness import BUILD, ROOT

COMMIT = "710dea777b6776b1093f00d22586e676f485a7ac"
FOLDER = BUILD / "release-0.1"
# Its own `gpuset`. The one in FOLDER/build is replaced by today's.
PROGRAM = FOLDER / "own/gpuset"


def export(*paths):
    """Writes the release's files, or some of them, into FOLDER."""
    done = subprocess.run(["git", "-C", ROOT, "archive", COMMIT, *paths], capture_output=True)
    if done.returncode:
        raise SystemExit(f"{done.stderr.decode()}Release 0.1 is built from commit {COMMIT}; "
                         "run this in a full clone ('git fetch --unshallow').")
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        archive.extractall(FOLDER)


def build():
    """Once for each build folder."""
    if PROGRAM.exists():
        return
    shutil.rmtree(FOLDER, ignore_errors=True)
    export()
    # Through MAKEFLAGS, the calling make's BUILD would steer this one.
    subprocess.run(["make", "-C", FOLDER, "test-programs"], check=True, stdout=subprocess.DEVNULL,
                   env={**os.environ, "MAKEFLAGS": "", "BUILD": "build", "CMAKE_FLAGS": ""})
    PROGRAM.parent.mkdir()
    shutil.copy(FOLDER / "build/gpuset", PROGRAM)
