"""A rotation that is killed at each step, with a stand-in for the kube-apiserver operator."""

import json
import time

import jwt
import pytest

from openshift import NEXT, Operator
from operators import pod
from sandbox.cluster import wait_until

ROTATE = "rotate-signing-key"


@pytest.fixture
def operator(stack, cluster):
    stack.run("apply", "secrets")
    return Operator(stack, cluster)


def fresh_token(cluster):
    return cluster.token("dns", "operator")


def kids(stack):
    return [key["kid"] for key in stack.published()["keys"]]


def test_a_rotation_killed_at_each_step_never_locks_anyone_out(stack, cluster, operator):
    def logs_in(token):
        return stack.assumed_role(cluster, "dns", token) is not None

    old_token, old_uid = fresh_token(cluster), operator.next_uid()
    cluster.apply(pod("old", "openshift"), pod("unrelated", "vault"))

    # Until the write is proved, the cluster is not touched.
    stack.account.configure(rules=[{"effect": "deny", "action": "s3:PutObject"}])
    assert "s3:PutObject" in stack.run(ROTATE, code=1)[1]
    for effect in ("freeze-before", "freeze-after"):
        stack.kill_at({"effect": effect, "action": "s3:PutObject"}, ROTATE)
    assert operator.next_uid() == old_uid

    stack.kill_when(lambda: operator.next_uid() is None, ROTATE)
    assert "not published" in stack.run(ROTATE, "--finish", code=1)[1]
    operator.make_next_key()
    new_uid = operator.next_uid()
    for effect in ("freeze-before", "freeze-after"):
        stack.kill_at({"effect": effect, "action": "s3:PutObject"}, ROTATE)
        assert logs_in(old_token)
    commands = stack.run(ROTATE)[0]
    assert commands.index("mcp/master") < commands.index("mcp/worker")
    assert operator.next_uid() == new_uid and len(kids(stack)) == 2
    assert "still signs" in stack.run(ROTATE, "--finish", code=1)[1]

    time.sleep(1)  # Pods' times count whole seconds.
    operator.promote()
    assert "still signs" in stack.run(ROTATE, "--finish", code=1)[1]
    operator.restart(["master-0"])
    assert "kube-apiserver-master-1" in stack.run(ROTATE, "--finish", code=1)[1]
    cluster.apply(pod("between", "openshift"))
    operator.restart(["master-1"])
    new_token = fresh_token(cluster)
    time.sleep(1)
    cluster.apply(pod("new", "openshift"))
    stack.run(ROTATE)
    refusal = stack.run(ROTATE, "--finish", code=1)[1]
    assert "dns/old, until 20" in refusal and "dns/between" in refusal
    assert "dns/new" not in refusal and "dns/unrelated" not in refusal
    assert logs_in(old_token) and logs_in(new_token)

    cluster.kubectl("-n", "dns", "delete", "pod", "old", "between")
    for effect, key in [
        ("freeze-before", "retired-keys.json"),
        ("freeze-after", "retired-keys.json"),
        ("freeze-after", "keys.json"),
    ]:
        stack.kill_at({"effect": effect, "action": "s3:PutObject", "subject": key}, ROTATE, "--finish")
        assert logs_in(new_token)
    stack.run(ROTATE, "--finish")
    stack.run(ROTATE, "--finish")
    stack.run("create-all", *stack.identity, *stack.requests)  # The directory still holds the old key.

    assert kids(stack) == [jwt.get_unverified_header(new_token)["kid"]] and operator.next_uid() == new_uid
    assert logs_in(new_token) and not logs_in(old_token)
    stack.run("verify", "--kubeconfig")
    stored = "".join(path.read_text() for path in stack.out.rglob("*") if path.is_file())
    assert operator.private.splitlines()[1] not in stored


def test_a_rotation_goes_on_without_its_state(stack, cluster, operator):
    state = stack.out / f"credstrap-{stack.name}.json"
    cluster.set_issuer("https://other.example")
    assert "https://other.example" in stack.run(ROTATE, code=1)[1]
    cluster.set_issuer(stack.issuer)

    stack.kill_when(lambda: operator.next_uid() is None, ROTATE)
    operator.make_next_key()
    new_uid = operator.next_uid()
    state.unlink()
    stack.run(ROTATE, *stack.identity)
    operator.switch()
    state.unlink()
    result = json.loads(stack.run(ROTATE, *stack.identity, "--finish", "--json")[0])
    assert [key["kid"] for key in result["keys"]] == [jwt.get_unverified_header(fresh_token(cluster))["kid"]]
    assert operator.next_uid() == new_uid


def test_state_of_a_rotation_finished_elsewhere_does_not_stand_in_for_a_new_one(stack, cluster, operator):
    def rotate():
        with stack.start(ROTATE) as process:
            wait_until(lambda: operator.next_uid() is None or process.poll() is not None)
            operator.make_next_key()
            assert process.wait() == 0

    state = stack.out / f"credstrap-{stack.name}.json"
    rotate()
    stale = state.read_text()
    operator.switch()
    stack.run(ROTATE, "--finish")
    [second] = kids(stack)

    state.write_text(stale)
    rotate()
    assert len(kids(stack)) == 2 and second in kids(stack)
    operator.switch()
    stack.run(ROTATE, "--finish")
    assert kids(stack) == [jwt.get_unverified_header(fresh_token(cluster))["kid"]] != [second]


def test_verify_judges_only_the_key_that_signs_and_the_next_one(stack, cluster, operator):
    assert len(json.loads(cluster.kubectl("get", "--raw=/openid/v1/jwks"))["keys"]) == 4
    stack.run("verify", "--kubeconfig")
    cluster.kubectl("-n", NEXT[1], "delete", "secret", NEXT[0])
    operator.make_next_key()
    assert "FAILED   cluster keys: the cluster will sign with" in stack.run("verify", "--kubeconfig", code=1)[0]
    stack.run(ROTATE)
    stack.run("verify", "--kubeconfig")


def test_without_the_operator_a_rotation_is_refused(stack, cluster):
    assert "keys add" in stack.run(ROTATE, code=1)[1]
    assert json.loads((stack.out / f"credstrap-{stack.name}.json").read_text())["rotation"] is None
