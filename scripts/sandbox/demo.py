"""Runs credstrap's main job against a sandbox. Usage: python -m sandbox.demo REQUESTS_DIR COMMAND..."""

import subprocess
import sys
import tempfile
from pathlib import Path

from . import release
from .launch import Account, running


def main(requests_dir: str, *credstrap: str) -> None:
    with running() as sandbox, tempfile.TemporaryDirectory(prefix="credstrap-demo-") as folder:
        account = Account(sandbox)
        account.configure(latency=0.1, deploy_seconds=3)
        served = account.publish_release(manifests={it.name: it.read_text() for it in Path(requests_dir).iterdir()})
        environment = account.environment | {"OPENSHIFT_INSTALL_RELEASE_IMAGE_OVERRIDE": served["image"]}

        print("$ openshift-install create manifests --dir install   # the demo writes its files instead")
        config = release.install_config("demo", account.region, served["host"])
        release.create_manifests(Path(folder) / "install", config)
        create = ["create-all", "--install-dir", "install", "--create-private-s3-bucket"]
        for arguments in (create, create, ["verify", "--install-dir", "install"], ["delete", "--name", "demo"]):
            print("\n$ credstrap", *arguments, flush=True)
            if code := subprocess.run([*credstrap, *arguments], env=environment, cwd=folder).returncode:
                sys.exit(code)


if __name__ == "__main__":
    main(*sys.argv[1:])
