"""One timed run of a binary, in an account with a network's delays."""

import json
import resource
import secrets
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from sandbox.launch import Account

NETWORK = {"latency": 0.1, "iam_calls_per_second": 20.0}
NO_DELAY = {"latency": 0.0, "iam_calls_per_second": 0.0}


@dataclass
class Figures:
    seconds: float
    calls: float
    writes: float
    iam_per_second: float
    megabytes: float
    cpu_seconds: float
    open_files: float


class Unsupported(Exception):
    """The binary failed, or lacks a flag."""


class Stack:
    def __init__(self, binary: Path, account: Account, folder: Path, requests: Path) -> None:
        self.binary, self.account, self.requests = binary, account, requests
        self.name = f"b{secrets.token_hex(4)}"
        self.output = folder / self.name

    def create_key(self) -> Figures:
        return self.timed("create-key-pair", "--output-dir", str(self.output))

    def create(self, *flags: str) -> Figures:
        files = ["--output-dir", str(self.output), "--credentials-requests-dir", str(self.requests)]
        return self.timed("create-all", "--name", self.name, "--region", self.account.region, *files, *flags)

    def delete(self, *flags: str) -> Figures:
        return self.timed("delete", "--name", self.name, "--region", self.account.region, *flags)

    def survey(self, command: str, network: dict[str, float] = NETWORK) -> Figures:
        """`list` or `audit`. Many stacks share one key here, since making one for each would take minutes."""
        flags = ["--region", self.account.region]
        if command == "audit":
            accepted = self.output / "accepted.json"
            accepted.write_text(json.dumps([{"id": "shared-key", "reason": "a benchmark", "until": "2999-01-01"}]))
            flags += ["--accept", str(accepted)]
        return self.timed(command, *flags, network=network)

    def add_other_roles(self, count: int) -> None:
        statement = {"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"}
        trust = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
        for index in range(count):
            self.account.admin("iam:CreateRole", RoleName=f"other-{index}", AssumeRolePolicyDocument=trust)

    def timed(self, *arguments: str, network: dict[str, float] = NETWORK) -> Figures:
        if self.account.configure()["calls"]:
            time.sleep(1)  # Lets IAM's rate window empty.
        self.account.configure(calls=[], **network)
        began, cpu_before, silent = time.monotonic(), _cpu_of_children(), subprocess.DEVNULL
        peak, open_files = 0.0, 0
        command = [str(self.binary), "aws", *arguments]
        with subprocess.Popen(command, env=self.account.environment, stdout=silent, stderr=silent) as process:
            while process.poll() is None:
                peak = max(peak, _peak_megabytes(process.pid))
                open_files = max(open_files, _open_files(process.pid))
                time.sleep(0.01)
        seconds, cpu = time.monotonic() - began, _cpu_of_children() - cpu_before
        if process.returncode:
            raise Unsupported(f"`{arguments[0]}` exited {process.returncode}")
        calls = self.account.configure()["calls"]
        served = [call for call in calls if call["status"] != 400]  # Throttled calls did nothing.
        iam = sum(call["action"].startswith("iam:") for call in served)
        return Figures(seconds, len(calls), sum(call["write"] for call in served), iam / seconds, peak, cpu, open_files)


def _peak_megabytes(pid: int) -> float:
    """Linux only. The rusage of a child would count the Python process that it was forked from."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    except OSError:
        return 0
    return next((int(line.split()[1]) / 1024 for line in lines if line.startswith("VmHWM")), 0)


def _open_files(pid: int) -> int:
    try:
        return len(list(Path(f"/proc/{pid}/fd").iterdir()))
    except OSError:
        return 0


def _cpu_of_children() -> float:
    """Of those that have ended, so not of the sandbox."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
