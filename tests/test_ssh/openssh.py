"""The real OpenSSH programs, kept from the user's and the system's configuration, keys and agent."""

import contextlib
import os
import subprocess

TIMEOUT = 120


class Key:
    def __init__(self, path, *options):
        subprocess.run(["ssh-keygen", "-q", "-N", "", "-f", path, *(options or ("-t", "ed25519"))], check=True)
        self.path = path
        self.public = path.with_suffix(".pub").read_text()
        listed = subprocess.run(["ssh-keygen", "-lf", path], check=True, capture_output=True, text=True)
        self.fingerprint = listed.stdout.split()[1]

    def certify(self, key, *options):
        subprocess.run(["ssh-keygen", "-q", "-s", self.path, "-I", "test", *options, f"{key.path}.pub"], check=True)
        return key


class Login:
    """One user at the gateway's SSH port, which is the host `box`."""

    def __init__(self, status, username, key):
        host, port = status.listen_address.split(":")
        assert host == "127.0.0.1"
        known_hosts, self._config = key.path.with_suffix(".hosts"), key.path.with_suffix(f".{username}.config")
        known_hosts.write_text(f"[{host}]:{port} {status.gateway_public_key}\n")
        self._config.write_text(
            f"HostName {host}\nPort {port}\nUser {username}\nIdentityFile {key.path}\nIdentitiesOnly yes\n"
            f"IdentityAgent none\nUserKnownHostsFile {known_hosts}\nGlobalKnownHostsFile none\n"
            "StrictHostKeyChecking yes\nBatchMode yes\nExitOnForwardFailure yes\n"
        )
        self._environment = {"PATH": os.environ["PATH"], "TERM": "vt100"}

    def run(self, program, *arguments, code=0, input=b""):
        command = [program, "-F", self._config, *arguments]
        result = subprocess.run(command, input=input, capture_output=True, env=self._environment, timeout=TIMEOUT)
        assert result.returncode == code, result.stderr.decode(errors="replace")
        return result

    def says(self, line):
        return self.run("ssh", "box", line).stdout.decode().strip()

    def is_refused(self):
        return b"Permission denied (publickey)" in self.run("ssh", "box", "true", code=255).stderr

    def sftp(self, *lines, code=0):
        result = self.run("sftp", "-b", "-", "box", input="\n".join(lines).encode(), code=code)
        return (result.stdout + result.stderr).decode(errors="replace")

    @contextlib.contextmanager
    def started(self, *arguments, **pipes):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | pipes
        with subprocess.Popen(["ssh", "-F", self._config, *arguments], env=self._environment, **pipes) as process:
            try:
                yield process
            finally:
                process.kill()

    @contextlib.contextmanager
    def session(self, *options):
        """A `cat` that is known to run."""
        with self.started(*options, "box", "cat") as process:
            assert echoes(process), process.stderr.read()
            yield process


def echoes(process):
    process.stdin.write(b"hello\n")
    process.stdin.flush()
    return process.stdout.readline() == b"hello\n"


def parting_words(process):
    assert process.wait(TIMEOUT) == 255
    return process.stderr.read().decode()
