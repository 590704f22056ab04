"""Other machines, behind a real sshd in a private network namespace."""
import shlex
import shutil
from pathlib import Path


class Servers:
    """One sshd. Each host name has a key of its own, which decides what a login there runs."""

    def __init__(self, client):
        self.client, self.folder = client, client.folder
        self.make_key("host")
        (self.folder / "known").write_text(f"server {(self.folder / 'host.pub').read_text()}")
        (self.folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:22022\nHostKey {self.folder}/host\nPidFile none\n"
            f"AuthorizedKeysFile {self.folder}/authorized\nStrictModes no\nUsePAM no\n"
            f"AuthenticationMethods publickey\nPermitUserRC no\nSetEnv HOME={self.folder}\n"
            "KexAlgorithms curve25519-sha256\n")
        (self.folder / "ssh_config").write_text(
            "Host dead\nPort 22023\nHost *\nHostName 127.0.0.1\nPort 22022\nHostKeyAlias server\n"
            f"IdentityFile {self.folder}/%n\nIdentitiesOnly yes\nIdentityAgent none\n"
            f"UserKnownHostsFile {self.folder}/known\n")
        (self.folder / "ssh").write_text(
            f'#!/bin/sh\nexec {shutil.which("ssh")} -F {self.folder}/ssh_config "$@"\n')
        (self.folder / "ssh").chmod(0o755)
        client.env["PATH"] = f"{self.folder}:{client.env['PATH']}"
        Path("/run/sshd").mkdir(exist_ok=True)
        sshd = client.spawn("unshare", "-n", "sh", "-c", "ip link set lo up && "
                            f"exec /usr/sbin/sshd -De -f {self.folder}/sshd_config")
        sshd.says("Server listening")
        self.inside = ("nsenter", "-t", sshd.pid, "-n")
        self.ls_words = (*self.inside, "gpuset", "ls", "--hosts")

    def make_key(self, name):
        self.client.call("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / name)

    def add(self, name, script):
        self.make_key(name)
        (self.folder / f"{name}.sh").write_text(script)
        with (self.folder / "authorized").open("a") as keys:
            keys.write(f'command="sh {self.folder}/{name}.sh" '
                       + (self.folder / f"{name}.pub").read_text())

    def add_machine(self, name, machine, first=""):
        variables = shlex.join(f"{key}={value}" for key, value in machine.env.items())
        self.add(name, f'{first}\nexec env {variables} sh -c "$SSH_ORIGINAL_COMMAND"')

    def ls(self, *words, **options):
        return self.client.call(*self.ls_words, *words, **options)
