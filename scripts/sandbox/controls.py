"""`POST /_sandbox/<account>[/admin|/fetch|/halted|/release|/pulls]`: how tests set an account up and look into it."""

import json
import threading
from functools import cache
from typing import Any

import boto3
from botocore import xform_name
from botocore.exceptions import ClientError

from . import history, issuer, registry
from .account import ACCOUNTS
from .dispatch import LOCK
from .wire import Reply

_CREATING_CLIENT = threading.Lock()


def handle(endpoint: str, path: str, body: bytes, issuer_fetches: list[str]) -> Reply:
    account_id, _, verb = path.removeprefix("/_sandbox/").partition("/")
    request = json.loads(body or "{}")
    if verb == "admin":
        return _reply(_admin(endpoint, account_id, request["action"], request["region"], request["parameters"]))
    if verb == "release":
        return _reply(registry.publish(**request))
    if verb == "pulls":
        return _reply(registry.PULLS[request["host"]])
    with LOCK:
        if verb == "fetch":
            return _reply(issuer.fetch_json(request["url"]) or None)
        account = ACCOUNTS[account_id]
        if verb == "halted":
            return _reply(account.frozen or bool(account.paused))
        history.pass_time(account_id, request.pop("days_pass", 0))
        history.mark_used(account_id, request.pop("roles_used", []))
        account.configure(request)
        report = {name: getattr(account, name) for name in ("frozen", "calls", "outages", "made", "simulated")}
        return _reply(report | {"issuer_fetches": issuer_fetches})


def _admin(endpoint: str, account_id: str, action: str, region: str, parameters: dict[str, Any]) -> Any:
    service, operation = action.split(":")
    with _CREATING_CLIENT:
        client = _client(endpoint, account_id, service, region)
    try:
        result = getattr(client, xform_name(operation))(**parameters)
    except ClientError as error:
        return {"Error": error.response["Error"]}
    return result | {"Body": result["Body"].read().decode()} if "Body" in result else result


@cache
def _client(endpoint: str, account_id: str, service: str, region: str) -> Any:
    key = f"ADMIN{account_id}"
    return boto3.client(service, region, endpoint_url=endpoint, aws_access_key_id=key, aws_secret_access_key="sandbox")


def _reply(content: Any) -> Reply:
    return Reply(200, json.dumps(content, default=str).encode())
