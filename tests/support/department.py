"""A simulated machine whose users and groups have names, in a private copy of /etc and /usr."""
from pathlib import Path

from harness import ALICE, BOB, CAROL, DAVE, ROOT, Host

NAMES = {ALICE: "alice", BOB: "bob", CAROL: "carol", DAVE: "dave"}
GROUPS = "students:x:62001:alice,bob\nthesis:x:62002:bob\noperators:x:62003:carol,dave\n"

SET_UP = f"""mkdir layers && mount -t tmpfs none layers
for top in etc usr; do
    mkdir layers/$top layers/$top.work
    mount -t overlay none -o lowerdir=/$top,upperdir=layers/$top,workdir=layers/$top.work /$top
done
rm -rf /etc/gpuset.conf* /usr/share/gpuset
mkdir /usr/share/gpuset && install -m 644 '{ROOT}/packaging/login.sh' /usr/share/gpuset
printf %s "$1" >>/etc/passwd; printf %s "$2" >>/etc/group
echo ready; exec cat"""


class Department(Host):
    """alice and bob are students, bob writes a thesis, and carol and dave are operators."""

    def __init__(self, machine):
        users = "".join(f"{name}:x:{uid}:{uid}::/:/bin/sh\n" for uid, name in NAMES.items())
        keeper = machine.spawn("unshare", "-m", "sh", "-ec", SET_UP, "sh", users, GROUPS)
        keeper.line()
        super().__init__({**machine.env, "GPUSET_CONFIG": None}, machine.folder)
        self.jobs, self.change = machine.jobs, machine.change
        self.etc = Path(f"/proc/{keeper.pid}/root/etc")
        self.enter = ("nsenter", "-t", keeper.pid, "-m", f"--wdns={self.folder}")

    def _options(self, user, env):
        options = super()._options(user, env)
        return {"env": options["env"], "cwd": options["cwd"]}

    def _words(self, words, user):
        login = ("setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups") if user else ()
        return super()._words((*self.enter, *login, *words), user)

    def configure(self, text, name="gpuset.conf"):
        """Replaces the file at one stroke, as an editor does."""
        path = self.etc / name
        path.parent.mkdir(exist_ok=True)
        (self.etc / "draft").write_bytes(text if isinstance(text, bytes) else text.encode())
        (self.etc / "draft").rename(path)

    def rules(self, user):
        return {rule["key"]: rule["value"] for rule in self.json("doctor", user=user)["rules"]}

    def findings(self, **options):
        return {found["id"]: found["cause"]
                for found in self.json("doctor", status=None, **options)["findings"]}

    def forge(self, original, owner, **keys):
        """A user's hand-written copy of a record."""
        copy = original.with_name("1-fergedd." + original.name.split(".", 1)[1])
        keys = {"id": "1-fergedd", **keys}
        self.call("tee", copy, user=owner,
                  input=original.read_text() + "".join(f"{k}={v}\n" for k, v in keys.items()))
        return copy
