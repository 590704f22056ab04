"""Commands that run after a reboot, or on another date. The machine itself is not changed."""

AFTER_A_REBOOT = ("unshare", "--mount", "sh", "-ec",
                  "echo 11111111-2222-3333-4444-555555555555 >boot_id\n"
                  'mount --bind boot_id /proc/sys/kernel/random/boot_id; exec "$@"', "sh")

OTHER_DATE = """
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
int clock_gettime(clockid_t clock, struct timespec *now)
{
    int status = syscall(SYS_clock_gettime, clock, now);
    now->tv_sec += clock == CLOCK_REALTIME ? atol(getenv("JUMP")) : 0;
    return status;
}
"""


def date_moved(machine, seconds):
    """Variables under which the date is so much later."""
    library = machine.folder / "date.so"
    if not library.exists():
        machine.call("cc", "-shared", "-fPIC", "-xc", "-", "-o", library, input=OTHER_DATE)
    return {"LD_PRELOAD": str(library), "JUMP": str(int(seconds)),
            "ASAN_OPTIONS": machine.env.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"}
