"""Release images, and the installer's files that go with one."""

import base64
import gzip
import hashlib
import io
import json
import os
import tarfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

DOCKER = "application/vnd.docker."
OCI = "application/vnd.oci.image."
LOGIN = "puller:not-a-real-password"


@dataclass
class Image:
    """Two architectures behind a list. As in a real release, the manifests are in the last layer but for overlays."""

    manifests: dict[str, str]
    version: str = "4.20.2"
    base_megabytes: int = 0
    is_oci: bool = False
    overlay: dict[str, str] = field(default_factory=dict)  # Manifests in one more layer.
    parts: dict[str, tuple[str, bytes]] = field(default_factory=dict)  # By `blobs/DIGEST` or `manifests/REFERENCE`.

    def __post_init__(self) -> None:
        stream = {"apiVersion": "image.openshift.io/v1", "kind": "ImageStream", "metadata": {"name": self.version}}
        metadata = {"kind": "cincinnati-metadata-v0", "version": self.version}
        described = {"release-metadata": json.dumps(metadata), "image-references": json.dumps(stream)}
        self.layers = [self._layer({"usr/bin/operator": os.urandom(self.base_megabytes << 20)})]
        for files in filter(None, [self.manifests | described, self.overlay]):
            self.layers.append(
                self._layer({f"release-manifests/{name}": text.encode() for name, text in files.items()})
            )
        media_type = self._type("distribution.manifest.list.v2+json", "index.v1+json")
        entries = [self._image(architecture) for architecture in ("arm64", "amd64")]
        self.digest: str = self._manifest(media_type, manifests=entries)["digest"]
        self.parts[f"manifests/{self.version}"] = self.parts[f"manifests/{self.digest}"]

    def _type(self, of_docker: str, of_oci: str) -> str:
        return OCI + of_oci if self.is_oci else DOCKER + of_docker

    def _layer(self, files: dict[str, bytes]) -> dict[str, Any]:
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for name, content in files.items():
                entry = tarfile.TarInfo(name)
                entry.size = len(content)
                tar.addfile(entry, io.BytesIO(content))
        media_type = self._type("image.rootfs.diff.tar.gzip", "layer.v1.tar+gzip")
        return self._store("blobs", media_type, gzip.compress(archive.getvalue(), 1))

    def _image(self, architecture: str) -> dict[str, Any]:
        platform = {"architecture": architecture, "os": "linux"}
        rootfs = {"type": "layers", "diff_ids": [layer["digest"] for layer in self.layers]}
        content = json.dumps(platform | {"config": {}, "rootfs": rootfs}).encode()
        config = self._store("blobs", self._type("container.image.v1+json", "config.v1+json"), content)
        media_type = self._type("distribution.manifest.v2+json", "manifest.v1+json")
        return self._manifest(media_type, config=config, layers=self.layers) | {"platform": platform}

    def _manifest(self, media_type: str, **fields: Any) -> dict[str, Any]:
        content = json.dumps({"schemaVersion": 2, "mediaType": media_type, **fields}).encode()
        return self._store("manifests", media_type, content)

    def _store(self, kind: str, media_type: str, content: bytes) -> dict[str, Any]:
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        self.parts[f"{kind}/{digest}"] = media_type, content
        return {"mediaType": media_type, "size": len(content), "digest": digest}


def pull_secret(host: str, login: str = LOGIN) -> str:
    return json.dumps({"auths": {host: {"auth": base64.b64encode(login.encode()).decode()}}})


def install_config(name: str, region: str, registry: str) -> dict[str, Any]:
    return {
        "apiVersion": "v1",
        "metadata": {"name": name},
        "credentialsMode": "Manual",
        "platform": {"aws": {"region": region}},
        "pullSecret": pull_secret(registry),
    }


def create_manifests(folder: Path, config: dict[str, Any]) -> None:
    """Leave what `openshift-install create manifests` does, as far as credstrap reads it."""
    copy = {"install-config": json.dumps(config | {"pullSecret": ""})}
    secret = {".dockerconfigjson": base64.b64encode(config["pullSecret"].encode()).decode()}
    (folder / "manifests").mkdir(parents=True)
    (folder / "manifests/cluster-config.yaml").write_text(json.dumps({"kind": "ConfigMap", "data": copy}))
    pull_secret_file = folder / "manifests/openshift-config-secret-pull-secret.yaml"
    pull_secret_file.write_text(json.dumps({"kind": "Secret", "data": secret}))
