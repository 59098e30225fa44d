//! A stack whose pods cannot log in.

use super::Findings;
use crate::model::ShellLine;
use crate::model::host::Located;
use crate::model::login::{Cause, Login, Outage};
use crate::report::finding::Concern;
use crate::shell;

pub fn check(report: &mut Findings, stack: &Located<'_>) {
    let name = &stack.stack.name;
    match stack.logins() {
        None | Some(Login::Works) => {}
        Some(Login::Unknown(read)) => report
            .unchecked
            .push(format!("the logins of {name} are not checked: {read}")),
        Some(Login::Fails(cause)) => {
            let detail = format!("logins fail ({}): {cause}", cause.name());
            report.add(
                Concern::LoginsFail,
                format!("stack {name}"),
                detail,
                remedy(report, stack, &cause),
            );
        }
    }
}

fn remedy(report: &Findings, stack: &Located<'_>, cause: &Cause) -> ShellLine {
    match cause {
        // Nothing that credstrap manages is wrong, so it is a firewall, encryption or someone
        // else's host.
        Cause::IssuerUnreachable(Outage::Answers { url, .. }) => {
            shell!("curl -i {}", url).comment("STS needs a 200")
        }
        // It may be a denial or a condition, which no repair removes.
        Cause::TrustMismatch { .. } => report.credstrap(shell!("verify")),
        _ if stack.issuers().iter().any(|issuer| stack.is_lost(issuer)) => report.repair(stack),
        _ => report
            .repair(stack)
            .comment("or, with the cluster at hand: credstrap recover --kubeconfig"),
    }
}
