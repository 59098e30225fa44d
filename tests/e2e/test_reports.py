"""What credstrap prints for other tools passes their own checks."""

import json
import os
import subprocess

import jsonschema
import pytest
import yaml
from py_ocsf_models.events.findings.detection_finding import DetectionFinding

EVERYTHING = json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]})


def test_ocsf_fits_the_published_models(stack):
    role = stack.account.admin("iam:ListRoles")["Roles"][0]["RoleName"]
    stack.account.admin("iam:PutRolePolicy", RoleName=role, PolicyName="everything", PolicyDocument=EVERYTHING)
    accepted = stack.folder / "accepted.yaml"
    accepted.write_text("- {id: foreign-policy, reason: ticket 7, until: 2099-01-01}")

    for flags, code, status in ([], 3, "New"), (["--accept", accepted], 0, "Suppressed"):
        [event] = json.loads(stack.run("audit", *stack.identity, "--format=ocsf", *flags, code=code)[0])
        finding = DetectionFinding.model_validate(event)
        assert (finding.severity_id.name, finding.status_id.name) == ("High", status)
        assert finding.cloud.account.uid == stack.account.id and finding.resources[0].group.name == stack.name
        # The models pass over a misspelt field.
        assert finding.model_dump(mode="json", exclude_unset=True) == event


def test_the_schema_takes_what_credstrap_takes_and_refuses_mistakes(stack):
    schema = json.loads(subprocess.check_output([os.environ["CREDSTRAP"], "schema"], env=stack.environment))
    jsonschema.Draft7Validator.check_schema(schema)
    (stack.folder / "policy.json").write_text(EVERYTHING)
    stack.run("workloads", "add", "shop/cart", "--also=shop/cart-*", "--policy-file", stack.folder / "policy.json")
    described = yaml.safe_load(stack.run("describe", *stack.requests)[0])
    typed = {"account": 123456789012, "tag": ["team=red"], "credentials-requests-dir": "requests"}
    for document in (described, described | typed):
        jsonschema.validate(document, schema)
    for mistake in (
        {"prune": True},
        {"origin-access": "oac"},
        {"tag": "team"},
        {"workloads": {"cart": {}}},
        {"workloads": {"shop/cart": {"policy": "policy.json"}}},
    ):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(described | mistake, schema)
