"""What create-all makes works with a real API server."""

import json

from sandbox.cluster import core, custom

ANNOTATION = "cloudcredential.openshift.io/upgradeable-to"


def test_a_real_token_logs_in_through_the_generated_secret(stack, cluster):
    assert json.loads(cluster.kubectl("get", "--raw=/openid/v1/jwks")) == stack.published()
    cluster.kubectl("apply", "-f", str(stack.out / "manifests"))
    token = cluster.kubectl("-n", "dns", "create", "token", "operator", "--audience=openshift")
    assert stack.assumed_role(cluster, "dns", token) == f"{stack.name}-dns-aws"
    assert "passed   login of dns/aws" in stack.run("verify", "--token-file", stack.folder / "token")[0]


def test_apply_secrets_and_verify_without_the_private_key(stack, cluster):
    (stack.out / "serviceaccount-signer.private").unlink()
    (stack.out / "tls/bound-service-account-signing-key.key").unlink()
    assert "FAILED   Secret of dns/aws" in stack.run("verify", "--kubeconfig", code=1)[0]

    cluster.set_issuer("https://other.example")
    assert "https://other.example" in stack.run("apply", "secrets", code=1)[1]
    cluster.set_issuer(stack.issuer)
    manifest = stack.out / "manifests/zz.yaml"
    manifest.write_text("kind: Secret\nmetadata: [")
    assert "zz.yaml" in stack.run("apply", "secrets", code=1)[1]
    assert cluster.get("-n", "dns", "secret", "aws") is None

    manifest.write_text("---\n".join(json.dumps(core("Secret", "x", name)) + "\n" for name in ("absent", "missing")))
    cluster.apply(core("Secret", "aws", "dns", stringData={"credentials": "old", "theirs": "kept"}))
    log = stack.run("apply", "secrets", code=1)[1]
    assert all(words in log for words in ("absent/x", "missing/x", "Applied Secret volumes/aws\n"))
    manifest.unlink()
    assert json.loads(stack.run("apply", "secrets", "--json")[0])["changes"] == []
    assert "theirs" in cluster.get("-n", "dns", "secret", "aws")["data"]

    checks = json.loads(stack.run("verify", "--kubeconfig", cluster.kubeconfig, *stack.requests, "--json")[0])["checks"]
    assert {check["status"] for check in checks} == {"passed"}
    assert sum(check["name"].startswith("login") for check in checks) == 6


def test_verify_reads_no_more_of_the_wrong_cluster(stack, cluster):
    def statuses():
        checks = json.loads(stack.run("verify", "--kubeconfig", "--json", code=1)[0])["checks"]
        return {check["name"]: check["status"] for check in checks}

    def failed(found):
        assert found["cluster keys"] == found["Secret of dns/aws"] == found["login of dns/aws"] == "skipped"
        return [name for name, status in found.items() if status == "failed"]

    cluster.set_issuer("https://other.example")
    assert failed(statuses()) == ["cluster issuer"]
    stack.account.configure(rules=[{"effect": "404 NoSuchEntity", "action": "iam:GetOpenIDConnectProvider"}])
    assert failed(statuses()) == ["identity provider", "cluster issuer", "logins-fail"]


def test_set_upgradeable_to(stack, cluster):
    history = [{"state": "Partial", "version": "4.10.1"}, {"state": "Completed", "version": "4.9.7"}]
    credential = custom("CloudCredential", "cluster")
    credential["metadata"]["annotations"] = {"theirs": "kept"}
    cluster.apply(custom("ClusterVersion", "version", status={"history": history}), credential)
    assert "not above" in stack.run("set-upgradeable-to", "4.9.9", code=1)[1]
    stack.run("set-upgradeable-to", "next", code=2)
    stack.run("set-upgradeable-to", "v4.10.3")
    cluster.set_issuer("https://other.example")
    stack.run("set-upgradeable-to", "4.11", code=1)
    annotations = cluster.get("cloudcredential", "cluster")["metadata"]["annotations"]
    assert (annotations[ANNOTATION], annotations["theirs"]) == ("4.10", "kept")
