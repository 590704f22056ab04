"""The kinds of launch in the mix, and the signals that disturb them."""
import contextlib
import os
import random
import re
import select
import signal
import subprocess
import time

from stress.verdict import Stay

USERS = range(61001, 61009)
CARDS = 8
BUSY = 75
RESERVED_SECONDS = 2
PATIENCE = 180


class Launch:
    """All that it does follows from the seed and its number."""

    def __init__(self, machine, seed, number, private_folders):
        self.machine = machine
        self.name = str(number)
        self.random = random.Random(f"{seed}/{number}")
        self.user = self.random.choice(USERS)
        self.env = dict(machine.env)
        if private_folders:
            self.env["GPUSET_STATE_DIR"] = str(machine.folder / f"state-{self.user}")
        self.kind = self.random.choices(list(MIX), MIX.values())[0]
        self.signal = self.random.choices(
            [None, signal.SIGKILL, signal.SIGSTOP, signal.SIGINT], [76, 8, 8, 8])[0]
        self.signalled = False
        self.problems = []
        self.reservations = []
        self.by_other_release = False

    def use_release_in(self, folder):
        self.env["PATH"] = f"{folder}:{self.env['PATH']}"
        self.by_other_release = True

    def job(self, suffix="", mode="alone"):
        return f"./stress_job jobs.log {self.name}{suffix} {mode} {self.random.randrange(20)}"

    def call(self, script, *, statuses=(0,)):
        """Returns what the script printed if it succeeded, and notes any surprise."""
        with subprocess.Popen(["sh", "-c", script], env=self.env, cwd=self.machine.folder,
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT, text=True, start_new_session=True,
                              user=self.user, group=self.user, extra_groups=[]) as process:
            doomed = self.signal and not self.signalled and self.disturb(process.pid)
            try:
                output = process.communicate(timeout=PATIENCE)[0]
            except subprocess.TimeoutExpired as hang:
                os.killpg(process.pid, signal.SIGKILL)
                self.problems.append(f"launch {self.name} hung: {script}\n{hang.output}")
                return None
        crashed = "Sanitizer" in output or "runtime error" in output
        if crashed or not doomed and process.returncode not in statuses:
            self.problems.append(f"launch {self.name} exited {process.returncode}: "
                                 f"{script}\n{output}")
        return output if process.returncode == 0 else None

    def disturb(self, pid):
        """Returns whether it may die of it. It is not reaped yet, so the PID is still its own."""
        handle = os.pidfd_open(pid)
        # Up to 0.1 s, evenly by magnitude, so as to hit starting, waiting and running alike.
        ended = select.select([handle], [], [], 10 ** self.random.uniform(-3.5, -1))[0]
        os.close(handle)
        if ended:
            return False
        self.signalled = True
        send = self.random.choice([os.kill, os.killpg])
        send(pid, self.signal)
        if self.signal != signal.SIGSTOP:
            return True
        time.sleep(self.random.uniform(0, 0.2))
        sequel = self.random.choice([signal.SIGCONT, signal.SIGCONT, signal.SIGKILL])
        with contextlib.suppress(ProcessLookupError):
            send(pid, sequel)
        return sequel == signal.SIGKILL

    def count(self):
        return self.random.choices([1, 2, 3, 4, CARDS], [70, 20, 5, 4, 1])[0]

    def counted(self):
        self.call(f"exec gpuset run -n {self.count()} -- {self.job()}")

    def named(self):
        cards = self.random.sample(range(CARDS), self.random.randint(1, 2))
        self.call(f"exec gpuset run -g {','.join(map(str, cards))} -- {self.job()}")

    def impatient(self):
        wait = self.random.choice(["--no-wait", "--wait 50ms"])
        self.call(f"exec gpuset run {wait} -- {self.job()}", statuses=(0, BUSY))

    def supervised(self):
        self.call(f"exec gpuset run --cleanup --time-limit 1h -- {self.job()}")

    def shared(self):
        memory = self.random.choice(["", "--mem 10G", "--mem 50G"])
        self.call(f"exec gpuset run --share {memory} -- {self.job(mode='shared')}")

    def nested(self):
        inner = "".join(f"gpuset run -- {self.job(f'/{i}')} & p{i}=$!; " for i in range(3))
        self.call(f"exec gpuset run -n 2 -- {self.job()} "
                  f"sh -c '{inner} wait $p0 && wait $p1 && wait $p2'")

    def shell(self):
        self.call(f'eval "$(gpuset env --shell sh)" && exec {self.job()}')

    def batch(self):
        sharing = self.random.random() < 0.3
        lines = " ".join(f"'{self.job(f'.{i}', 'shared' if sharing else 'alone')}'"
                         for i in range(4))
        self.call(f"printf '%s\\n' {lines} >{self.name}.txt && "
                  f"exec gpuset batch {'--per-gpu 2' if sharing else ''} {self.name}.txt")

    def reserved(self):
        asked = time.monotonic_ns()
        output = self.call(f"exec gpuset reserve -n {self.random.randint(1, 2)} "
                           f"--for {RESERVED_SECONDS}s")
        if not output:
            return
        granted = time.monotonic_ns()
        self.call(f"exec gpuset run -- {self.job()}")
        end = min(time.monotonic_ns(), asked + RESERVED_SECONDS * 10**9)
        self.call(f"exec gpuset release {output.split()[-1]}", statuses=(0, 1))  # 1 if it lapsed
        cards = re.search(r"holding GPUs? (\S+)", output)[1].split(",")
        if end > granted:
            self.reservations.append(Stay(self.name, "reserved", self.user, cards, granted, end))

    def perform(self):
        self.kind(self)


MIX = {Launch.counted: 45, Launch.named: 10, Launch.impatient: 10, Launch.supervised: 4,
       Launch.shared: 15, Launch.nested: 5, Launch.shell: 5, Launch.batch: 3, Launch.reserved: 3}
