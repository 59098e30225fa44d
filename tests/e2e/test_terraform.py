"""A whole stack's export, applied by the real OpenTofu and AWS provider."""

import json
import os
import re
import subprocess
import time

import jwt
import pytest

from conftest import Stack

PRIVATE = "--create-private-s3-bucket"
POLICY = {
    "Version": "2012-10-17",
    "Statement": [
        {"Effect": "Allow", "Action": "sqs:SendMessage", "Resource": "arn:aws:sqs:*:${AWS::AccountId}:orders"},
        {"Effect": "Allow", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::home/${aws:username}/*"},
    ],
}


class Module:
    def __init__(self, stack):
        self.stack, self.folder = stack, stack.folder / "module"
        self.folder.mkdir()
        # Any region will do for the provider, since the module names its own.
        provider = 'provider "aws" {\n  region            = "us-east-1"\n  s3_use_path_style = true\n}\n'
        (self.folder / "provider.tf").write_text(provider)
        mirror = f'provider_installation {{\nfilesystem_mirror {{ path = "{os.environ["TOFU_PLUGINS"]}" }}\n}}\n'
        (self.folder / "settings.tfrc").write_text(mirror)
        stack.run("create-key-pair")

    def export(self, *flags):
        text, _ = self.stack.run("export", "--format=terraform", *flags)
        (self.folder / "main.tf").write_text(text)
        self.tofu("fmt", "-check", "-diff")
        self.tofu("init")
        return text

    def tofu(self, *arguments, code=0):
        environment = self.stack.environment | {"HOME": str(self.folder), "TF_CLI_CONFIG_FILE": "settings.tfrc"}
        command = ["tofu", *arguments, "-no-color"]
        result = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True, timeout=300)
        assert result.returncode == code, result.stdout + result.stderr
        return result.stdout

    def apply(self):
        self.tofu("apply", "-auto-approve")
        return {name: output["value"] for name, output in json.loads(self.tofu("output", "-json")).items()}


@pytest.fixture
def module(new_stack):
    return Module(new_stack)


def stack_file(stack, **settings):
    own = {"name": stack.name, "region": stack.account.region, "credentials-requests-dir": stack.requests[1]}
    path = stack.folder / "stack.yaml"
    path.write_text(json.dumps(own | {key.replace("_", "-"): value for key, value in settings.items()}))
    return ["-f", path]


def assert_works_with_no_write(stack, file, outputs):
    stack.account.configure(calls=[])
    result = json.loads(stack.run("create-all", *file, "--json")[0])
    assert (result["issuer"], result["provider_arn"]) == (outputs["issuer"], outputs["provider_arn"])
    roles = {role["secret"]: role["arn"] for role in result["roles"]}
    assert outputs["role_arns"] == roles | {it["service_account"]: it["arn"] for it in result.get("workloads", [])}
    assert "0 failed, 0 skipped" in stack.run("verify", *file, "--strict")[0]
    assert not [call for call in stack.account.configure()["calls"] if call["write"]]


def test_a_private_stack_from_apply_to_destroy(module):
    stack, workloads = module.stack, {"shop/cart": {"policy-file": POLICY}}
    file = stack_file(stack, create_private_s3_bucket=True, iam_path="/ocp/", tag={"team": "red"}, workloads=workloads)
    text = module.export(*file)
    assert stack.account.id not in text and "arn:aws:" not in text and "cloudfront.net" not in text
    outputs = module.apply()
    module.tofu("plan", "-detailed-exitcode")
    assert_works_with_no_write(stack, file, outputs)
    assert "No findings" in stack.run("audit", *stack.identity)[0]

    module.tofu("destroy", "-auto-approve")
    assert stack.account.configure()["made"] == {}


def test_a_revoked_key_shows_in_the_next_plan_and_does_not_stop_a_destroy(module):
    stack = module.stack
    file = stack_file(stack)
    module.export(*file)
    assert_works_with_no_write(stack, file, module.apply())
    stack.run("keys", "revoke", "--kid", stack.run("keys", "list", "-q")[0].strip())
    assert "aws_s3_object.keys will be updated" in module.tofu("plan", "-detailed-exitcode", code=2)

    module.tofu("destroy", "-auto-approve")
    assert stack.account.configure()["made"] == {}


def test_the_provider_takes_every_option(module):
    stack = module.stack
    flags = [PRIVATE, "--harden", "--protect", "--access-log-bucket=logs", "--bucket-namespace=account-regional"]
    flags += [
        "--issuer-url=https://id.example.com",
        "--certificate-arn=arn:aws:acm:us-east-1:123456789012:certificate/a",
    ]
    flags += ["--web-acl-arn=arn:aws:wafv2:us-east-1:123456789012:global/webacl/a/1"]
    module.export(*stack.identity, *stack.requests, *flags)
    plan = module.tofu("plan")
    assert f"{stack.name}-oidc-{stack.account.id}-{stack.account.region}-an" in plan
    assert all(word in plan for word in ("id.example.com", "webacl/a/1", "noncurrent_days", "aws_s3_bucket_logging"))


@pytest.mark.parametrize("flags", [[], [PRIVATE], [PRIVATE, "--harden"]], ids=["public", "private", "hardened"])
def test_a_live_stack_is_imported_with_all_that_people_added_and_no_failed_login(module, flags):
    stack, admin = module.stack, module.stack.account.admin
    made = json.loads(stack.run("create-all", *stack.identity, *stack.requests, *flags, "--json")[0])
    role, provider = made["roles"][0]["arn"].split("/")[-1], made["provider_arn"]
    other = Stack(stack.environment, stack.folder / "other")
    other.run("create-key-pair")
    kept = stack.run("keys", "list", "-q")[0].strip()
    stack.run("keys", "add", "--public-key-file", other.out / "serviceaccount-signer.public")
    [retired] = set(stack.run("keys", "list", "-q")[0].split()) - {kept}
    stack.run("keys", "remove", f"--kid={retired}")
    trust = admin("iam:GetRole", RoleName=role)["Role"]["AssumeRolePolicyDocument"]
    [trust_subject] = re.findall(r"system:serviceaccount:[^\"]+", json.dumps(trust))[:1]
    trust["Statement"].append(
        {"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"}
    )
    admin("iam:UpdateAssumeRolePolicy", RoleName=role, PolicyDocument=json.dumps(trust))
    admin(
        "iam:PutRolePolicy",
        RoleName=role,
        PolicyName="theirs",
        PolicyDocument=json.dumps(POLICY).replace("${AWS::AccountId}", "*"),
    )
    admin("iam:TagRole", RoleName=role, Tags=[{"Key": "scanned", "Value": "yes"}])
    admin("iam:AddClientIDToOpenIDConnectProvider", OpenIDConnectProviderArn=provider, ClientID="vault")
    before = admin("iam:GetRole", RoleName=role)["Role"]

    text = module.export("--import", *stack.identity, *stack.requests)
    assert all(word in text for word in ("ec2.amazonaws.com", "theirs", "scanned", "vault", retired))
    assert "0 to add" in module.tofu("plan") and "0 to destroy" in module.tofu("plan")
    claims = {
        "iss": made["issuer"],
        "aud": "openshift",
        "sub": trust_subject,
        "iat": time.time(),
        "exp": time.time() + 900,
    }
    token = jwt.encode(claims, (stack.out / "serviceaccount-signer.private").read_text(), "RS256", {"kid": kept})
    stack.account.configure(probes=[{"role_arn": made["roles"][0]["arn"], "token": token}], outages=[])
    assert module.apply()["issuer"] == made["issuer"]
    assert stack.account.configure(probes=[])["outages"] == []
    module.tofu("plan", "-detailed-exitcode")
    after = admin("iam:GetRole", RoleName=role)["Role"]
    assert after["RoleId"] == before["RoleId"] and len(after["AssumeRolePolicyDocument"]["Statement"]) == 2
    assert "vault" in admin("iam:GetOpenIDConnectProvider", OpenIDConnectProviderArn=provider)["ClientIDList"]
    assert "Terraform" in stack.run("delete", *stack.identity, code=1)[1]
    assert "migrate-issuer" not in stack.run("audit", *stack.identity, code=3)[0]

    module.export("--import", *stack.identity, *stack.requests)
    module.tofu("plan", "-detailed-exitcode")
