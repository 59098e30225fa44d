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
    const result = await runSimulation(
      { request, identityPolicies, serviceControlPolicies: [], resourceControlPolicies: [] },
      {},
    );
    if (result.overallResult !== "Allowed") refused.push({ ...need, why: result.errors ?? result.overallResult });
  }
  console.log(JSON.stringify(refused));
}

main();
