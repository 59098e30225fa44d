import base64
import json
import os
import secrets
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from sandbox.cluster import Cluster, core, wait_until
from sandbox.launch import Account, running

REQUESTS = Path(__file__).resolve().parents[2] / "testdata/requests"
WHO_AM_I = "import boto3; print(boto3.client('sts', 'eu-central-1').get_caller_identity()['Arn'])"


class Stack:
    def __init__(self, sandbox, folder):
        self.account, self.name, self.folder = Account(sandbox), f"e{secrets.token_hex(4)}", folder
        self.out = folder / "out"
        self.environment = self.account.environment | {"KUBECONFIG": str(folder / "kubeconfig")}
        self.requests = ["--credentials-requests-dir", str(REQUESTS)]
        self.identity = ["--name", self.name, "--region", self.account.region]

    def start(self, *arguments):
        command = [os.environ["CREDSTRAP"], *map(str, arguments), "--output-dir", self.out, "--timeout=2m"]
        pipe = subprocess.PIPE
        return subprocess.Popen(command, env=self.environment, stdout=pipe, stderr=pipe, text=True)

    def run(self, *arguments, code=0):
        """Return stdout and stderr."""
        with self.start(*arguments) as process:
            output = process.communicate()
        assert process.returncode == code, output
        # A token's claims begin so. A random kid may hold `eyJ` too, but not after a dot.
        assert "PRIVATE KEY" not in str(output) and ".eyJ" not in str(output)
        return output

    def kill_when(self, condition, *arguments):
        with self.start(*arguments) as process:
            try:
                wait_until(lambda: condition() or process.poll() is not None)
                assert process.poll() is None, process.stderr.read()
            finally:
                process.kill()

    def kill_at(self, rule, *arguments):
        self.account.configure(rules=[rule])
        self.kill_when(lambda: self.account.configure()["frozen"], *arguments)
        self.account.configure(rules=[], frozen=False)

    def interrupts(self, rule, *arguments):
        """Whether the rule kills the command, or makes it fail."""
        self.account.configure(rules=[rule])
        with self.start(*arguments) as process:
            wait_until(lambda: self.account.configure()["frozen"] or process.poll() is not None)
            process.kill()
        self.account.configure(rules=[], frozen=False)
        return process.returncode != 0

    def published(self):
        return self.account.fetch(f"{self.issuer}/keys.json")

    def assumed_role(self, cluster, namespace, token):
        """Log in as an operator does: an AWS SDK reads the live Secret's credentials file."""
        text = base64.b64decode(cluster.get("-n", namespace, "secret", "aws")["data"]["credentials"]).decode()
        (self.folder / "token").write_text(token)
        mounted = text.replace("/var/run/secrets/openshift/serviceaccount", str(self.folder))
        (self.folder / "credentials").write_text(mounted)
        environment = {name: value for name, value in self.environment.items() if "ACCESS_KEY" not in name}
        environment["AWS_SHARED_CREDENTIALS_FILE"] = str(self.folder / "credentials")
        result = subprocess.run([sys.executable, "-c", WHO_AM_I], env=environment, capture_output=True, text=True)
        assert result.returncode == 0 or "InvalidIdentityToken" in result.stderr, result.stderr
        return result.stdout.split("/")[1] if result.returncode == 0 else None


@pytest.fixture(scope="session")
def sandbox():
    with running() as environment:
        yield environment


@pytest.fixture
def new_stack(sandbox, tmp_path):
    return Stack(sandbox, tmp_path)


@pytest.fixture
def stack(new_stack):
    stack = new_stack
    stdout, _ = stack.run("create-all", *stack.identity, *stack.requests, "--create-private-s3-bucket", "--json")
    stack.issuer, stack.provider = (json.loads(stdout)[field] for field in ("issuer", "provider_arn"))
    return stack


@contextmanager
def running_cluster(stack, issuer, keys, **options):
    """With the key pair in the folder `keys`, and the requests' namespaces and service accounts."""
    cluster = Cluster(stack.folder, stack.environment, issuer)
    try:
        cluster.start(keys / "serviceaccount-signer.private", [keys / "serviceaccount-signer.public"], **options)
        objects = []
        for spec in (yaml.safe_load(path.read_text())["spec"] for path in REQUESTS.iterdir()):
            namespace = spec["secretRef"]["namespace"]
            objects.append(core("Namespace", namespace))
            objects += [core("ServiceAccount", name, namespace) for name in spec["serviceAccountNames"]]
        cluster.apply(*objects)
        yield cluster
    finally:
        cluster.stop()


@pytest.fixture
def cluster(stack):
    """Started with the generated key and issuer."""
    with running_cluster(stack, stack.issuer, stack.out) as cluster:
        yield cluster
