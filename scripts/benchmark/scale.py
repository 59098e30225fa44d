"""The usual size, and ten times that, with no delays. Compare CPU seconds: the sandbox's own time is not linear."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path

from .measure import NO_DELAY, Figures, Stack

WORKLOADS, STACKS = (100, 1000), (50, 500)


def scenarios(new_stack: Callable[[], Stack]) -> Iterator[tuple[str, Figures]]:
    for count in WORKLOADS:
        stack = new_stack()
        stack.create_key()
        workloads = {f"team-{index}/app": {"policy-file": _policy(index)} for index in range(count)}
        file = _stack_file(stack.output, stack, stack.name, {"output-dir": str(stack.output), "workloads": workloads})
        for title in ("create", "rerun"):
            yield f"{title}, {count} workloads", stack.timed("create-all", "-f", str(file), network=NO_DELAY)
    for count in STACKS:
        yield from _many_stacks(new_stack(), count)


def _many_stacks(first: Stack, count: int) -> Iterator[tuple[str, Figures]]:
    first.create_key()
    files, key = first.output / "stacks", first.output / "serviceaccount-signer.public"
    files.mkdir()
    for index in range(count):
        settings: dict[str, object] = {
            "output-dir": str(first.output / str(index)),
            "public-key-file": str(key),
            "workloads": {"shop/app": {"policy-file": _policy(index)}},
        }
        _stack_file(files, first, f"{first.name}-{index}", settings)
    yield f"create, {count} stacks", first.timed("create-all", "-f", str(files), network=NO_DELAY)
    for command in ("list", "audit"):
        yield f"`{command}`, {count} stacks", first.survey(command, network=NO_DELAY)


def _stack_file(folder: Path, stack: Stack, name: str, settings: dict[str, object]) -> Path:
    path = folder / f"{name}.yaml"
    path.write_text(json.dumps({"name": name, "region": stack.account.region, "platform": "kubernetes"} | settings))
    return path


def _policy(index: int) -> dict[str, object]:
    statement = {"Effect": "Allow", "Action": "s3:GetObject", "Resource": f"arn:aws:s3:::data-{index}/*"}
    return {"Version": "2012-10-17", "Statement": [statement]}
