"""Makes an OCI image of credstrap for several machines, with no daemon."""

import argparse
import gzip
import hashlib
import json
import re
import subprocess
from pathlib import Path
from typing import Any

from .archive import Entry, tar_of

ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
MEDIA = "application/vnd.oci.image."
BINARY = "usr/local/bin/credstrap"
USER = 65532


class Layout:
    """The files of an OCI image layout."""

    def __init__(self) -> None:
        self.files = {"oci-layout": Entry(b'{"imageLayoutVersion": "1.0.0"}')}

    def add(self, kind: str, content: bytes) -> dict[str, Any]:
        digest = hashlib.sha256(content).hexdigest()
        self.files[f"blobs/sha256/{digest}"] = Entry(content)
        return {"mediaType": MEDIA + kind, "digest": f"sha256:{digest}", "size": len(content)}


def document(kind: str, **fields: Any) -> bytes:
    return json.dumps({"schemaVersion": 2, "mediaType": MEDIA + kind, **fields}).encode()


def libraries(binary: Path, glibc: Path) -> dict[str, Entry]:
    """The loader and the libraries that the binary names, out of Debian's unpacked libc6."""
    headers = subprocess.check_output(["readelf", "--program-headers", "--dynamic", binary], text=True)
    [loader] = re.findall(r"interpreter: /(\S+)]", headers)
    [folder] = {path.parent for path in glibc.rglob("libc.so.6")}
    needed = set(re.findall(r"Shared library: \[(\S+)]", headers)) - {Path(loader).name}
    places = {f"lib/{folder.name}/{name}": name for name in needed} | {loader: Path(loader).name}
    return {place: Entry((folder / name).read_bytes(), 0o755) for place, name in places.items()}


def root_files(archive: Path, glibc: Path, authorities: Path) -> dict[str, Entry]:
    certificates = sorted(authorities.glob("usr/share/ca-certificates/mozilla/*.crt"))
    return libraries(archive / "credstrap", glibc) | {
        BINARY: Entry((archive / "credstrap").read_bytes(), 0o755),
        "etc/ssl/certs/ca-certificates.crt": Entry(b"\n".join(path.read_bytes() for path in certificates)),
        "etc/passwd": Entry(f"credstrap:x:{USER}:{USER}::/home/credstrap:/nonexistent\n".encode()),
        "etc/group": Entry(f"credstrap:x:{USER}:\n".encode()),
        "home/credstrap": Entry(None, 0o755, USER),
        # OpenShift and `docker run --user` choose another user.
        "work": Entry(None, 0o1777),
        "tmp": Entry(None, 0o1777),
        "usr/share/doc/credstrap/LICENSE": Entry((archive / "LICENSE").read_bytes()),
        "usr/share/doc/libc6/copyright": Entry((glibc / "usr/share/doc/libc6/copyright").read_bytes()),
    }


def add_image(layout: Layout, machine: str, version: str, files: dict[str, Entry]) -> dict[str, Any]:
    platform = {"architecture": ARCHITECTURES[machine], "os": "linux"}
    layer = tar_of(files)
    settings = {
        "User": f"{USER}:{USER}",
        "Entrypoint": [f"/{BINARY}"],
        "WorkingDir": "/work",
        "Env": ["PATH=/usr/local/bin", "HOME=/home/credstrap"],
        "Labels": {"org.opencontainers.image.title": "credstrap", "org.opencontainers.image.version": version},
    }
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
    config = layout.add("config.v1+json", json.dumps(platform | {"config": settings, "rootfs": rootfs}).encode())
    layers = [layout.add("layer.v1.tar+gzip", gzip.compress(layer, mtime=0))]
    manifest = document("manifest.v1+json", config=config, layers=layers)
    return layout.add("manifest.v1+json", manifest) | {"platform": platform}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("version")
    parser.add_argument("authorities", type=Path, help="Debian's ca-certificates, unpacked")
    parser.add_argument("--platform", nargs=3, action="append", metavar=("MACHINE", "ARCHIVE_DIR", "GLIBC_DIR"))
    options = parser.parse_args()

    layout, images = Layout(), []
    for machine, archive, glibc in options.platform:
        files = root_files(Path(archive), Path(glibc), options.authorities)
        images.append(add_image(layout, machine, options.version, files))
    index = layout.add("index.v1+json", document("index.v1+json", manifests=images))
    named = index | {"annotations": {"org.opencontainers.image.ref.name": f"credstrap:{options.version}"}}
    layout.files["index.json"] = Entry(document("index.v1+json", manifests=[named]))
    options.file.write_bytes(tar_of(layout.files))


if __name__ == "__main__":
    main()
