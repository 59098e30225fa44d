"""IAM's simulation, for a role or for the caller. It compares actions and resources, and no conditions."""

import json
from xml.sax.saxutils import escape

from moto.iam.models import Role

from . import policy
from .account import Account
from .wire import AwsError, Call, Reply

EVERYTHING = {"Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}
# What credstrap puts in place of a `*`. IAM knows no action of such a name.
UNKNOWN_ACTION = "AnyAction"


def handle(call: Call, account: Account, roles: list[Role]) -> Reply:
    documents = _policies_of(call, account, roles)
    actions = [action for key, action in call.params.items() if key.startswith("ActionNames.member.")]
    resource = call.params.get("ResourceArns.member.1")
    if resource and len({"*" in action or UNKNOWN_ACTION in action for action in actions}) > 1:
        raise AwsError(400, "InvalidInput", "These actions require different authorization information.")
    account.simulated += [{"action": action, "resource": resource or "*"} for action in actions]
    rows = "".join(
        f"<member><EvalActionName>{escape(action)}</EvalActionName>"
        f"<EvalResourceName>{escape(resource or '*')}</EvalResourceName>"
        f"<EvalDecision>{policy.decide(documents, action, resource)}</EvalDecision></member>"
        for action in actions
    )
    result = f"<IsTruncated>false</IsTruncated><EvaluationResults>{rows}</EvaluationResults>"
    name = call.operation
    body = f"<{name}Response><{name}Result>{result}</{name}Result></{name}Response>"
    return Reply(200, body.encode(), {"content-type": "text/xml"})


def _policies_of(call: Call, account: Account, roles: list[Role]) -> list[policy.Document]:
    arn = call.params["PolicySourceArn"]
    if ":assumed-role/" in arn or arn.endswith(":root"):
        raise AwsError(400, "InvalidInput", f"Invalid Entity Arn: {arn}")
    if arn == f"arn:{call.partition}:iam::{call.account}:user/installer":
        return [account.caller_policy or EVERYTHING]
    role = next((role for role in roles if role.arn == arn), None)
    if role is None:
        raise AwsError(404, "NoSuchEntity", f"{arn} cannot be found.")
    versions = [version for managed in role.managed_policies.values() for version in managed.versions]
    texts = [*role.policies.values(), *(version.document for version in versions if version.is_default)]
    return [json.loads(text) for text in texts]
