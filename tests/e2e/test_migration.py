"""migrate-issuer and convert on a real API server, while a client logs in throughout."""

import base64
import json
import threading
from contextlib import contextmanager

import jwt

from by_hand import make_provider, make_role, run_application, trust
from conftest import running_cluster
from openshift import Operator, switch
from operators import pod
from sandbox.cluster import OPENSHIFTS_OWN, core, custom
from sandbox.launch import Account

PRIVATE = "--create-private-s3-bucket"
MIGRATE = ("migrate-issuer", "--kubeconfig")


@contextmanager
def logging_in(stack, cluster):
    """A client that renews its token whenever the API server answers. Yields the issuers that it has used."""
    role, issuers, refusals, done = (
        f"arn:aws:iam::{stack.account.id}:role/{stack.name}-dns-aws",
        [],
        [],
        threading.Event(),
    )

    def client(token):
        while not done.wait(0.1):
            token = cluster.token("dns", "operator", check=False) or token
            issuer = jwt.decode(token, options={"verify_signature": False})["iss"]
            if issuer == OPENSHIFTS_OWN:
                continue  # Until it is converted, the cluster uses its static keys.
            try:
                login = {"RoleArn": role, "RoleSessionName": "client", "WebIdentityToken": token}
                stack.account.admin("sts:AssumeRoleWithWebIdentity", **login)
            except RuntimeError as refusal:
                refusals.append(refusal)
            if issuers[-1:] != [issuer]:
                issuers.append(issuer)

    thread = threading.Thread(target=client, args=[cluster.token("dns", "operator")])
    thread.start()
    try:
        yield issuers
    finally:
        done.set()
        thread.join()
    assert refusals == []


def test_a_migration_is_aborted_begun_again_and_finished(new_stack):
    stack = new_stack
    old = json.loads(stack.run("create-all", *stack.identity, *stack.requests, "--json")[0])["issuer"]
    stack.account.configure(deploy_seconds=1)
    with running_cluster(stack, old, stack.out) as cluster:
        operator = Operator(stack, cluster)
        stack.run("apply", "secrets")
        with logging_in(stack, cluster) as used:
            first = switch(stack, operator, *MIGRATE, PRIVATE)["issuer"]
            cluster.apply(pod("with-new-token", "openshift"))
            refusal = switch(stack, operator, *MIGRATE, "--abort", code=1)
            assert "dns/with-new-token" in refusal["error"]["message"]
            cluster.kubectl("-n", "dns", "delete", "pod", "with-new-token")
            stack.run(*MIGRATE, "--abort")
            assert stack.account.fetch(f"{first}/keys.json") is None

            cluster.apply(pod("with-old-token", "sts.amazonaws.com"))
            old_token = cluster.token("dns", "operator")
            stack.out = stack.folder / "another-machine"
            new = switch(stack, operator, *MIGRATE, *stack.identity, PRIVATE)["issuer"]
            assert "dns/with-old-token" in stack.run(*MIGRATE, "--finish", "--old-tokens-expired", code=1)[1]
            assert stack.assumed_role(cluster, "dns", old_token)
            cluster.kubectl("-n", "dns", "delete", "pod", "with-old-token")
            stack.run(*MIGRATE, "--finish")
        assert used == [old, first, old, new]
        assert not stack.assumed_role(cluster, "dns", old_token)
        assert stack.assumed_role(cluster, "dns", cluster.token("dns", "operator"))
        stack.run("verify", "--kubeconfig", *stack.requests)


def minted(namespace):
    spec = {"secretRef": {"namespace": namespace, "name": "aws"}, "providerSpec": {"kind": "AWSProviderSpec"}}
    status = {"provisioned": True, "providerStatus": {"user": f"minted-{namespace}"}}
    return custom("CredentialsRequest", namespace, spec=spec, status=status)


