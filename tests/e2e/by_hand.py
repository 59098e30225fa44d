"""Providers, roles and pods as people and the pod identity webhook make them."""

import json

from sandbox.cluster import core

ANNOTATION = "eks.amazonaws.com/role-arn"
TOKENS = "/var/run/secrets/eks.amazonaws.com/serviceaccount"


def make_provider(account, issuer):
    settings = {"Url": issuer, "ClientIDList": ["sts.amazonaws.com"], "ThumbprintList": ["A" * 40]}
    return account.admin("iam:CreateOpenIDConnectProvider", **settings)["OpenIDConnectProviderArn"]


def trust(provider, subject):
    statement = {"Effect": "Allow", "Principal": {"Federated": provider}, "Action": "sts:AssumeRoleWithWebIdentity"}
    statement["Condition"] = {"StringEquals": {f"{provider.split('/', 1)[1]}:sub": f"system:serviceaccount:{subject}"}}
    return json.dumps({"Version": "2012-10-17", "Statement": [statement]})


def make_role(account, name, provider, subject):
    return account.admin("iam:CreateRole", RoleName=name, AssumeRolePolicyDocument=trust(provider, subject))["Role"][
        "Arn"
    ]


def annotated(name, role):
    account = core("ServiceAccount", name, "shop")
    account["metadata"]["annotations"] = {ANNOTATION: role} if role else {}
    return account


def application_pod(name, role, audience="sts.amazonaws.com", **variables):
    """Without a role, the webhook has not touched it. Without an audience, it has no token."""
    if role:
        variables |= {"AWS_ROLE_ARN": role, "AWS_WEB_IDENTITY_TOKEN_FILE": f"{TOKENS}/token"}
    container = {"name": "main", "image": "none", "env": [{"name": k, "value": v} for k, v in variables.items()]}
    spec = {"serviceAccountName": name, "containers": [container]}
    if role and audience:
        container["volumeMounts"] = [{"name": "token", "mountPath": TOKENS}]
        source = {"serviceAccountToken": {"audience": audience, "path": "token"}}
        spec["volumes"] = [{"name": "token", "projected": {"sources": [source]}}]
    return core("Pod", f"{name}-0", "shop", spec=spec)


def run_application(cluster, name, role, **pod):
    cluster.apply(core("Namespace", "shop"), annotated(name, role), application_pod(name, role, **pod))
