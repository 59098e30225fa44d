"""The policy that `permissions` prints allows every call of a stack's life, by an evaluator that knows resources."""

import json
import os
import subprocess
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from by_hand import make_provider, make_role
from sandbox.launch import Account

PRIVATE = "--create-private-s3-bucket"
ANYTHING = json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]})


def refused(account, policy, needs):
    question = json.dumps({"policy": policy, "account": account.id, "needs": needs})
    script = Path(__file__).with_name("simulator") / "refused.cjs"
    return json.loads(
        subprocess.run(["node", script], input=question, text=True, capture_output=True, check=True).stdout
    )


class Replay:
    """Runs commands, and judges their calls by the policy that was printed for these flags."""

    def __init__(self, stack, *flags):
        self.stack, self.flags = stack, flags
        self.policy = json.loads(stack.run("permissions", *stack.identity, *flags)[0])
        stack.account.configure(calls=[])

    def run(self, command, *extra):
        self.stack.run(*command.split(), *self.stack.identity, *extra)

    def create(self):
        self.run("create-all", *self.stack.requests, *self.flags)

    def assert_allowed(self):
        calls = [call for call in self.stack.account.configure()["calls"] if not call["action"].startswith("sts:")]
        needs = {json.dumps(need): need for call in calls for need in call["needs"]}
        assert len(needs) > 5 and refused(self.stack.account, self.policy, list(needs.values())) == []


def managed_policy(stack, name):
    return stack.account.admin("iam:CreatePolicy", PolicyName=name, PolicyDocument=ANYTHING)["Policy"]["Arn"]


def every_option(stack):
    extra = stack.folder / "extra.yaml"
    statement = {"effect": "Allow", "action": "kms:Decrypt", "resource": "*"}
    entry = {"statementEntries": [statement], "managedPolicyArns": [managed_policy(stack, "extra")]}
    extra.write_text(json.dumps({"dns/*": entry}))
    key = stack.account.admin("kms:CreateKey")["KeyMetadata"]["KeyId"]
    flags = [PRIVATE, "--origin-access=control", "--escrow-key", f"--kms-key-id={key}", "--tag=team=red"]
    flags += ["--iam-path=/p/", f"--extra-permissions={extra}"]
    return [*flags, f"--permissions-boundary-arn={managed_policy(stack, 'boundary')}"]


