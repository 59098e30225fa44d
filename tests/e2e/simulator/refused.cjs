// Reads {policy, account, needs} on stdin, and prints the needs that the policy does not allow.
const { runSimulation } = require("@cloud-copilot/iam-simulate");

async function main() {
  const { policy, account, needs } = JSON.parse(require("fs").readFileSync(0, "utf8"));
  const refused = [];
  for (const need of needs) {
    const request = {
      principal: `arn:aws:iam::${account}:user/installer`,
      action: need.action,
      resource: { resource: need.resource, accountId: account },
      contextVariables: need.context,
    };
    const identityPolicies = [{ name: "printed", policy }];
    // A KMS key's default policy leaves access to IAM; with none, nothing is allowed.
    const toIam = { Effect: "Allow", Principal: { AWS: `arn:aws:iam::${account}:root` }, Action: "kms:*", Resource: "*" };
    const resourcePolicy = need.action.startsWith("kms:") ? { Version: "2012-10-17", Statement: [toIam] } : undefined;
    const result = await runSimulation(
      { request, identityPolicies, resourcePolicy, serviceControlPolicies: [], resourceControlPolicies: [] },
      {},
    );
    if (result.overallResult !== "Allowed") refused.push({ ...need, why: result.errors ?? result.overallResult });
  }
  console.log(JSON.stringify(refused));
}

main();
