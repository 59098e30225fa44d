"""Starts a sandbox in a process of its own, and talks to its controls."""

import json
import os
import secrets
import subprocess
import sys
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def is_aws_or_proxy(variable: str) -> bool:
    return variable.startswith("AWS_") or variable.lower().endswith("_proxy")


@contextmanager
def running() -> Iterator[dict[str, str]]:
    """Yield the variables that point a client at a new sandbox."""
    command = [sys.executable, "-m", "sandbox", "--child"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        yield json.loads(process.stdout.readline())


class Account:
    """A new, empty account."""

    def __init__(self, sandbox: dict[str, str], region: str = "eu-central-1") -> None:
        self.id, self.region = str(10**11 + secrets.randbelow(10**11)), region
        self._controls = f"{sandbox['AWS_ENDPOINT_URL']}/_sandbox/{self.id}"
        inherited = {name: value for name, value in os.environ.items() if not is_aws_or_proxy(name)}
        no_profiles = dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"], os.devnull)
        self.environment = inherited | no_profiles | sandbox | {"AWS_ACCESS_KEY_ID": f"USER{self.id}"}

    def configure(self, **settings: Any) -> Any:
        return self._post("", settings)

    def admin(self, action: str, **parameters: Any) -> Any:
        """Call `service:Operation`, free of delays, faults and permissions."""
        reply = self._post("/admin", {"action": action, "region": self.region, "parameters": parameters})
        if "Error" in reply:
            raise RuntimeError(f"{action}: {reply['Error']}")
        return reply

    def fetch(self, url: str) -> Any:
        """The JSON that an anonymous reader gets, or None."""
        return self._post("/fetch", {"url": url})

    def publish_release(self, **image: Any) -> Any:
        """Serve a `release.Image`, and return its `host` and its name, `image`."""
        return self._post("/release", image)

    def _post(self, path: str, body: dict[str, Any]) -> Any:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(self._controls + path, json.dumps(body).encode()) as reply:
            return json.load(reply)