@pytest.mark.parametrize("options", [lambda _: [], lambda _: [PRIVATE], every_option], ids=["public", "private", "all"])
def test_a_whole_life(new_stack, options):
    stack, admin = new_stack, new_stack.account.admin
    replay, role, bucket = Replay(stack, *options(stack)), f"{stack.name}-dns-aws", f"{stack.name}-oidc"
    replay.create()
    admin("s3:DeleteBucketPolicy", Bucket=bucket)
    admin("s3:DeleteBucketTagging", Bucket=bucket)
    admin("s3:PutBucketVersioning", Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    admin("iam:PutRolePolicy", RoleName=role, PolicyName=role, PolicyDocument=ANYTHING)
    admin("iam:DeleteRolePermissionsBoundary", RoleName=role)
    admin("iam:CreateInstanceProfile", InstanceProfileName="theirs")
    admin("iam:AddRoleToInstanceProfile", InstanceProfileName="theirs", RoleName=role)
    replay.create()
    replay.run("verify", *stack.requests)
    replay.run("delete")
    replay.assert_allowed()


def test_unsetting_every_option(new_stack):
    Replay(new_stack, *every_option(new_stack)).create()
    names = ["tag", "escrow-key", "permissions-boundary", "extra-permissions"]
    replay = Replay(new_stack, *(f"--unset={name}" for name in names))
    replay.create()
    replay.assert_allowed()
    # Secrets Manager asks KMS on the caller's behalf, which the sandbox does not log.
    start = f"{new_stack.account.region}:{new_stack.account.id}"
    [statement] = (each for each in replay.policy["Statement"] if each["Sid"] == "ReadEscrow")
    # The evaluator drops the keys of KMS's encryption context, so that condition is matched here.
    pattern = statement.pop("Condition")["StringLike"]["kms:EncryptionContext:SecretARN"]
    assert fnmatchcase(f"arn:aws:secretsmanager:{start}:secret:credstrap/{new_stack.name}/signing-key-AbCdEf", pattern)
    need = {"action": "kms:Decrypt", "resource": f"arn:aws:kms:{start}:key/1", "context": {}}
    assert refused(new_stack.account, replay.policy, [need]) == []


def test_roles_for_a_given_provider_and_nothing_beyond_them(stack):
    stack.name += "-extra"
    stack.identity[1], stack.out = stack.name, stack.folder / "extra"
    replay = Replay(stack, f"--identity-provider-arn={stack.provider}")
    replay.run("create-iam-roles", *stack.requests, *replay.flags)
    replay.run("create-iam-roles", *stack.requests, *replay.flags)
    replay.assert_allowed()
    beyond = {"action": "iam:PutRolePolicy", "resource": f"arn:aws:iam::{stack.account.id}:role/admin", "context": {}}
    assert len(refused(stack.account, replay.policy, [beyond])) == 1 and "s3:" not in json.dumps(replay.policy)


def test_with_a_boundary_no_role_can_be_made_without_it(new_stack):
    boundary = managed_policy(new_stack, "boundary")
    policy = Replay(new_stack, f"--permissions-boundary-arn={boundary}").policy
    role = f"arn:aws:iam::{new_stack.account.id}:role/{new_stack.name}-x"
    for context, count in [
        ({"iam:PermissionsBoundary": boundary}, 0),
        ({"iam:PermissionsBoundary": "other"}, 1),
        ({}, 1),
    ]:
        assert (
            len(
                refused(new_stack.account, policy, [{"action": "iam:CreateRole", "resource": role, "context": context}])
            )
            == count
        )


def test_the_read_only_policy_serves_a_pull_request_job(new_stack):
    flags = every_option(new_stack)
    Replay(new_stack, *flags).create()
    replay = Replay(new_stack, *flags, "--read-only")
    replay.run("plan", *new_stack.requests, *flags, "--aws-only", "--check")
    replay.assert_allowed()


def test_hardening_a_live_stack_and_an_account_regional_bucket(new_stack):
    flags = [PRIVATE, "--bucket-namespace=account-regional"]
    Replay(new_stack, *flags).create()
    acl = f"arn:aws:wafv2:us-east-1:{new_stack.account.id}:global/webacl/a/1"
    for more in (["--harden", f"--web-acl-arn={acl}"], ["--harden", "--unset=web-acl-arn"]):
        replay = Replay(new_stack, *flags, *more)
        replay.create()
        replay.assert_allowed()
    replay.run("delete")
    replay.assert_allowed()


def test_a_shared_bucket(new_stack):
    admin, bucket = new_stack.account.admin, f"shared-{new_stack.name}"
    admin("s3:CreateBucket", Bucket=bucket, CreateBucketConfiguration={"LocationConstraint": new_stack.account.region})
    admin("s3:DeletePublicAccessBlock", Bucket=bucket)
    statement = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": f"arn:aws:s3:::{bucket}/*"}
    admin("s3:PutBucketPolicy", Bucket=bucket, Policy=json.dumps({"Version": "2012-10-17", "Statement": [statement]}))
    replay = Replay(new_stack, f"--existing-bucket={bucket}/a")
    replay.create()
    replay.run("verify", *new_stack.requests)
    replay.run("delete")
    replay.assert_allowed()
    beyond = {"action": "s3:PutObject", "resource": f"arn:aws:s3:::{bucket}/b/keys.json", "context": {}}
    assert len(refused(new_stack.account, replay.policy, [beyond])) == 1


def test_a_migration_there_and_back(new_stack):
    Replay(new_stack).create()
    for host in (PRIVATE, "--unset=create-private-s3-bucket", "--bucket-namespace=account-regional"):
        (new_stack.out / f"credstrap-{new_stack.name}.json").unlink()
        replay = Replay(new_stack, host, "--migrate-issuer")
        for flags in ([host], ["--abort"], [host], ["--finish"]):
            replay.run("migrate-issuer", *flags, "--old-tokens-expired")
        replay.assert_allowed()


def test_a_workload_with_a_name_of_its_own(new_stack):
    Replay(new_stack).create()
    replay = Replay(new_stack, "--role-name=own-name", f"--policy-arn={managed_policy(new_stack, 'vendor')}")
    replay.run("workloads add dns/updater", *replay.flags)
    replay.run("workloads list")
    replay.run("workloads remove dns/updater")
    replay.assert_allowed()


def test_audit_and_cleanup_serve_any_stack(new_stack):
    stack, region = new_stack, f"--region={new_stack.account.region}"
    Replay(stack, *every_option(stack)).create()
    stack.account.configure(days_pass=10)
    replay = Replay(stack, "--audit")
    assert not [action for each in replay.policy["Statement"] for action in each["Action"] if ":Delete" in action]
    replay.run("list")
    # One role has a managed policy and a boundary that allow anything, so the audit must read both.
    report = json.loads(stack.run("audit", *stack.identity, "--json", code=3)[0])
    assert [finding["id"] for finding in report["findings"]] == ["can-escalate"]
    replay.assert_allowed()
    replay = Replay(stack, f"--cleanup={stack.name[:3]}")
    command = [
        os.environ["CREDSTRAP"],
        "cleanup",
        region,
        f"--name-prefix={stack.name[:3]}",
        "--unused-for=7d",
        "--yes",
    ]
    subprocess.run(command, env=stack.environment, check=True, capture_output=True)
    replay.assert_allowed()
    assert stack.account.admin("iam:ListRoles")["Roles"] == []
    beyond = {"action": "s3:DeleteBucket", "resource": "arn:aws:s3:::prod-oidc", "context": {}}
    assert len(refused(stack.account, replay.policy, [beyond])) == 1


def test_a_second_account_and_a_joined_role(sandbox, new_stack):
    stack, other = new_stack, Account(sandbox)
    trust = {
        "Effect": "Allow",
        "Principal": {"AWS": f"arn:aws:iam::{stack.account.id}:root"},
        "Action": "sts:AssumeRole",
    }
    document = json.dumps({"Version": "2012-10-17", "Statement": [trust]})
    way_in = other.admin("iam:CreateRole", RoleName="way-in", AssumeRolePolicyDocument=document)["Role"]["Arn"]
    theirs = make_role(stack.account, "theirs", make_provider(stack.account, "https://other.example"), "a:b")
    vendor = other.admin("iam:CreatePolicy", PolicyName="vendor", PolicyDocument=ANYTHING)["Policy"]["Arn"]
    placed = [f"--in-account={way_in}", f"--policy-arn={vendor}"]
    replay = Replay(stack, *placed, f"--join-role={theirs}")
    there = json.loads(stack.run("permissions", *stack.identity, *placed, f"--for-account={other.id}")[0])
    other.configure(calls=[])
    replay.run("create-all", *stack.requests)
    replay.run("workloads add dns/updater", *placed)
    replay.run("workloads add shop/cart", f"--join-role={theirs}")
    replay.run("workloads remove dns/updater")
    replay.run("delete")
    replay.assert_allowed()
    needs = [need for call in other.configure()["calls"] if call["action"].startswith("iam:") for need in call["needs"]]
    assert len(needs) > 5 and refused(other, there, needs) == []


def test_a_revocation_with_someone_elses_role(new_stack):
    stack = new_stack
    made = json.loads(stack.run("create-all", *stack.identity, *stack.requests, "--escrow-key", "--json")[0])
    make_role(stack.account, "theirs", made["provider_arn"], "a:b")
    kid = stack.run("keys", "list", "-q")[0].strip()
    replay = Replay(stack, "--revoke", "--include-role=theirs")
    replay.run("keys revoke", f"--kid={kid}", "--include-role=theirs")
    replay.assert_allowed()
