"""Real MPI and a real two-node Slurm, in a network of their own, on simulated machines."""
import socket
import subprocess
from collections import namedtuple

# As CP2K and AMBER do, it takes device `rank mod count`. All have their contexts at the barrier.
PROGRAM = r"""
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#define CUDA(name, ...) \
    if ((status = ((int (*)())dlsym(cuda, #name))(__VA_ARGS__))) \
        return fprintf(stderr, #name " failed with error %d\n", status), 1;
int main(int argc, char **argv)
{
    int rank, count, device, status;
    unsigned char uuid[16];
    char text[40];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    void *cuda = dlopen("libcuda.so.1", RTLD_LAZY), *context;
    CUDA(cuInit, 0) CUDA(cuDeviceGetCount, &count) CUDA(cuDeviceGet, &device, rank % count)
    CUDA(cuDevicePrimaryCtxRetain, &context, device) CUDA(cuDeviceGetUuid, uuid, device)
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < 16; i++)
        sprintf(text + 2 * i, "%02x", uuid[i]);
    printf("%d %s %s\n", rank, text, getenv("GPUSET_LEASE") ? getenv("GPUSET_LEASE") : "none");
    return MPI_Finalize();
}
"""

# MPICH's mpirun can die passing the end of its input to ranks that have ended, so it gets no end.
MPICH_MPIRUN = ("sh", "-ec", 'fifo=$(mktemp -u); mkfifo "$fifo"; exec <>"$fifo"; rm "$fifo"; '
                'exec "$0" "$@"', "mpirun.mpich")

Mpi = namedtuple("Mpi", "name mpirun srun")
MPIS = [Mpi("openmpi", ("mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"), "--mpi=pmix"),
        Mpi("mpich", MPICH_MPIRUN, "--mpi=pmi2")]
MPI_PROGRAMS = ("mpirun.openmpi", "mpicc.openmpi", "mpirun.mpich", "mpicc.mpich", "ip")
SLURM_PROGRAMS = ("slurmctld", "slurmd", "sbatch", "ip")


def compile_program(programs, mpi):
    program = programs / f"app.{mpi.name}"
    if not program.exists():
        subprocess.run([f"mpicc.{mpi.name}", "-x", "c", "-", "-o", program, "-ldl"], input=PROGRAM,
                       text=True, check=True)
    return program


def cards_of(machine, prefix=""):
    """Names for the UUIDs that the program prints."""
    return {gpu["uuid"][4:].replace("-", ""): prefix + gpu["label"] for gpu in machine.gpus()}


def read_reports(output, cards):
    """The card of each rank in turn, and the set of their leases."""
    reports = sorted((int(rank), cards[uuid], lease)
                     for rank, uuid, lease in map(str.split, output.splitlines()))
    return [card for _, card, _ in reports], {lease for _, _, lease in reports}


def private_network(machine):
    """The words that run a command there. Both mpiruns listen on all addresses."""
    keeper = machine.spawn("unshare", "-n", "sh", "-ec", "ip link set lo up; "
                           "ip addr add 127.0.0.2/8 dev lo; echo; exec cat")
    keeper.line()
    machine.env.update(OMPI_MCA_oob_tcp_if_include="lo", OMPI_MCA_btl_tcp_if_include="lo",
                       OMPI_MCA_pml="ob1", OMPI_MCA_btl="self,tcp", OMPI_MCA_osc="^ucx",
                       OMPI_MCA_mpi_yield_when_idle="1", UCX_TLS="self,posix",
                       OMPI_MCA_odls_base_sigkill_timeout="0",
                       HWLOC_COMPONENTS="-gl,-opencl,-nvml,-cuda")
    return ("nsenter", f"--net=/proc/{keeper.pid}/ns/net")


def other_uuids(count):
    """For a second machine's file."""
    return "".join(f"[gpu {i}]\nuuid = GPU-b{i:07x}-0000-4000-8000-000000000000\n"
                   for i in range(count))


def in_place_of(machine, other):
    """Words that run a command as if on `other`, with the variables of `machine` forwarded."""
    return ("unshare", "-m", "sh", "-ec", 'mount --bind "$0" "$GPUSET_SIM"; exec "$@"',
            other.env["GPUSET_SIM"])


SETTINGS = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthType=auth/none
CredType=cred/none
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
TmpFS={folder}/%n
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
MailProg=/bin/true
GresTypes=gpu
{more}
NodeName=DEFAULT CPUs=8 Sockets=1 CoresPerSocket=8 Gres=gpu:gtx:4
NodeName=n1 NodeAddr=127.0.0.1 NodeHostname=localhost Port=17001
NodeName=n2 NodeAddr=127.0.0.1 NodeHostname=localhost Port=17002
PartitionName=all Nodes=ALL Default=YES
"""


class Cluster:
    """Nodes n1 and n2 have four cards each. Commands are typed on n1, and see its folder."""

    def __init__(self, simulate, text="", settings=""):
        self.n1, self.n2 = simulate("lab", text), simulate("lab", text + "\n" + other_uuids(4))
        self.cards = {**cards_of(self.n1, "n1:"), **cards_of(self.n2, "n2:")}
        self.folder = self.n1.folder
        self.inside = private_network(self.n1)
        folder = self.folder / "slurm"
        for name in ("state", "n1", "n2"):
            (folder / name).mkdir(parents=True)
        (folder / "slurm.conf").write_text(SETTINGS.format(
            host=socket.gethostname().split(".")[0], folder=folder, more=settings))
        (folder / "gres.conf").write_text(f"Name=gpu Type=gtx File={folder}/nvidia[0-3]\n")
        self.n1.sh("for i in 0 1 2 3; do mknod slurm/nvidia$i c 1 3; done")
        self.n1.env["SLURM_CONF"] = str(folder / "slurm.conf")
        # Slurm 22.05's default fence lets n2's ranks leave MPI_Init early, and their first message
        # crashes a rank of Open MPI that is not ready for it.
        self.n1.env["SLURM_PMIX_FENCE"] = "ring"
        for name, *words in (("controller", "slurmctld", "-Dc"), ("n1", "slurmd", "-DN", "n1"),
                             ("n2", *in_place_of(self.n1, self.n2), "slurmd", "-DN", "n2")):
            self.spawn("sh", "-c", 'exec "$@" >$0 2>&1', f"slurm/{name}.log", *words,
                       env={"LD_LIBRARY_PATH": None})
            # A client that comes too early sleeps a second before it tries again.
            self.n1.until(lambda: ":6817" in self.call("ss", "-ltn").stdout, "the controller")
        self.n1.until(lambda: self.call("sinfo", "-h", "-t", "idle", "-o", "%D").stdout == "2\n",
                      "both nodes")

    def call(self, *words, **options):
        return self.n1.call(*self.inside, *words, **options)

    def spawn(self, *words, **options):
        return self.n1.spawn(*self.inside, *words, **options)

    def queue(self, fields="%T"):
        return self.call("squeue", "-h", "-r", "-o", fields).stdout.splitlines()

    def close(self):
        """Steps outlive their node's daemon, so they go first."""
        self.call("scancel", "--partition=all")
        self.n1.until(lambda: not self.queue(), "Slurm's jobs to end")
