"""One case for each cause, on a real API server, with an issuer and roles that credstrap did not make."""

import json
import os
import subprocess

import pytest

from by_hand import TOKENS, annotated, application_pod, make_provider, make_role, run_application
from conftest import Stack, running_cluster
from operators import container, pod, token
from sandbox.cluster import core, custom, wait_until
from sandbox.launch import Account


class Shop:
    def __init__(self, stack, cluster, provider):
        self.stack, self.cluster, self.account, self.provider = stack, cluster, stack.account, provider

    def role(self, name):
        return make_role(self.account, name, self.provider, f"shop:{name}")

    def run(self, *arguments, **environment):
        command = [os.environ["CREDSTRAP"], "diagnose", *map(str, arguments)]
        self.account.configure(calls=[])
        result = subprocess.run(command, env=self.stack.environment | environment, capture_output=True, text=True)
        assert ".eyJ" not in result.stdout + result.stderr
        assert not any(call["write"] for call in self.account.configure()["calls"])
        return result

    def login(self, name, *arguments, **environment):
        result = self.run(name, *arguments, "--json", **environment)
        [login] = json.loads(result.stdout)["logins"]
        assert result.returncode == (login["status"] == "failed") == ("remedy" in login), result.stderr
        return login

    def cause(self, name, *arguments, **environment):
        return self.login(f"shop/{name}", *arguments, **environment).get("cause")


@pytest.fixture(scope="module")
def running_shop(sandbox, tmp_path_factory):
    stack = Stack(sandbox, tmp_path_factory.mktemp("shop"))
    stack.run("create-key-pair")
    issuer = f"https://oidc.{stack.name}.example/id/1"
    with running_cluster(stack, issuer, stack.out) as cluster:
        shop = Shop(stack, cluster, make_provider(stack.account, issuer))
        shop.keys_url = f"{issuer}/keys"
        shop.sites = {
            f"{issuer}/.well-known/openid-configuration": {"issuer": issuer, "jwks_uri": shop.keys_url},
            shop.keys_url: json.loads(cluster.kubectl("get", "--raw=/openid/v1/jwks")),
        }
        cluster.start_controllers()
        shop.cart = shop.role("cart")
        run_application(cluster, "cart", shop.cart)
        yield shop


@pytest.fixture
def shop(running_shop):
    running_shop.account.configure(sites=running_shop.sites, rules=[])
    return running_shop


def test_a_sound_login_is_drawn_link_by_link(shop):
    result = shop.run("shop/cart-0")
    assert result.returncode == 0 and result.stdout.count("✓") == 11 and "The login works" in result.stdout


def test_no_role_named(shop):
    run_application(shop.cluster, "plain", None)
    assert shop.cause("plain-0") == "no-role-named"
    assert "shop/plain" not in shop.run().stdout


def test_not_injected(shop):
    shop.cluster.apply(annotated("early", shop.role("early")), application_pod("early", None))
    login = shop.login("shop/early")
    assert login["cause"] == "not-injected" and "no pod identity webhook" in login["detail"]


def test_stale_pod(shop):
    shop.cluster.apply(annotated("moved", shop.role("moved")), application_pod("moved", shop.cart))
    assert shop.cause("moved") == "stale-pod"


@pytest.mark.parametrize(
    ("cause", "settings"),
    [
        ("no-token", {"audience": None}),
        ("wrong-audience", {"audience": "vault"}),
        ("static-keys", {"AWS_ACCESS_KEY_ID": "AKIAOLD"}),
    ],
)
def test_a_pod_that_is_set_up_wrongly(shop, cause, settings):
    run_application(shop.cluster, cause, shop.role(cause), **settings)
    assert shop.cause(cause) == cause


def test_issuer_unreachable_and_key_not_published(shop):
    shop.account.configure(sites={})
    assert shop.cause("cart") == "issuer-unreachable"
    shop.account.configure(sites=shop.sites | {shop.keys_url: {"keys": []}})
    assert shop.cause("cart") == "key-not-published"


def test_no_provider_is_judged_in_the_roles_own_account(sandbox, shop):
    other = Account(sandbox)
    run_application(shop.cluster, "abroad", make_role(other, "abroad", shop.provider, "shop:abroad"))
    assert shop.cause("abroad") == "rejected"
    assert shop.cause("abroad", AWS_ACCESS_KEY_ID=f"USER{other.id}") == "no-provider"


def test_no_such_role(shop):
    run_application(shop.cluster, "typo", shop.cart + "s")
    assert shop.cause("typo") == "no-such-role"


