"""The README's recipe for getting the requests, with the real oc and a release image made on disk."""

import gzip
import hashlib
import io
import json
import shlex
import subprocess
import tarfile
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[2]
PROFILE = {"include.release.openshift.io/self-managed-high-availability": "true"}


def request(namespace, annotations):
    document = yaml.safe_load((ROOT / "testdata/requests/dns.yaml").read_text())
    document["metadata"] |= {"name": namespace, "annotations": annotations}
    document["spec"]["secretRef"]["namespace"] = namespace
    return yaml.safe_dump(document)


def write_image(folder, files):
    """As `oc image mirror` lays out file://release:test."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"release-manifests/{name}")
            entry.size = len(text.encode())
            tar.addfile(entry, io.BytesIO(text.encode()))

    def store(kind, content, media_type):
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        (folder / "v2/release" / kind).mkdir(parents=True, exist_ok=True)
        (folder / "v2/release" / kind / digest).write_bytes(content)
        return {"mediaType": f"application/vnd.docker.{media_type}", "size": len(content), "digest": digest}

    rootfs = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(archive.getvalue()).hexdigest()}"]}
    config = {"architecture": "amd64", "os": "linux", "config": {}, "rootfs": rootfs}
    manifest = {
        "schemaVersion": 2,
        "mediaType": "application/vnd.docker.distribution.manifest.v2+json",
        "config": store("blobs", json.dumps(config).encode(), "container.image.v1+json"),
        "layers": [store("blobs", gzip.compress(archive.getvalue()), "image.rootfs.diff.tar.gzip")],
    }
    (folder / "v2/release/manifests/test").symlink_to(store("manifests", json.dumps(manifest).encode(), "")["digest"])


def test_the_readmes_recipe_gives_only_the_clusters_requests(new_stack):
    stack, folder = new_stack, new_stack.folder
    references = {
        "kind": "ImageStream",
        "apiVersion": "image.openshift.io/v1",
        "metadata": {"name": "4.20.0"},
        "spec": {},
    }
    write_image(
        folder / "image",
        {
            "image-references": json.dumps(references),
            "release-metadata": json.dumps({"kind": "cincinnati-metadata-v0", "version": "4.20.0"}),
            "0_always.yaml": request("always", PROFILE),
            "1_hosted.yaml": request("hosted", {"include.release.openshift.io/ibm-cloud-managed": "true"}),
            "2_storage.yaml": request("storage", PROFILE | {"capability.openshift.io/name": "Storage"}),
        },
    )
    (folder / "install").mkdir()
    capabilities = {"baselineCapabilitySet": "None", "additionalEnabledCapabilities": ["Ingress"]}
    install_config = {"apiVersion": "v1", "platform": {"aws": {"region": "eu-central-1"}}, "capabilities": capabilities}
    (folder / "install/install-config.yaml").write_text(yaml.safe_dump(install_config))

    lines = (ROOT / "README.md").read_text().replace("\\\n", "").splitlines()
    recipe = next(line for line in lines if line.startswith("oc adm release extract"))
    command = [*shlex.split(recipe.replace("$RELEASE_IMAGE", "file://release:test"), comments=True), "--dir=image"]
    subprocess.run(command, cwd=folder, env=stack.environment, check=True)
    stdout, _ = stack.run("create-all", *stack.identity, "--credentials-requests-dir", folder / "requests", "--json")
    assert [role["secret"] for role in json.loads(stdout)["roles"]] == ["always/aws"]
