"""A real etcd and kube-apiserver on loopback, with small stand-ins for OpenShift's kinds."""

import json
import secrets
import socket
import subprocess
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

Object = dict[str, Any]

OPENSHIFTS_OWN = "https://kubernetes.default.svc"
CRDS = [
    ("config.openshift.io", "Authentication"),
    ("config.openshift.io", "ClusterVersion"),
    ("config.openshift.io", "Infrastructure"),
    ("operator.openshift.io", "CloudCredential"),
    ("operator.openshift.io", "KubeAPIServer"),
    ("cloudcredential.openshift.io", "CredentialsRequest"),
    ("cert-manager.io", "ClusterIssuer"),
]


_RESERVATIONS: list[socket.socket] = []


def reserve_port() -> int:
    """It stays bound, so the kernel gives it to nobody else. A server that sets SO_REUSEADDR can still listen there."""
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind(("127.0.0.1", 0))
    _RESERVATIONS.append(reservation)
    return reservation.getsockname()[1]


def wait_until(condition: Callable[[], object], seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.1)


class Cluster:
    def __init__(self, folder: Path, environment: dict[str, str], issuer: str) -> None:
        self.folder, self.environment = folder, environment
        self.issuers = [issuer]  # The first one signs.
        self.port, self.etcd_url = reserve_port(), f"http://127.0.0.1:{reserve_port()}"
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        token = secrets.token_hex(16)
        (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n{token[::-1]},developer,2\n")
        server = {"server": f"https://127.0.0.1:{self.port}", "insecure-skip-tls-verify": True}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
            "current-context": "test",
        }
        self.kubeconfig = folder / "kubeconfig"
        self.kubeconfig.write_text(json.dumps(config))
        # This user has only the rights that a test grants.
        self.developers_kubeconfig = folder / "developer"
        self.developers_kubeconfig.write_text(json.dumps(config).replace(token, token[::-1]))

    def start(self, signing_key: Path, public_keys: Iterable[Path], is_openshift: bool = True) -> None:
        peer = f"http://127.0.0.1:{reserve_port()}"
        self._spawn(
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={self.etcd_url}",
            f"--advertise-client-urls={self.etcd_url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )
        self.restart_api_server(signing_key, public_keys)
        if is_openshift:
            self.apply(*(self._crd(group, kind) for group, kind in CRDS))
            self.kubectl("wait", "--for=condition=Established", "crd", "--all")
            self.apply(custom("Infrastructure", "cluster", status={"platformStatus": {"type": "AWS"}}))
            self.set_issuer("" if self.issuers == [OPENSHIFTS_OWN] else self.issuers[0])

    def restart_api_server(self, signing_key: Path, public_keys: Iterable[Path]) -> None:
        self._stop("kube-apiserver")
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers={self.etcd_url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            f"--cert-dir={self.folder / 'certs'}",
            "--endpoint-reconciler-type=none",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.0.0.0/24",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            *(f"--service-account-issuer={issuer}" for issuer in self.issuers),
            f"--service-account-signing-key-file={signing_key}",
            *(f"--service-account-key-file={path}" for path in public_keys),
        )
        wait_until(lambda: self.kubectl("get", "--raw=/readyz", check=False) == "ok")

    def start_controllers(self) -> None:
        """The real kube-controller-manager, so that a Deployment gets its pods."""
        self._spawn(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            "--controllers=deployment,replicaset",
            "--leader-elect=false",
            "--secure-port=0",
        )

    def stop(self) -> None:
        for name in list(self.processes):
            self._stop(name)

    def kubectl(self, *arguments: str, stdin: str | None = None, check: bool = True) -> str:
        command = ["kubectl", f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder / 'cache'}", *arguments]
        result = subprocess.run(command, input=stdin, env=self.environment, capture_output=True, text=True)
        assert result.returncode == 0 or not check, result.stderr
        return result.stdout.strip()

    def get(self, *arguments: str) -> Any:
        return json.loads(self.kubectl("get", *arguments, "--ignore-not-found", "-o", "json") or "null")

    def apply(self, *objects: Object) -> None:
        self.kubectl("apply", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))

    def token(self, namespace: str, account: str, audience: str = "openshift", check: bool = True) -> str:
        return self.kubectl("-n", namespace, "create", "token", account, f"--audience={audience}", check=check)

    def set_issuer(self, issuer: str) -> None:
        self.apply(custom("Authentication", "cluster", spec={"serviceAccountIssuer": issuer}))

    def _spawn(self, name: str, *arguments: str) -> None:
        with open(self.folder / f"{name}.log", "a") as log:
            self.processes[name] = subprocess.Popen([name, *arguments], env=self.environment, stdout=log, stderr=log)

    def _stop(self, name: str) -> None:
        if process := self.processes.pop(name, None):
            process.kill()
            process.wait()

    @staticmethod
    def _crd(group: str, kind: str) -> Object:
        plural = f"{kind.lower()}s"
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        return {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.{group}"},
            "spec": {
                "group": group,
                "scope": "Cluster",
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
            },
        }


def custom(kind: str, name: str, **fields: object) -> Object:
    group = next(group for group, known in CRDS if known == kind)
    return {"apiVersion": f"{group}/v1", "kind": kind, "metadata": {"name": name}, **fields}


def core(kind: str, name: str, namespace: str | None = None, **fields: object) -> Object:
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": namespace}, **fields}
