"""Unpacks one machine's files from an OCI image. Usage: python -m packaging_tools.unpack FILE MACHINE FOLDER"""

import hashlib
import io
import json
import sys
import tarfile
from typing import Any

from .image import ARCHITECTURES


def main(file: str, machine: str, folder: str) -> None:
    with tarfile.open(file) as layout:

        def read(name: str) -> bytes:
            member = layout.extractfile(name)
            assert member
            return member.read()

        def blob(descriptor: dict[str, Any]) -> bytes:
            content = read("blobs/" + descriptor["digest"].replace(":", "/"))
            if descriptor["digest"] != f"sha256:{hashlib.sha256(content).hexdigest()}":
                sys.exit(f"{descriptor['digest']} is damaged")
            return content

        [index] = json.loads(read("index.json"))["manifests"]
        images = json.loads(blob(index))["manifests"]
        [image] = (it for it in images if it["platform"]["architecture"] == ARCHITECTURES[machine])
        for layer in json.loads(blob(image))["layers"]:
            with tarfile.open(fileobj=io.BytesIO(blob(layer))) as files:
                files.extractall(folder, filter="data")


if __name__ == "__main__":
    main(*sys.argv[1:])
