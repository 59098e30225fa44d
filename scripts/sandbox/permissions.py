"""What IAM is asked for each call: actions, resource and condition keys, by AWS's authorization reference."""

import re
from dataclasses import dataclass, field

from moto.iam.models import iam_backends

from .wire import Call

S3_ACTIONS = {
    "HeadBucket": "ListBucket",
    "ListObjects": "ListBucket",
    "ListObjectsV2": "ListBucket",
    "ListObjectVersions": "ListBucketVersions",
    "ListBuckets": "ListAllMyBuckets",
    "HeadObject": "GetObject",
    "DeleteObjects": "DeleteObject",
    "DeleteBucketTagging": "PutBucketTagging",
    "GetPublicAccessBlock": "GetBucketPublicAccessBlock",
    "PutPublicAccessBlock": "PutBucketPublicAccessBlock",
    "DeletePublicAccessBlock": "PutBucketPublicAccessBlock",
    "GetBucketEncryption": "GetEncryptionConfiguration",
    "PutBucketEncryption": "PutEncryptionConfiguration",
    "DeleteBucketEncryption": "PutEncryptionConfiguration",
    "GetBucketLifecycleConfiguration": "GetLifecycleConfiguration",
    "PutBucketLifecycleConfiguration": "PutLifecycleConfiguration",
    "DeleteBucketLifecycle": "PutLifecycleConfiguration",
}
CLOUDFRONT_KINDS = {
    "Distribution": "distribution",
    "OriginAccessIdentity": "origin-access-identity",
    "OriginAccessControl": "origin-access-control",
}


@dataclass
class Need:
    action: str
    resource: str
    context: dict[str, str] = field(default_factory=dict)


def needs(call: Call) -> list[Need]:
    """To be asked before the call is served, while what it deletes is still there."""
    arn, context = resource(call), _context(call)
    if call.operation == "CreateOpenIDConnectProvider":
        arn = "/".join(arn.split("/")[:2])  # IAM authorises a new provider against its host alone.
    own = [Need(action, arn, context) for action in _actions(call)]
    if call.service == "cloudfront" and call.operation.startswith("Create"):
        own = [Need(action, arn if action.endswith("TagResource") else "*") for action in _actions(call)]
    web_acls = re.findall(rb"<WebACLId>(arn:[^<]+)<", call.body) if call.service == "cloudfront" else []
    return own + [Need("wafv2:GetWebACL", acl.decode()) for acl in web_acls]


def first_action(call: Call) -> str:
    """The permission without which the call is denied, whatever else it needs."""
    return next(iter(_actions(call)), call.action)


def resource(call: Call, new_id: str = "NEW") -> str:
    """The ARN of what the call is about, or `*`. `new_id` stands for an ID that CloudFront has yet to choose."""
    params, start = call.params, f"arn:{call.partition}:{call.service}"
    if call.service == "s3":
        path = "/".join(params[name] for name in ("Bucket", "Key") if name in params)
        return f"{start}:::{path}" if path else "*"
    if call.service == "iam":
        return _iam_resource(call, f"{start}::{call.account}")
    if call.service == "cloudfront":
        kind = next((kind for word, kind in CLOUDFRONT_KINDS.items() if word in call.operation), None)
        if kind and not call.operation.startswith("List"):
            return f"{start}::{call.account}:{kind}/{params.get('Id', new_id)}"
        return params.get("Resource", "*")
    if call.operation == "AssumeRole":
        return params["RoleArn"]
    regional = f"{start}:{call.region}:{call.account}"
    if name := params.get("SecretId") or call.operation == "CreateSecret" and params["Name"]:
        return f"{regional}:secret:{name}-AbCdEf"
    if key := params.get("KeyId"):
        return key if key.startswith("arn:") else f"{regional}:key/{key}"
    return "*"


def _iam_resource(call: Call, start: str) -> str:
    params = call.params
    if "InstanceProfileName" in params:
        return f"{start}:instance-profile/{params['InstanceProfileName']}"
    if name := params.get("RoleName"):
        known = iam_backends[call.account][call.partition].roles.values()
        # A role that does not exist has no path.
        path = next((role.path for role in known if role.name == name), params.get("Path", "/"))
        return f"{start}:role{path}{name}"
    if "Url" in params:
        return f"{start}:oidc-provider/{params['Url'].removeprefix('https://')}"
    return next(
        (params[key] for key in ("OpenIDConnectProviderArn", "PolicySourceArn", "PolicyArn") if key in params), "*"
    )


def _context(call: Call) -> dict[str, str]:
    keys = {"PolicyArn": "iam:PolicyARN", "PermissionsBoundary": "iam:PermissionsBoundary"}
    return {key: call.params[name] for name, key in keys.items() if name in call.params and "RoleName" in call.params}


def _actions(call: Call) -> list[str]:
    name, tagged = call.operation, "Tags.member.1.Key" in call.params
    needed = [S3_ACTIONS.get(name, name) if call.service == "s3" else name]
    if name == "CreateDistributionWithTags":
        needed = ["CreateDistribution", "TagResource"]
    elif name in ("CreateRole", "CreateOpenIDConnectProvider") and tagged:
        needed.append(name.replace("Create", "Tag"))
    elif name == "PutObject":
        extras = {"x-amz-tagging": "PutObjectTagging", "x-amz-acl": "PutObjectAcl"}
        needed += [action for header, action in extras.items() if header in call.headers]
    elif name == "CreateBucket" and b"<Tag>" in call.body or name == "CreateSecret" and b'"Tags"' in call.body:
        needed.append("TagResource")
    elif name == "DeleteObject" and "versionId" in call.params:
        needed = ["DeleteObjectVersion"]
    return [f"{call.service}:{action}" for action in needed]
