"""Times ccoctl-compatible binaries against the sandbox, and prints a Markdown table for each."""

import argparse
import json
import statistics
import tempfile
from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from pathlib import Path

from sandbox import release
from sandbox.launch import Account, running

from . import diagnosis, scale
from .fleet import Fleet
from .measure import Figures, Stack, Unsupported

PRIVATE = "--create-private-s3-bucket"
TESTDATA = Path(__file__).resolve().parents[2] / "testdata/requests"


@dataclass
class Scenarios:
    binary: Path
    sandbox: dict[str, str]
    folder: Path
    requests: Path
    deploy: float

    def table(self) -> list[tuple[str, int, Callable[[], Figures]]]:
        """Title, number of runs, and one run."""
        return [
            ("public create, key present", 3, lambda: self.with_key().create()),
            ("public create from a release image", 3, self.from_a_release),
            ("private create, beyond the deployment", 1, self.private_create),
            ("private create with `--no-wait`", 3, lambda: self.slow_cloudfront().create(PRIVATE, "--no-wait")),
            ("unchanged private rerun", 3, self.rerun),
            ("delete among 500 other roles", 1, self.crowded_delete),
            ("private delete with `--no-wait`", 3, self.quick_delete),
            ("public create, 60 requests", 3, self.many_requests),
            ("new 4096-bit key", 41, lambda: self.stack().create_key()),
            ("`list`, 50 stacks", 3, lambda: self.fleet.first.survey("list")),
            ("`audit`, 50 stacks", 3, lambda: self.fleet.first.survey("audit")),
            ("`plan`, 20 stack files", 3, lambda: self.fleet.plan()),
        ]

    def stack(self) -> Stack:
        return Stack(self.binary, Account(self.sandbox), self.folder, self.requests)

    @cached_property
    def fleet(self) -> Fleet:
        return Fleet(self.binary, Account(self.sandbox), self.folder, self.requests)

    def with_key(self) -> Stack:
        stack = self.stack()
        stack.create_key()
        return stack

    @cached_property
    def large_release(self) -> dict[str, str]:
        """With 100 MB of base layers, and 900 other manifests of 30 MB in all."""
        fields = {
            f"field{index}": f"What field {index} is for, told at some length and in full." for index in range(500)
        }
        others = {f"other-{index}.json": json.dumps({"kind": "ConfigMap", "data": fields}) for index in range(900)}
        requests = {path.name: path.read_text() for path in self.requests.iterdir()}
        return dict(Account(self.sandbox).publish_release(manifests=others | requests, base_megabytes=100))

    def from_a_release(self) -> Figures:
        stack, served = self.with_key(), self.large_release
        config = stack.output / "install-config.yaml"
        config.write_text(json.dumps(release.install_config(stack.name, stack.account.region, served["host"])))
        source = ["--install-config", str(config), "--release-image", served["image"]]
        return stack.timed("create-all", *source, "--output-dir", str(stack.output))

    def slow_cloudfront(self) -> Stack:
        stack = self.stack()
        stack.account.configure(deploy_seconds=self.deploy)
        return stack

    def private_create(self) -> Figures:
        figures = self.slow_cloudfront().create(PRIVATE)
        return replace(figures, seconds=figures.seconds - self.deploy)

    def rerun(self) -> Figures:
        stack = self.stack()
        stack.create(PRIVATE)
        return stack.create(PRIVATE)

    def crowded_delete(self) -> Figures:
        stack = self.stack()
        stack.create()
        stack.add_other_roles(500)
        return stack.delete()

    def quick_delete(self) -> Figures:
        stack = self.with_key()
        stack.create(PRIVATE)
        stack.account.configure(deploy_seconds=self.deploy)
        return stack.delete("--no-wait")

    def many_requests(self) -> Figures:
        stack = self.with_key()
        stack.requests = self.folder / f"{stack.name}-requests"
        stack.requests.mkdir()
        for index in range(60):
            (stack.requests / f"{index}.yaml").write_text(json.dumps(request(f"team-{index}")))
        return stack.create()


def request(namespace: str) -> dict[str, object]:
    version = "cloudcredential.openshift.io/v1"
    statement = {"effect": "Allow", "action": ["ec2:DescribeInstances"], "resource": "*"}
    spec = {
        "secretRef": {"namespace": namespace, "name": "aws"},
        "serviceAccountNames": ["operator"],
        "providerSpec": {"apiVersion": version, "kind": "AWSProviderSpec", "statementEntries": [statement]},
    }
    return {"apiVersion": version, "kind": "CredentialsRequest", "metadata": {"name": namespace}, "spec": spec}


def median_cells(runs: int, run: Callable[[], Figures]) -> str:
    try:
        columns = zip(*(astuple(run()) for _ in range(runs)), strict=True)
        middle = Figures(*map(statistics.median, columns))
        calls = f"{middle.calls:.0f} | {middle.writes:.0f} | {middle.iam_per_second:.1f}"
        return f"{middle.seconds:.2f} | {calls} | {middle.megabytes:.0f}"
    except Unsupported as reason:
        return f"{reason} | | | |"


def print_times(scenarios: Scenarios) -> None:
    print("| scenario | runs | seconds | calls | writes | IAM calls/s | peak MB |\n" + "|---" * 7 + "|")
    for title, runs, run in scenarios.table():
        print(f"| {title} | {runs} | {median_cells(runs, run)} |", flush=True)


def print_scale(scenarios: Scenarios) -> None:
    print("| scenario | CPU seconds | calls | peak MB | open files |\n" + "|---" * 5 + "|")
    for title, run in scale.scenarios(scenarios.stack):
        print(f"| {title} | {run.cpu_seconds:.2f} | {run.calls} | {run.megabytes:.0f} | {run.open_files} |", flush=True)


def print_diagnoses(scenarios: Scenarios) -> None:
    print("| scenario | seconds | calls | peak MB |\n" + "|---" * 4 + "|")
    for title, run in diagnosis.scenarios(scenarios.stack()):
        print(f"| {title} | {run.seconds:.2f} | {run.calls} | {run.megabytes:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("binaries", nargs="+", type=Path)
    parser.add_argument("--deploy", type=float, default=45, help="CloudFront's deployment time, in seconds")
    parser.add_argument("--requests", type=Path, default=TESTDATA, help="a directory of CredentialsRequests")
    parser.add_argument("--scale", action="store_true", help="measure how the cost grows, instead of times")
    parser.add_argument("--cluster", action="store_true", help="measure diagnose on a real API server instead")
    options = parser.parse_args()
    with running() as sandbox, tempfile.TemporaryDirectory() as folder:
        for binary in options.binaries:
            print(f"\n{binary}\n")
            scenarios = Scenarios(binary.resolve(), sandbox, Path(folder), options.requests, options.deploy)
            report = print_diagnoses if options.cluster else print_scale if options.scale else print_times
            report(scenarios)


main()