def test_trust_mismatch_is_rejected_where_iam_cannot_be_read(shop):
    run_application(shop.cluster, "stranger", shop.cart)
    login = shop.login("shop/stranger")
    assert login["cause"] == "trust-mismatch" and "shop:stranger" in login["detail"] and "shop:cart" in login["detail"]
    shop.account.configure(rules=[{"effect": "deny", "action": "iam:*"}])
    login = shop.login("shop/stranger")
    assert login["cause"] == "rejected" and "trust-mismatch" in login["detail"] and "iam:GetRole" in login["detail"]
    assert shop.cause("cart", AWS_ACCESS_KEY_ID="") is None


def test_action_denied(shop):
    assert shop.cause("cart", "--action=s3:PutObject") == "action-denied"


def test_an_operator_is_followed_through_its_request_and_secret(shop):
    role = make_role(shop.account, "dns", shop.provider, "dns:operator")
    text = f"[default]\nrole_arn = {role}\nweb_identity_token_file = /token/token\n"
    spec = {"secretRef": {"namespace": "dns", "name": "aws"}, "serviceAccountNames": ["operator"]}
    operator = pod("operator-0", "sts.amazonaws.com")
    operator["spec"]["containers"][0]["volumeMounts"] = [{"name": "token", "mountPath": "/token"}]
    request = custom("CredentialsRequest", "dns", spec=spec | {"providerSpec": {"kind": "AWSProviderSpec"}})
    shop.cluster.apply(core("Secret", "aws", "dns", stringData={"credentials": text}), request, operator)
    assert shop.login("dns/operator-0").items() >= {"role_arn": role, "status": "passed"}.items()


def test_a_namespaces_admin_is_told_what_was_not_checked(shop):
    def grant(name, verb, resources):
        shop.cluster.kubectl("-n", "shop", "create", "role", name, f"--verb={verb}", f"--resource={resources}")
        shop.cluster.kubectl("-n", "shop", "create", "rolebinding", name, f"--role={name}", "--user=developer")

    own = ("--kubeconfig", shop.cluster.developers_kubeconfig)
    assert "name a namespace" in shop.run(*own).stderr
    grant("read", "get,list", "pods,serviceaccounts,secrets,configmaps")
    login = shop.login("shop/cart", *own)
    assert login["status"] == "unknown" and "serviceaccounts/token" in login["detail"]
    grant("tokens", "create", "serviceaccounts/token")
    assert shop.login("shop/cart", *own)["status"] == "passed"


def test_a_role_that_only_cert_manager_names(shop):
    reference = {"kubernetes": {"serviceAccountRef": {"name": "dns"}}}
    role = make_role(shop.account, "certificates", shop.provider, "cert-manager:dns")
    spec = {"acme": {"solvers": [{"dns01": {"route53": {"role": role, "auth": reference}}}]}}
    account = core("ServiceAccount", "dns", "cert-manager")
    shop.cluster.apply(core("Namespace", "cert-manager"), account, custom("ClusterIssuer", "acme", spec=spec))
    assert shop.login("cert-manager/dns").items() >= {"role_arn": role, "status": "passed"}.items()


def broken_template(name, role):
    """The pod template of each case, and whether its account is annotated."""
    both = {"AWS_ROLE_ARN": role, "AWS_WEB_IDENTITY_TOKEN_FILE": f"{TOKENS}/token"}
    has_token = {"volumes": [token("sts.amazonaws.com")]}
    return {
        "no-webhook": ({"containers": [container("main")]}, True),
        "init": ({"containers": [container("main")], "initContainers": [container("fetch", **both)]}, False),
        "half-set": ({"containers": [container("main", {"token": TOKENS}, AWS_ROLE_ARN=role)]} | has_token, True),
        "keys": (
            {"containers": [container("main", {"token": TOKENS}, AWS_ACCESS_KEY_ID="A", **both)]} | has_token,
            True,
        ),
    }[name]


@pytest.mark.parametrize("case", ["no-webhook", "init", "half-set", "keys"])
def test_a_remedy_mends_a_real_deployment(shop, case):
    name, cluster = f"app-{case}", shop.cluster
    role, labels = shop.role(name), {"app": name}
    spec, is_annotated = broken_template(case, role)
    template = {"metadata": {"labels": labels}, "spec": spec | {"serviceAccountName": name}}
    deployment = {"selector": {"matchLabels": labels}, "template": template, "strategy": {"type": "Recreate"}}
    cluster.apply(annotated(name, role if is_annotated else None))
    cluster.apply(core("Deployment", name, "shop", spec=deployment) | {"apiVersion": "apps/v1"})

    def pods():
        return cluster.kubectl(
            "-n", "shop", "get", "pods", f"-lapp={name}", "-ojsonpath={.items[*].metadata.name}"
        ).split()

    wait_until(pods)
    [broken] = pods()
    subprocess.run(["bash", "-ec", shop.login(f"shop/{broken}")["remedy"]], env=shop.stack.environment, check=True)
    wait_until(lambda: pods() not in ([], [broken]))
    assert shop.login(f"shop/{pods()[0]}")["status"] == "passed"
