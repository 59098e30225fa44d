"""A stand-in for OpenShift's kube-apiserver operator: its keys, and its steps in their real order."""

import itertools
import json
import time

from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import rsa

from sandbox.cluster import core, custom, wait_until

SERVERS = "openshift-kube-apiserver"
NEXT = ("next-bound-service-account-signing-key", "openshift-kube-apiserver-operator")
ACTIVE = ("bound-service-account-signing-key", SERVERS)
BOUND_KEYS = ("bound-sa-token-signing-certs", SERVERS)
MANAGED = "openshift-config-managed"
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
        self.legacy = [new_pair()[1] for _ in range(2)]
        cluster.apply(*(core("Namespace", name) for name in (NEXT[1], SERVERS, MANAGED)))
        cluster.apply(core("ServiceAccount", "default", SERVERS))
        self._store(NEXT)
        self._accept(new_pair()[1])
        self._accept(self.public)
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
        self._accept(self.public)

    def promote(self):
        """Hands the key to the API servers. That restarts nothing, so the old one still signs."""
        self.active = self.private
        self._store(ACTIVE)

    def restart(self, masters=MASTERS):
        private, public = self.stack.folder / "signing.key", self.stack.folder / "accepted.pub"
        private.write_text(self.active)
        public.write_text("".join([*self.legacy, *self.bound_keys().values()]))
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
            core("ConfigMap", f"{BOUND_KEYS[0]}-{revision}", SERVERS, data=self.bound_keys()),
            custom("KubeAPIServer", "cluster", status={"nodeStatuses": nodes}),
        )

    def bound_keys(self):
        return (self.cluster.get("-n", SERVERS, "configmap", BOUND_KEYS[0]) or {}).get("data", {})

    def _accept(self, public):
        """The entry gets the first free number above their count."""
        entries = self.bound_keys()
        names = (f"service-account-{number:03}.pub" for number in itertools.count(len(entries) + 1))
        entries[next(name for name in names if name not in entries)] = public
        self.cluster.apply(*(core("ConfigMap", BOUND_KEYS[0], place, data=entries) for place in (SERVERS, MANAGED)))

    def _store(self, place):
        labelled = self.public.replace(" PUBLIC KEY", " RSA PUBLIC KEY")
        self.cluster.apply(
            core("Secret", *place, stringData={"service-account.key": self.private, "service-account.pub": labelled})
        )


def switch(stack, operator, *arguments, code=0):
    """Runs a command that patches the issuer and waits, while the masters follow one by one. Returns its JSON."""
    before = operator.wanted_issuer()
    with stack.start(*arguments, "--json") as process:
        wait_until(lambda: operator.wanted_issuer() != before or process.poll() is not None)
        assert process.poll() is None, process.stderr.read()
        operator.roll_out(["master-0"])
        time.sleep(2.5)  # Longer than credstrap's poll.
        assert process.poll() is None, process.stderr.read()
        operator.roll_out(["master-1"])
        stdout, stderr = process.communicate()
    assert process.returncode == code, stderr
    return json.loads(stdout)
