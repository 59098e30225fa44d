"""Gives an account a past: ages what it holds, and records uses of its roles."""

from datetime import timedelta
from typing import Any

from moto.core.utils import utcnow
from moto.iam.models import iam_backends
from moto.s3.models import s3_backends


def pass_time(account: str, days: float) -> None:
    if not days:
        return
    span, iam = timedelta(days=days), iam_backends[account]["aws"]
    dated: list[Any] = [*iam.roles.values(), *iam.open_id_providers.values()]
    for item in dated:
        item.create_date -= span
    for role in iam.roles.values():
        role.last_used = role.last_used and role.last_used - span
    for bucket in s3_backends[account]["aws"].buckets.values():
        bucket.creation_date -= span
        for stored in bucket.keys.values():
            stored.last_modified -= span


def mark_used(account: str, names: list[str], partition: str = "aws") -> None:
    for name in names:
        role: Any = iam_backends[account][partition].get_role(name)
        role.last_used, role.last_used_region = utcnow(), "eu-central-1"
