"""Pods in the shapes of OpenShift's six operators that have AWS requests, for this project's own requests."""

from sandbox.cluster import core

TOKENS = "/var/run/secrets/openshift/serviceaccount"


def container(name, mounts=(), **variables):
    mounted = [{"name": volume, "mountPath": path} for volume, path in dict(mounts).items()]
    env = [{"name": key, "value": value} for key, value in variables.items()]
    return {"name": name, "image": "none", "env": env, "volumeMounts": mounted}


def token(audience="openshift"):
    return {
        "name": "token",
        "projected": {"sources": [{"serviceAccountToken": {"audience": audience, "path": "token"}}]},
    }


def secret(volume, name):
    return {"name": volume, "secret": {"secretName": name}}


def scratch(name):
    return {"name": name, "emptyDir": {}}


def running_as(account, name, containers, volumes, **more):
    namespace, account_name = account.split("/")
    spec = {"serviceAccountName": account_name, "containers": containers, "volumes": volumes, **more}
    return core("Pod", name, namespace, spec=spec)


def pod(name, audience):
    """Like the ingress operator: it has a token, and reads its Secret through the API."""
    return running_as("dns/operator", name, [container("main", {"token": TOKENS})], [token(audience)])


def all_six():
    # The storage driver reads a copy of its Secret, and only it has the token.
    copier = container("copy", {"keys": "/keys", "copied": "/copied"})
    driver = container("driver", {"copied": "/copied", "token": TOKENS}, AWS_CONFIG_FILE="/copied/credentials")
    storage = [secret("keys", "aws"), scratch("copied"), token()]
    network = container("controller", {"cloud": "/etc/cloud", "token": TOKENS})
    registry = container("operator", {"token": TOKENS, "tmp": "/tmp"})
    proxy = container("proxy", {"tls": "/etc/tls"})
    return [
        pod("ingress", "openshift"),
        running_as("volumes/driver", "storage", [driver, container("attacher")], storage, initContainers=[copier]),
        running_as(
            "network-address-assignment-controller/controller",
            "network",
            [network],
            [secret("cloud", "secondary-address-credentials"), token()],
        ),
        running_as("registry/operator", "registry", [registry], [token(), scratch("tmp")]),
        # Requests name these two, as they do the credential and the storage operator. Neither ever logs in.
        running_as("audit/auditor", "credentials", [proxy, container("operator")], [secret("tls", "serving-cert")]),
        running_as("registry/server", "storage-operator", [container("operator", {"tmp": "/tmp"})], [scratch("tmp")]),
    ]
