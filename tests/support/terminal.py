"""A real terminal for tests: a shell in a tmux server of its own."""
import itertools
import shlex

from gpu_processes import children

SERIALS = itertools.count()


class Terminal:
    """Terminal(host).enter("gpuset top"). Mark the test with needs("tmux")."""

    def __init__(self, host, width=80, height=24, shell=("sh",), user=None, env=None):
        self.host = host
        self.options = {"user": user, "env": {"PS1": "$ ", "SHELL": "/bin/sh", **(env or {})}}
        self.socket = host.folder / f"tmux.{next(SERIALS)}"
        # In the foreground, so that the server ends with the host's other jobs.
        self.server = host.spawn("tmux", "-f", "/dev/null", "-S", self.socket, "-D", **self.options)
        # Its socket exists before it listens.
        host.until(lambda: self.tmux("show", "-s", status=None), "tmux to answer")
        self.tmux("set", "-g", "status", "off", ";", "set", "-s", "escape-time", 0, ";",
                  "new-session", "-d", "-x", width, "-y", height, "exec " + shlex.join(shell))
        self.shell = int(self.ask("pane_pid"))
        host.until(lambda: self.text().strip(), "a prompt")

    def tmux(self, *words, status=0):
        return self.host.call("tmux", "-u", "-N", "-S", self.socket, *words, status=status,
                              **self.options).stdout

    def ask(self, variable):
        """One of tmux's format variables, such as alternate_on."""
        return self.tmux("display", "-p", f"#{{{variable}}}").strip()

    def text(self, *flags):
        return self.tmux("capture-pane", "-p", *flags)

    def press(self, *keys):
        """By tmux's names: "q", "Down", "C-c"."""
        self.tmux("send-keys", *keys)

    def enter(self, line):
        self.tmux("send-keys", "-l", "--", line + "\n")

    def resize(self, width, height):
        self.tmux("resize-window", "-x", width, "-y", height)

    def until(self, condition):
        """Waits until the screen's text meets the condition, and returns that text."""
        try:
            return self.host.until(lambda: condition(text := self.text()) and text)
        except AssertionError:
            raise AssertionError(f"the screen stayed at:\n{self.text()}") from None

    def shows(self, *texts):
        return self.until(lambda screen: all(text in screen for text in texts))

    def child(self):
        """The PID of the one command that the shell is running."""
        [command] = children(self.shell)
        return command
