"""Times `diagnose` on a real API server with many pods."""

import json
from collections.abc import Iterator

from sandbox.cluster import Cluster, Object, core

from .measure import Figures, Stack

ACCOUNTS = 100
PODS_OF_EACH = 20
TOKENS = "/var/run/secrets/eks.amazonaws.com/serviceaccount"


def scenarios(stack: Stack) -> Iterator[tuple[str, Figures]]:
    policy = {"Statement": [{"Effect": "Allow", "Action": "sqs:*", "Resource": "*"}]}
    workloads = {f"shop/app-{index}": {"policy-file": policy} for index in range(ACCOUNTS)}
    stack.output.mkdir()
    file = stack.output / "stack.yaml"
    file.write_text(json.dumps({"platform": "kubernetes", "workloads": workloads}))
    region = ["--region", stack.account.region]
    stack.timed("create-all", "--name", stack.name, *region, "-f", str(file), "--output-dir", str(stack.output))

    issuer = f"https://{stack.name}-oidc.s3.{stack.account.region}.amazonaws.com"
    cluster = Cluster(stack.output, stack.account.environment, issuer)
    key = stack.output / "serviceaccount-signer"
    try:
        cluster.start(key.with_suffix(".private"), [key.with_suffix(".public")], is_openshift=False)
        cluster.apply(core("Namespace", "shop"))
        cluster.kubectl("create", "-f", str(stack.output / "workloads/shop"))
        pods = [pod(stack, index, copy) for index in range(ACCOUNTS) for copy in range(PODS_OF_EACH)]
        cluster.kubectl("create", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": pods}))
        flags = [*region, "--kubeconfig", str(cluster.kubeconfig)]
        yield f"`diagnose`, {len(pods):,} pods with {ACCOUNTS} roles", stack.timed("diagnose", *flags)
        yield "`diagnose`, one pod", stack.timed("diagnose", "shop/app-0-0", *flags)
    finally:
        cluster.stop()


def pod(stack: Stack, index: int, copy: int) -> Object:
    """As the identity webhook leaves it."""
    role = f"arn:aws:iam::{stack.account.id}:role/{stack.name}-shop-app-{index}"
    variables = {"AWS_ROLE_ARN": role, "AWS_WEB_IDENTITY_TOKEN_FILE": f"{TOKENS}/token"}
    container = {
        "name": "main",
        "image": "none",
        "env": [{"name": name, "value": value} for name, value in variables.items()],
        "volumeMounts": [{"name": "token", "mountPath": TOKENS}],
    }
    source = {"serviceAccountToken": {"audience": "sts.amazonaws.com", "path": "token"}}
    volume = {"name": "token", "projected": {"sources": [source]}}
    spec = {"serviceAccountName": f"app-{index}", "containers": [container], "volumes": [volume]}
    return core("Pod", f"app-{index}-{copy}", "shop", spec=spec)
