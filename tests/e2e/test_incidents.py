"""recover and keys revoke on a real API server."""

import itertools
import json
import os
import subprocess
import time
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
import yaml

from by_hand import run_application
from conftest import REQUESTS, running_cluster
from openshift import Operator, switch
from operators import all_six, pod
from sandbox.cluster import custom, wait_until
from sandbox.launch import Account
from test_permissions import Replay

PRIVATE = "--create-private-s3-bucket"
POLICY = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "sqs:*", "Resource": "*"}]}


@contextmanager
def installed(stack, *flags):
    """Yields the cluster and its operator. Nothing of the install is left on this machine."""
    stack.issuer = json.loads(stack.run("create-all", *stack.identity, *stack.requests, *flags, "--json")[0])["issuer"]
    with running_cluster(stack, stack.issuer, stack.out) as cluster:
        operator = Operator(stack, cluster)
        stack.run("apply", "secrets")
        specs = [yaml.safe_load(path.read_text())["spec"] for path in sorted(REQUESTS.iterdir())]
        cluster.apply(*(custom("CredentialsRequest", f"r{index}", spec=spec) for index, spec in enumerate(specs)))
        cluster.apply(*all_six())
        stack.out = stack.folder / "another-machine"
        yield cluster, operator


def writes(stack):
    return [call["action"] for call in stack.account.configure()["calls"] if call["write"]]


def providers(account):
    return account.admin("iam:ListOpenIDConnectProviders")["OpenIDConnectProviderList"]


def remove_bucket(stack):
    bucket = f"{stack.name}-oidc"
    for item in stack.account.admin("s3:ListObjectsV2", Bucket=bucket)["Contents"]:
        stack.account.admin("s3:DeleteObject", Bucket=bucket, Key=item["Key"])
    stack.account.admin("s3:DeleteBucket", Bucket=bucket)
    return bucket


def assert_logs_in(stack, cluster):
    assert stack.assumed_role(cluster, "dns", cluster.token("dns", "operator")) == f"{stack.name}-dns-aws"
    stack.run("verify", *stack.identity, *stack.requests, "--kubeconfig")


def test_a_deleted_stack_comes_back_from_any_point_with_no_flag(new_stack):
    stack = new_stack
    with installed(stack, "--iam-path=/ocp/") as (cluster, operator):
        stack.account.configure(calls=[])
        stack.run("recover")
        assert "is the stack" in stack.run("recover", "--name=typo", code=1)[1]
        assert writes(stack) == []
        for skip in itertools.count(0, 2):
            stack.run("delete", *stack.identity)
            effect = "freeze-after" if skip % 4 else "400 Nope"
            was_hit = stack.interrupts({"effect": effect, "writes_only": True, "skip": skip, "times": 1}, "recover")
            stack.run("recover")
            stack.run("plan", *stack.identity, *stack.requests, "--aws-only", "--check")
            if not was_hit:
                break
        assert skip > 10 and len(stack.published()["keys"]) == 1 and operator.wanted_issuer() == stack.issuer
        assert_logs_in(stack, cluster)


def test_no_denied_read_passes_for_a_recovery(new_stack):
    stack = new_stack
    with installed(stack) as (cluster, _):
        remove_bucket(stack)
        stack.account.configure(calls=[])
        stack.run("recover")
        reads = {call["permission"] for call in stack.account.configure()["calls"] if not call["write"]}
        for permission in sorted(name for name in reads if not name.startswith("sts:")):
            remove_bucket(stack)
            denial = {"Effect": "Deny", "Action": permission, "Resource": "*"}
            everything = denial | {"Effect": "Allow", "Action": "*"}
            stack.account.configure(caller_policy={"Statement": [everything, denial]})
            with stack.start("recover") as process:
                _, stderr = process.communicate()
            assert stack.published() if process.returncode == 0 else permission in stderr, stderr
            stack.account.configure(caller_policy=None)
            stack.run("recover")
        assert_logs_in(stack, cluster)


