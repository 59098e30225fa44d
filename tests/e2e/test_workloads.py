"""A cluster that is not OpenShift keeps its own key, and an AWS SDK logs in as its pods would."""

import json
import subprocess
import sys

from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ec

from conftest import WHO_AM_I, running_cluster

KUBEADM = "https://kubernetes.default.svc.cluster.local"
ANNOTATION = "eks.amazonaws.com/role-arn"
POLICY = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "route53:*", "Resource": "*"}]}


def write_key(folder, curve):
    key = ec.generate_private_key(curve())
    private = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.TraditionalOpenSSL, pem.NoEncryption())
    public = key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo)
    paths = [folder / f"serviceaccount-signer.{half}" for half in ("private", "public")]
    for path, content in zip(paths, (private, public), strict=True):
        path.write_bytes(content)
    return paths


def annotations(cluster):
    return cluster.get("-n", "dns", "serviceaccount", "operator")["metadata"]["annotations"]


def pods_role(stack, cluster):
    """With the two variables that the pod identity webhook sets."""
    (stack.folder / "token").write_text(cluster.token("dns", "operator", "sts.amazonaws.com"))
    environment = {name: value for name, value in stack.environment.items() if "ACCESS_KEY" not in name}
    environment["AWS_ROLE_ARN"] = annotations(cluster)[ANNOTATION]
    environment["AWS_WEB_IDENTITY_TOKEN_FILE"] = str(stack.folder / "token")
    result = subprocess.run([sys.executable, "-c", WHO_AM_I], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.split("/")[1]


def test_from_a_vendors_policy_to_a_login(new_stack):
    stack, policy = new_stack, new_stack.folder / "policy.json"
    policy.write_text(json.dumps(POLICY))
    private, public = write_key(stack.folder, ec.SECP521R1)
    add = ("workloads", "add", "dns/operator", "--policy-file", policy)
    with running_cluster(stack, KUBEADM, stack.folder, is_openshift=False) as cluster:
        flags, _ = stack.run(
            "create-all", *stack.identity, "--platform=kubernetes", "--keys-from-cluster", "--kubeconfig"
        )
        issuers = [line.removeprefix("--service-account-issuer=") for line in flags.splitlines()]
        assert issuers[1:] == [KUBEADM] and not list(stack.out.rglob("*.private"))
        assert "not this stack's" in stack.run(*add, "--kubeconfig", code=1)[1]

        cluster.issuers = issuers
        cluster.restart_api_server(private, [public])
        stack.run(*add, "--kubeconfig")
        assert pods_role(stack, cluster) == f"{stack.name}-dns-operator"
        assert "passed   login of the workload" in stack.run("verify", "--kubeconfig")[0]

        write_key(stack.folder, ec.SECP384R1)
        cluster.restart_api_server(private, [public])
        stack.run("keys", "add", "--keys-from-cluster", "--kubeconfig")
        discovery = stack.account.fetch(f"{issuers[0]}/.well-known/openid-configuration")
        assert discovery["id_token_signing_alg_values_supported"] == ["ES384", "ES512"]
        assert pods_role(stack, cluster) == f"{stack.name}-dns-operator"

        stack.run("workloads", "remove", "dns/operator", "--kubeconfig")
        assert ANNOTATION not in annotations(cluster)
        stack.run(*add)
        cluster.kubectl("apply", "-f", stack.out / "workloads/dns/operator.yaml")
        assert pods_role(stack, cluster) == f"{stack.name}-dns-operator"