def test_a_cluster_with_static_keys_is_converted(new_stack):
    stack = new_stack
    stack.run("create-key-pair")
    with running_cluster(stack, OPENSHIFTS_OWN, stack.out) as cluster:
        operator = Operator(stack, cluster)
        stack.out = stack.folder / "without-a-key"
        convert = ("convert", *stack.identity, *stack.requests, PRIVATE, "--kubeconfig")
        static = dict.fromkeys(["aws_secret_access_key", "credentials"], "static")
        cluster.apply(core("Secret", "aws", "dns", stringData=static | {"aws_access_key_id": "AKIA999999999999"}))
        cluster.apply(custom("CloudCredential", "cluster", spec={}))
        cluster.apply(minted("dns"), minted("forgotten"), pod("old", "openshift"))
        refusal = stack.run(*convert, code=1)[1]
        assert "forgotten/aws" in refusal and "999999999999" in refusal
        assert not any(call["write"] for call in stack.account.configure()["calls"])
        cluster.kubectl("delete", "credentialsrequest", "forgotten")
        cluster.apply(
            core("Secret", "aws", "dns", stringData=static | {"aws_access_key_id": f"AKIA{stack.account.id}"})
        )
        cluster.apply(custom("Infrastructure", "cluster", status={"platformStatus": {"type": "GCP"}}))
        assert "GCP" in stack.run(*convert, code=1)[1]
        cluster.apply(custom("Infrastructure", "cluster", status={"platformStatus": {"type": "AWS"}}))

        with logging_in(stack, cluster) as used:
            stack.issuer = switch(stack, operator, *convert)["issuer"]
            assert len(stack.published()["keys"]) == 1 and not list(stack.out.rglob("*.private"))
            assert "dns/old" in stack.run(*convert, "--finish", code=1)[1]
            assert base64.b64decode(cluster.get("-n", "dns", "secret", "aws")["data"]["credentials"]) == b"static"
            cluster.kubectl("-n", "dns", "delete", "pod", "old")
            reader = pod("reader", "vault")
            reader["spec"]["containers"][0]["envFrom"] = [{"secretRef": {"name": "aws"}}]
            cluster.apply(reader)
            assert "dns/reader" in stack.run(*convert, "--finish", code=1)[1]
            cluster.kubectl("-n", "dns", "delete", "pod", "reader")
            commands, advice = stack.run(*convert, "--finish")
        assert used == [stack.issuer]
        assert "delete-user --user-name minted-dns" in commands and "aws-creds" in commands
        assert "set-upgradeable-to" in advice
        assert cluster.get("cloudcredential", "cluster")["spec"]["credentialsMode"] == "Manual"
        secret = cluster.get("-n", "dns", "secret", "aws")
        assert list(secret["data"]) == ["credentials"] and "static" not in json.dumps(secret)
        assert stack.assumed_role(cluster, "dns", cluster.token("dns", "operator")) == f"{stack.name}-dns-aws"


def test_a_pod_with_a_role_in_another_account_holds_the_switch_back(sandbox, new_stack):
    stack, other = new_stack, Account(sandbox)
    old = json.loads(stack.run("create-all", *stack.identity, *stack.requests, "--json")[0])["issuer"]
    with running_cluster(stack, old, stack.out) as cluster:
        operator = Operator(stack, cluster)
        run_application(cluster, "cart", make_role(other, "cart", make_provider(other, old), "shop:cart"))
        for preview in (["--dry-run"], []):
            refusal = stack.run(*MIGRATE, PRIVATE, *preview, code=1)[1]
            assert "shop/cart" in refusal and f"--ready-account {other.id}" in refusal
        assert operator.wanted_issuer() == old

        ready = f"--ready-account={other.id}"
        new = switch(stack, operator, *MIGRATE, ready)["issuer"]
        cluster.kubectl("-n", "shop", "delete", "pod", "cart-0")
        assert "shop/cart cannot log in" in stack.run(*MIGRATE, "--finish", code=1)[1]
        policy = trust(make_provider(other, new), "shop:cart")
        other.admin("iam:UpdateAssumeRolePolicy", RoleName="cart", PolicyDocument=policy)
        stack.run(*MIGRATE, "--finish")
