"""Release images in a real registry, and the selection of their requests beside the real oc's."""

import json
import shlex
import socket
import ssl
import subprocess
import urllib.request
from pathlib import Path

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from sandbox import release
from sandbox.cluster import reserve_port, wait_until
from sandbox.tls import Authority

ROOT = Path(__file__).resolve().parents[2]
PROFILE = {"include.release.openshift.io/self-managed-high-availability": "true"}
SOURCE = "unreachable.example/openshift"


def request(namespace, annotations):
    document = yaml.safe_load((ROOT / "testdata/requests/dns.yaml").read_text())
    document["metadata"] |= {"name": namespace, "annotations": annotations}
    document["spec"]["secretRef"]["namespace"] = namespace
    return yaml.safe_dump(document)


MANIFESTS = {
    "0_always.yaml": request("always", PROFILE),
    "1_hosted.yaml": request("hosted", {"include.release.openshift.io/ibm-cloud-managed": "true"}),
    "2_storage.yaml": request("storage", PROFILE | {"capability.openshift.io/name": "Storage"}),
    "3_both.yaml": request("both", PROFILE | {"capability.openshift.io/name": "Ingress+ImageRegistry"}),
    "4_preview.yaml": request("preview", PROFILE | {"release.openshift.io/feature-set": "TechPreviewNoUpgrade"}),
    "5_default.yaml": request("default", PROFILE | {"release.openshift.io/feature-set": "Default"}),
}


class Registry:
    """Debian's docker-registry on loopback, with a private authority and a login."""

    def __init__(self, folder):
        self.host = f"localhost:{reserve_port()}"
        self.authority, key = Authority(folder), ec.generate_private_key(ec.SECP256R1())
        chain = folder / "chain.pem"
        certificate = self.authority.certify("registry", key, x509.SubjectAlternativeName([x509.DNSName("localhost")]))
        chain.write_bytes(certificate + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        (folder / "htpasswd").write_text("puller:$2b$04$ehOefj5mQE/jlo/2kHu6T./HN0oPomovr9LLLDWZs8FzC1izQDAN6\n")
        config = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(folder / "storage")}},
            "http": {"addr": self.host, "tls": {"certificate": str(chain), "key": str(chain)}},
            "auth": {"htpasswd": {"realm": "test", "path": str(folder / "htpasswd")}},
        }
        (folder / "config.yml").write_text(yaml.safe_dump(config))
        quiet = subprocess.DEVNULL
        self.process = subprocess.Popen(["docker-registry", "serve", folder / "config.yml"], stdout=quiet, stderr=quiet)

    def is_up(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", int(self.host.split(":")[1]))) == 0

    def push(self, image):
        def send(method, url, body=b"", media_type="application/octet-stream"):
            login = json.loads(release.pull_secret("any"))["auths"]["any"]["auth"]
            headers = {"authorization": f"Basic {login}", "content-type": media_type}
            tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self.authority.bundle))
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), tls)
            return opener.open(urllib.request.Request(url, body, headers, method=method))

        base = f"https://{self.host}/v2/copies/release"
        for name, (media_type, content) in image.parts.items():
            kind, reference = name.split("/")
            if kind == "blobs":
                upload = send("POST", f"{base}/blobs/uploads/").headers["location"]
                send("PUT", f"{upload}&digest={reference}", content)
            else:
                send("PUT", f"{base}/{name}", content, media_type)
        return image.digest


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    registry = Registry(tmp_path_factory.mktemp("registry"))
    try:
        wait_until(registry.is_up)
        yield registry
    finally:
        registry.process.kill()


@pytest.fixture
def config(new_stack, registry):
    new_stack.environment["NO_PROXY"] += ",localhost"
    config = release.install_config(new_stack.name, new_stack.account.region, registry.host)
    return config | {"additionalTrustBundle": registry.authority.bundle.read_text()}


def namespaces(stdout):
    return sorted(role["secret"].split("/")[0] for role in json.loads(stdout)["roles"])


@pytest.mark.parametrize("is_oci", [False, True])
def test_a_disconnected_install_pulls_from_its_mirror(new_stack, registry, config, is_oci):
    stack, digest = new_stack, registry.push(release.Image(MANIFESTS, is_oci=is_oci))
    config["imageDigestSources"] = [{"source": SOURCE, "mirrors": [f"{registry.host}/copies"]}]
    release.create_manifests(stack.folder / "install", config)
    stack.environment["OPENSHIFT_INSTALL_RELEASE_IMAGE_OVERRIDE"] = f"{SOURCE}/release@{digest}"
    earlier = len(stack.account.configure()["issuer_fetches"])
    stdout, _ = stack.run("create-all", "--install-dir", stack.folder / "install", "--json")
    assert namespaces(stdout) == ["always", "both", "default", "storage"]
    stack.run("verify", "--install-dir", stack.folder / "install")
    assert "unreachable.example" not in stack.account.configure()["issuer_fetches"][earlier:]

    release.create_manifests(stack.folder / "old", config | {"pullSecret": release.pull_secret(registry.host, "a:b")})
    assert "refuses the pull secret" in stack.run("plan", "--install-dir", stack.folder / "old", code=1)[1]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"featureSet": "TechPreviewNoUpgrade"},
        {"capabilities": {"baselineCapabilitySet": "None", "additionalEnabledCapabilities": ["Ingress"]}},
        {"capabilities": {"baselineCapabilitySet": "v4.13", "additionalEnabledCapabilities": ["Ingress"]}},
        {"capabilities": {"baselineCapabilitySet": "v4.16"}},
    ],
)
def test_the_documented_oc_recipe_chooses_the_same_requests(new_stack, registry, config, settings):
    stack, folder = new_stack, new_stack.folder
    registry.push(release.Image(MANIFESTS))
    image = f"{registry.host}/copies/release:4.20.2"
    (folder / "install").mkdir()
    (folder / "install/install-config.yaml").write_text(yaml.safe_dump(config | settings))
    (folder / "auth.json").write_text(config["pullSecret"])

    lines = (ROOT / "docs/install.md").read_text().replace("\\\n", "").splitlines()
    recipe = next(line for line in lines if line.startswith("oc adm release extract"))
    command = shlex.split(recipe.replace("$RELEASE_IMAGE", image), comments=True)
    for_oc = {"REGISTRY_AUTH_FILE": str(folder / "auth.json"), "SSL_CERT_FILE": str(registry.authority.bundle)}
    subprocess.run(command, cwd=folder, env=stack.environment | for_oc, check=True)

    common = ["plan", "--json", "--install-config", folder / "install/install-config.yaml"]
    by_oc, _ = stack.run(*common, "--credentials-requests-dir", folder / "requests")
    assert namespaces(stack.run(*common, "--release-image", image)[0]) == namespaces(by_oc)
