"""A stand-in for OpenShift's kube-apiserver operator: its keys, and its steps in their real order."""

import json
import time

from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import rsa

from cluster import core, custom

SERVERS = "openshift-kube-apiserver"
NEXT = ("next-bound-service-account-signing-key", "openshift-kube-apiserver-operator")
ACTIVE = ("bound-service-account-signing-key", SERVERS)
MASTERS = ("master-0", "master-1")


def new_pair():
    key = rsa.generate_private_key(65537, 2048)
    private = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.TraditionalOpenSSL, pem.NoEncryption())
    public = key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo)
    return private.decode(), public.decode()


def stamp(seconds_ago=0):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - seconds_ago))


class Operator:
    """Takes one step at a time, so that a test can act between them.

    The API server also accepts two legacy keys and one that was rotated out. One process stands for both masters.
    """

    def __init__(self, stack, cluster):
        self.stack, self.cluster, self.revisions = stack, cluster, {}
        self.private, self.public = (
            (stack.out / f"serviceaccount-signer.{half}").read_text() for half in ("private", "public")
        )
        self.accepted = [new_pair()[1] for _ in range(3)]
        cluster.apply(
            core("Namespace", NEXT[1]), core("Namespace", SERVERS), core("ServiceAccount", "default", SERVERS)
        )
        self._store(NEXT)
        self.accepted.append(self.public)
        self.promote()
        self.roll_out()

    def next_uid(self):
        secret = self.cluster.get("-n", NEXT[1], "secret", NEXT[0])
        return secret and secret["metadata"]["uid"]

    def make_next_key(self):
        """Nothing signs with it yet. The API servers are to accept it, and go on accepting every earlier one."""
        assert self.next_uid() is None
        self.private, self.public = new_pair()
        self._store(NEXT)
        self.accepted.append(self.public)

    def promote(self):
        """Hands the key to the API servers. That restarts nothing, so the old one still signs."""
        self.active = self.private
        self._store(ACTIVE)

    def restart(self, masters=MASTERS):
        private, public = self.stack.folder / "signing.key", self.stack.folder / "accepted.pub"
        private.write_text(self.active)
        public.write_text("".join(self.accepted))
        self.cluster.restart_api_server(private, [public])
        for master in masters:
            pod = core(
                "Pod",
                f"kube-apiserver-{master}",
                SERVERS,
                spec={"containers": [{"name": "kube-apiserver", "image": "none"}]},
            )
            pod["metadata"]["labels"] = {"apiserver": "true"}
            self.cluster.apply(pod)
            container = {"name": "kube-apiserver", "image": "none", "imageID": "", "ready": True, "restartCount": 0}
            # A reboot restarts the container, and the pod keeps its age.
            container["state"] = {"running": {"startedAt": stamp()}}
            status = {"phase": "Running", "startTime": stamp(86400), "containerStatuses": [container]}
            patch = ["--subresource=status", "--type=merge", "-p", json.dumps({"status": status})]
            self.cluster.kubectl("-n", SERVERS, "patch", "pod", pod["metadata"]["name"], *patch)

    def switch(self):
        self.promote()
        self.restart()

    def wanted_issuer(self):
        return self.cluster.get("authentication", "cluster")["spec"].get("serviceAccountIssuer")

    def roll_out(self, masters=MASTERS):
        """Gives these masters a revision with the Authentication's issuer. Earlier issuers stay accepted."""
        wanted = self.wanted_issuer() or self.cluster.issuers[0]
        self.cluster.issuers = [wanted, *(issuer for issuer in self.cluster.issuers if issuer != wanted)]
        self.restart(masters)
        revision = max(self.revisions.values(), default=0) + 1
        self.revisions |= dict.fromkeys(masters, revision)
        config = json.dumps({"apiServerArguments": {"service-account-issuer": self.cluster.issuers}})
        nodes = [{"nodeName": name, "currentRevision": current} for name, current in self.revisions.items()]
        self.cluster.apply(
            core("ConfigMap", f"config-{revision}", SERVERS, data={"config.yaml": config}),
            custom("KubeAPIServer", "cluster", status={"nodeStatuses": nodes}),
        )

    def _store(self, place):
        labelled = self.public.replace(" PUBLIC KEY", " RSA PUBLIC KEY")
        self.cluster.apply(
            core("Secret", *place, stringData={"service-account.key": self.private, "service-account.pub": labelled})
        )
