"""One account with many stacks, among other people's roles and providers."""

import json
import subprocess
from pathlib import Path

from sandbox.launch import Account

from .measure import Figures, Stack, Unsupported

STACKS, FILES, OTHER_ROLES, OTHER_PROVIDERS = 50, 20, 1000, 20


class Fleet:
    def __init__(self, binary: Path, account: Account, folder: Path, requests: Path) -> None:
        stacks = [Stack(binary, account, folder, requests) for _ in range(STACKS)]
        self.first, self.files = stacks[0], folder / f"{stacks[0].name}-files"
        self.files.mkdir()
        self.first.create_key()
        account.configure(latency=0, iam_calls_per_second=0)
        for index, stack in enumerate(stacks):
            settings = {
                "name": stack.name,
                "region": account.region,
                "output-dir": str(stack.output),
                "public-key-file": str(self.first.output / "serviceaccount-signer.public"),
                "credentials-requests-dir": str(requests.resolve()),
                "create-private-s3-bucket": True,
            }
            file = (self.files if index < FILES else folder) / f"{stack.name}.yaml"
            file.write_text(json.dumps(settings))
            if subprocess.run(
                [binary, "create-all", "-f", file], env=account.environment, capture_output=True
            ).returncode:
                raise Unsupported("`create-all -f` failed")
        self.first.add_other_roles(OTHER_ROLES)
        for index in range(OTHER_PROVIDERS):
            account.admin(
                "iam:CreateOpenIDConnectProvider", Url=f"https://id.example/{index}", ThumbprintList=["A" * 40]
            )

    def plan(self) -> Figures:
        return self.first.timed("plan", "-f", str(self.files), "--check")