def test_a_strangers_bucket_is_cut_off_first_and_the_marks_survive_a_kill(sandbox, new_stack):
    stack = new_stack
    with installed(stack, "--platform=openshift") as (cluster, operator):
        replay = Replay(stack, "--recover")
        cluster.apply(pod("old", "openshift"))
        place = {"LocationConstraint": stack.account.region}
        Account(sandbox).admin("s3:CreateBucket", Bucket=remove_bucket(stack), CreateBucketConfiguration=place)
        assert "delete" in stack.run("recover", "--dry-run")[0] and writes(stack) == []
        stack.kill_at({"effect": "freeze-after", "writes_only": True}, "recover")
        assert providers(stack.account) == []
        for skip in (1, 3, 3):
            stack.kill_at({"effect": "freeze-after", "writes_only": True, "skip": skip}, "recover")
        result = switch(stack, operator, "recover")
        assert result["issuer"].endswith(".cloudfront.net") and {"dns/old", "volumes/storage"} < set(result["restart"])
        assert "audit/credentials" not in result["restart"]
        tags = stack.account.admin("iam:GetOpenIDConnectProvider", OpenIDConnectProviderArn=result["provider_arn"])
        assert {"Key": "credstrap/platform", "Value": "openshift"} in tags["Tags"]
        assert cluster.get("-n", "kube-system", "configmap", "credstrap-recovery") is None
        replay.assert_allowed()
        assert_logs_in(stack, cluster)


def test_a_stack_that_was_made_again_under_another_domain_gets_its_cluster_back(new_stack):
    stack = new_stack
    with installed(stack, PRIVATE) as (cluster, operator):
        stack.run("delete", *stack.identity)
        made = json.loads(stack.run("create-all", *stack.identity, *stack.requests, PRIVATE, "--json")[0])
        stack.out = stack.folder / "a-third-machine"
        assert switch(stack, operator, "recover", "--region", stack.account.region)["issuer"] == made["issuer"]
        assert_logs_in(stack, cluster)


@pytest.mark.parametrize("is_elsewhere", [False, True], ids=["own account", "other account"])
def test_plain_kubernetes_gets_flags_and_its_workload_needs_a_file(sandbox, new_stack, is_elsewhere):
    stack, workload = new_stack, {"policy-file": POLICY, "role-name": "cart"}
    if is_elsewhere:
        trust = {
            "Effect": "Allow",
            "Principal": {"AWS": f"arn:aws:iam::{stack.account.id}:root"},
            "Action": "sts:AssumeRole",
        }
        document = json.dumps({"Version": "2012-10-17", "Statement": [trust]})
        way_in = Account(sandbox).admin("iam:CreateRole", RoleName="way-in", AssumeRolePolicyDocument=document)
        workload["in-account"] = way_in["Role"]["Arn"]
    file = stack.folder / "stack.json"
    file.write_text(json.dumps({"platform": "kubernetes", "workloads": {"shop/cart": workload}}))
    made = json.loads(stack.run("create-all", *stack.identity, "-f", file, PRIVATE, "--json")[0])
    keys = stack.out
    with running_cluster(stack, made["issuer"], keys, is_openshift=False) as cluster:
        run_application(cluster, "cart", made["workloads"][0]["arn"])
        stack.run("delete", *stack.identity)
        del workload["role-name"]
        file.write_text(json.dumps({"workloads": {"shop/cart": workload}}))
        result = json.loads(stack.run("recover", *stack.identity, "-f", file, "--json", code=1)[0])
        assert result["text"].startswith(f"--service-account-issuer={result['issuer']}")
        cluster.issuers.insert(0, result["issuer"])
        cluster.restart_api_server(keys / "serviceaccount-signer.private", [keys / "serviceaccount-signer.public"])
        [login] = json.loads(stack.run("recover", *stack.identity, "--json")[0])["logins"]
        assert (login["status"], login["role_arn"]) == ("passed", made["workloads"][0]["arn"])


