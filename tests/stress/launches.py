"""The kinds of launch in the mix, and the signals that disturb them."""
import contextlib
import os
import random
import re
import select
import signal
import subprocess
import threading
import time
from pathlib import Path

from stress.verdict import Closure, Stay

USERS = range(61001, 61010)
HOMELESS = USERS[-1]  # whose home folder hangs
CARDS = 8
BUSY = 75
RESERVED_SECONDS = 2
PATIENCE = 180


SICK = "in need of a reset"
ADMINISTRATOR = threading.Lock()  # one card is drained or sick at a time


def belongs_to(machine, pid):
    """Whether one of the launches started it, be that a supervisor or a job."""
    with contextlib.suppress(OSError):
        process = Path(f"/proc/{pid}")
        mark = f"GPUSET_SIM={machine.env['GPUSET_SIM']}\0".encode()
        return process.stat().st_uid in USERS and mark in (process / "environ").read_bytes()
    return False


class Launch:
    """All that it does follows from the seed and its number. `options` are run.py's."""

    def __init__(self, machine, seed, number, options):
        self.machine = machine
        self.name = str(number)
        self.random = random.Random(f"{seed}/{number}")
        mix = {KINDS[name]: 1 for name in options.only} or MIX
        self.kind = self.random.choices(list(mix), mix.values())[0]
        is_homeless = self.kind not in NEED_HOME and self.random.random() < 0.02
        self.user = HOMELESS if is_homeless else self.random.choice(USERS[:-1])
        home = f"{machine.folder}/.state-{self.user}"
        self.env = dict(machine.env, XDG_STATE_HOME=home, XDG_CONFIG_HOME=home)
        if options.private_folders:
            self.env["GPUSET_STATE_DIR"] = str(machine.folder / f"state-{self.user}")
        self.signal = self.random.choices(  # SIGHUP is a logout
            [None, signal.SIGKILL, signal.SIGSTOP, signal.SIGINT, signal.SIGHUP],
            [0 if options.signal_all else 68, 10, 10, 7, 5])[0]
        self.hits_supervisor = self.signal in (signal.SIGKILL, signal.SIGSTOP) \
            and self.random.random() < 0.3
        self.span = 0.03 if self.hits_supervisor else 0.1  # seconds within which the signal comes
        self.signalled = self.harmed = self.lost_supervisor = False
        self.asked_at = time.monotonic_ns()
        self.problems, self.reservations, self.closures, self.dependencies = [], [], [], []
        self.jobs, self.due, self.recorded, self.repeatable = [], [], [], []

    def job(self, suffix="", mode="alone", longest=20):
        self.jobs.append(self.name + suffix)
        return f"./stress_job {self.name}{suffix} {mode} {self.random.randrange(longest)}"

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
        self.harmed |= bool(doomed) or SICK in output and process.returncode != 0
        self.harmed |= self.lost_supervisor and process.returncode == -signal.SIGKILL \
            and not self.has_begun()
        crashed = "Sanitizer" in output or "runtime error" in output
        if crashed or not self.harmed and process.returncode not in statuses:
            self.problems.append(f"launch {self.name} exited {process.returncode}: "
                                 f"{script}\n{output}")
        return output if process.returncode == 0 else None

    def has_begun(self):
        """A supervisor that is killed before it has started its command takes the launch along."""
        lines = (self.machine.folder / "jobs.log").read_text().splitlines()
        return any(line.partition(" ")[0] in self.jobs for line in lines)

    def run_all(self, script, recorded=False):
        """Unless it is harmed, each of its jobs is to run to its end."""
        if self.call(script) is not None and not self.harmed:
            self.due += self.jobs
            # Only a job's parent can learn its status.
            self.recorded += self.jobs if recorded and not self.lost_supervisor else []

    def supervisor(self, pid):
        """A descriptor for the supervisor of the process's lease, or None."""
        for record in Path(self.env["GPUSET_STATE_DIR"]).glob(f"{pid}-*.lease"):
            with contextlib.suppress(OSError, IndexError):
                supervisor = int(re.findall(r"^supervisor=(\d+)\n", record.read_text(), re.M)[-1])
                handle = os.pidfd_open(supervisor)
                if belongs_to(self.machine, supervisor):
                    return handle
                os.close(handle)
        return None

    def hit(self, send):
        """Returns whether that may be deadly."""
        self.signalled, sequel = True, self.signal
        with contextlib.suppress(ProcessLookupError):
            send(self.signal)
            if self.signal == signal.SIGSTOP:
                time.sleep(self.random.uniform(0, 0.2))
                sequel = self.random.choice([signal.SIGCONT, signal.SIGCONT, signal.SIGKILL])
                send(sequel)
        return sequel != signal.SIGCONT

    def disturb(self, pid):
        """Returns whether it may die of it. It is not reaped yet, so the PID is still its own."""
        handle = os.pidfd_open(pid)

        def ends_within(seconds):
            return select.select([handle], [], [], seconds)[0]

        supervisor = None
        while self.hits_supervisor and supervisor is None and not ends_within(0.01):
            supervisor = self.supervisor(pid)
        # Evenly by magnitude, so as to hit starting, waiting and running alike.
        ended = ends_within(self.span * 10 ** self.random.uniform(-2.5, 0))
        os.close(handle)
        if supervisor is not None:
            self.lost_supervisor = self.hit(
                lambda number: signal.pidfd_send_signal(supervisor, number))
            os.close(supervisor)
        send = self.random.choice([os.kill, os.killpg])
        return not ended and not self.hits_supervisor and self.hit(lambda number: send(pid, number))

    def count(self):
        return self.random.choices([1, 2, 3, 4, CARDS], [70, 20, 5, 4, 1])[0]

    def as_typed(self, job):
        """Alone, or in a script, a pipe or a timeout that keeps its status."""
        return self.random.choice([
            job, f"bash -c '{job}; exit $?'", f"bash -o pipefail -c '{job} | cat'",
            f"timeout 1h {job}"])

    def scripted(self):
        """It names a card of its own, as published scripts do."""
        mask = self.random.choice(["export CUDA_VISIBLE_DEVICES=0", "unset CUDA_VISIBLE_DEVICES",
                                   f"export CUDA_VISIBLE_DEVICES={self.random.randrange(CARDS)}"])
        before, after = self.random.choice([("exec", ""), ("exec timeout 1h", ""), ("", "| cat")])
        self.run_all(f"{before} gpuset run -n {self.random.randint(1, 2)} -- "
                     f"sh -c '{mask}; {self.job(mode='computing')} | cat' {after}")

    def on_demand(self):
        jobs = " & ".join(self.job(f".{i}", "computing") for i in range(3))
        self.run_all(f"exec gpuset run --on-demand -- sh -c '{jobs}; wait'")

    def counted(self):
        self.run_all(f"exec gpuset run -n {self.count()} -- {self.job()}")

    def named(self):
        cards = self.random.sample(range(CARDS), self.random.randint(1, 2))
        self.run_all(f"exec gpuset run -g {','.join(map(str, cards))} -- {self.job()}")

    def impatient(self):
        wait = self.random.choice(["--no-wait", "--wait 50ms"])
        self.call(f"exec gpuset run {wait} -- {self.job()}", statuses=(0, BUSY))

    def supervised(self):
        self.run_all(f"exec gpuset run --cleanup --time-limit 1h -- {self.job()}", recorded=True)

    def shared(self):
        memory = self.random.choice(["", "--mem 10G", "--mem 50G"])
        self.run_all(f"exec gpuset run --share {memory} -- {self.job(mode='shared')}")

    def nested(self):
        inner = "".join(f"gpuset run -- {self.job(f'/{i}')} & p{i}=$!; " for i in range(3))
        self.call(f"exec gpuset run -n 2 -- {self.job()} "
                  f"sh -c '{inner} wait $p0 && wait $p1 && wait $p2'")

    def shell(self):
        self.run_all(f'eval "$(gpuset env --shell sh)" && exec {self.job()}')

    def batch(self):
        sharing = self.random.random() < 0.3
        lines = " ".join(f"'{self.job(f'.{i}', 'shared' if sharing else 'alone')}'"
                         for i in range(4))
        self.run_all(f"printf '%s\\n' {lines} >{self.name}.txt && exec gpuset batch "
                     f"{'--per-gpu 2' if sharing else ''} {self.name}.txt", recorded=True)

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

    def yielding(self):
        self.span = 1
        self.repeatable.append(self.name)
        mode = self.random.choice(["moving", "moving", "yielding"])
        job = self.as_typed(self.job(mode=mode, longest=300))
        self.run_all(f"exec gpuset run --yield -n {self.random.choice([1, 1, 2])} -- {job} "
                     "</dev/null", recorded=True)

    def yielding_batch(self):
        self.span = 1
        lines = " ".join(f"'{self.job(f'.{i}', 'moving', 200)}'" for i in range(3))
        self.repeatable += self.jobs
        self.run_all(f"printf '%s\\n' {lines} >{self.name}.txt && "
                     f"exec gpuset batch --yield {self.name}.txt", recorded=True)

    def lending(self):
        """With a borrower."""
        self.span, card = 3, self.random.randrange(CARDS)
        script = f"(sleep 0.3; exec gpuset run --yield -g {card} --wait 5s -- " \
                 f"{self.job('.1', 'moving', 1500)}) & "
        self.repeatable.append(self.jobs.pop())
        self.run_all(f"{script}exec gpuset run -g {card} --lend 1s -- {self.job(mode='lending')}")

    def turns(self):
        """On one of two cards, so that several meet."""
        self.span = 1
        self.run_all(f"exec gpuset run --turns -g {self.random.randrange(2)} -- " +
                     self.as_typed(self.job(mode='turning', longest=300)))

    def parked(self):
        """`park` and `unpark` are hit, and their owner then unparks the job again."""
        started = self.undisturbed("exec gpuset run --parkable --detach -- " +
                                   self.job("", "parking", 400))
        if started:
            job = re.search(r"^(\d+-\w+) ", started, re.M)[1]
            self.call(f"gpuset park {job} && exec gpuset unpark {job}", statuses=(0, 1))
            self.harmed = False
            self.undisturbed(f"gpuset unpark {job}; exec gpuset wait {job}")
            self.due = self.recorded = self.jobs if not self.harmed else []

    def undisturbed(self, script, **options):
        planned, self.signal = self.signal, None
        output, self.signal = self.call(script, **options), planned
        return output

    def dependent(self):
        mode, name = self.random.choice(["alone", "alone", "failing"]), f"first{self.name}"
        self.dependencies.append((f"{self.name}.1", f"{self.name}.2"))
        output = self.call(f"gpuset run --detach --name {name} -- {self.job('.1', mode)} && "
                           f"{{ gpuset run --after {name} -- {self.job('.2')}; true; }}")
        if output is not None and not self.harmed and SICK not in output:
            self.due = self.jobs[:1 if mode == "failing" else 2]
            self.recorded = self.jobs[:1]

    def edited_batch(self):
        lines, file = [f"'{self.job(f'.{i}')}'" for i in range(6)], f"{self.name}.txt"
        edited = " ".join(self.random.sample(lines[1:], 5))
        self.jobs = self.jobs[1:5]  # the first is dropped, and the last may come too late
        self.run_all(f"printf '%s\\n' {' '.join(lines[:5])} >{file}; "
                     f"(sleep 0.0{self.random.randrange(10)}; printf '%s\\n' {edited} >{file}~; "
                     f"mv {file}~ {file}) & exec gpuset batch {file}", recorded=True)

    def booked(self):
        """Those who book at the same moment ask for the same second on the same card."""
        start = int(time.time()) + 2
        card, when = str(start % CARDS), time.strftime("%FT%TZ", time.gmtime(start))
        if self.call(f"exec gpuset reserve -g {card} --at {when} --for 1s", statuses=(0, BUSY)):
            first = time.monotonic_ns() + start * 10**9 - time.time_ns()
            times = first + 10**7, first + 10**9 - 10**7  # the two clocks are not read at once
            self.reservations.append(Stay(self.name, "booked", self.user, [card], *times))
            known_from = max(times[0], time.monotonic_ns())
            self.closures.append(Closure("booked", card, known_from, times[1], self.user))
        elif time.time() >= start:  # a busy machine took that long to start the command
            self.problems = [found for found in self.problems if "which is past" not in found]

    def close_card(self, why, close, reopen):
        card = str(self.random.randrange(CARDS))
        with ADMINISTRATOR:
            close(card)
            first = time.monotonic_ns()
            time.sleep(self.random.uniform(0.05, 0.3))
            self.closures.append(Closure(why, card, first, time.monotonic_ns()))
            reopen(card)

    def drained(self):
        self.close_card("drained", lambda card: self.machine.gpuset("drain", "-g", card),
                        lambda card: self.machine.gpuset("drain", "--undo", "-g", card))

    def fallen_sick(self):
        self.close_card("sick", lambda card: self.machine.change(f"[gpu {card}]\nrecovery = reset"),
                        lambda card: self.machine.change(f"[gpu {card}]\nrecovery = none"))

    def perform(self):
        self.kind(self)


MIX = {Launch.counted: 30, Launch.scripted: 12, Launch.on_demand: 3,
       Launch.named: 10, Launch.impatient: 10, Launch.supervised: 4,
       Launch.shared: 15, Launch.nested: 5, Launch.shell: 5, Launch.batch: 3, Launch.reserved: 3,
       Launch.yielding: 3, Launch.yielding_batch: 0.4, Launch.lending: 0.2,
       Launch.parked: 1, Launch.dependent: 2, Launch.edited_batch: 1, Launch.booked: 0.3,
       Launch.turns: 2, Launch.drained: 0.4, Launch.fallen_sick: 0.4}
KINDS = {kind.__name__: kind for kind in MIX}

# These name a job, which takes its history.
NEED_HOME = {Launch.parked, Launch.dependent, Launch.reserved}