def test_a_leaked_key_is_replaced_and_the_cluster_stops_accepting_it(new_stack):
    stack = new_stack
    with installed(stack) as (cluster, operator):
        stolen, uid = cluster.token("dns", "operator"), operator.next_uid()
        revoke = ("keys", "revoke", *stack.identity, f"--kid={stack.published()['keys'][0]['kid']}", "--kubeconfig")
        with stack.start(*revoke) as process:
            wait_until(lambda: operator.next_uid() != uid or process.poll() is not None)
            operator.make_next_key()
            stdout, stderr = process.communicate()
        assert process.returncode == 1 and "forceRedeploymentReason" in stdout and "sts-refuses-key" in stdout, stderr
        assert not stack.assumed_role(cluster, "dns", stolen) and len(operator.bound_keys()) == 3

        operator.promote()
        time.sleep(1.1)  # The API's times have whole seconds.
        operator.restart(["master-0"])
        assert "master-1" in stack.run(*revoke, code=1)[1] and len(operator.bound_keys()) == 3
        operator.restart()
        # The printed commands run as they stand, and end at once since the key has been handed over.
        script = stdout[stdout.index("# Wait") :].replace("oc ", "kubectl ")
        subprocess.run(["bash", "-ec", script], env=stack.environment, check=True, timeout=30)
        assert "volumes/storage" in stack.run(*revoke, code=1)[1] and len(operator.bound_keys()) == 3
        time.sleep(1.1)
        for old in all_six():
            cluster.kubectl("-n", old["metadata"]["namespace"], "delete", "pod", old["metadata"]["name"])
        cluster.apply(*all_six())
        with stack.start(*revoke, "--json") as process:
            wait_until(lambda: len(operator.bound_keys()) == 2 or process.poll() is not None)
            operator.roll_out(["master-0"])
            time.sleep(2.5)  # Longer than credstrap's poll.
            assert process.poll() is None, process.stderr.read()
            last_accepted = datetime.now(UTC)
            operator.roll_out(["master-1"])
            stdout, stderr = process.communicate()
        assert process.returncode == 0 and json.loads(stdout)["steps"][-1]["step"] == "sessions-cut-off-again", stderr
        names = {"RoleName": f"{stack.name}-dns-aws", "PolicyName": "AWSRevokeOlderSessions"}
        [denial] = stack.account.admin("iam:GetRolePolicy", **names)["PolicyDocument"]["Statement"]
        assert datetime.fromisoformat(denial["Condition"]["DateLessThan"]["aws:TokenIssueTime"]) > last_accepted
        assert_logs_in(stack, cluster)


def test_the_operators_are_sound_and_a_missing_secret_is_not(new_stack):
    def verdicts(*scope, code=0):
        result = subprocess.run(
            [os.environ["CREDSTRAP"], "diagnose", *scope, "--json"], env=new_stack.environment, capture_output=True
        )
        assert result.returncode == code, result.stderr
        return {login["service_account"]: login["status"] for login in json.loads(result.stdout)["logins"]}

    with installed(new_stack) as (cluster, _):
        table = verdicts()
        assert table["volumes/driver"] == "passed" and table["audit/auditor"] == "unknown"
        for each in all_six():
            assert verdicts("{namespace}/{name}".format(**each["metadata"])).items() <= table.items()
        cluster.kubectl("-n", "volumes", "delete", "secret", "aws")
        assert [account for account, status in verdicts(code=1).items() if status == "failed"] == ["volumes/driver"]


def test_a_hosted_control_plane_is_refused_before_any_write(new_stack):
    stack = new_stack
    with installed(stack, PRIVATE) as (cluster, _):
        status = {"platformStatus": {"type": "AWS"}, "controlPlaneTopology": "External"}
        cluster.apply(custom("Infrastructure", "cluster", status=status))
        stack.account.configure(calls=[])
        assert "HostedCluster" in stack.run("rotate-signing-key", *stack.identity, code=1)[1] and not writes(stack)
        stack.run("delete", *stack.identity)
        stack.account.configure(calls=[])
        assert "HostedCluster" in stack.run("recover", *stack.identity, code=1)[1] and not writes(stack)
