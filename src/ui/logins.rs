//! A diagnosis as text: one login link by link, or a table of all.

use console::style;

use super::render;
use credstrap_core::model::one_line;
use credstrap_core::report::diagnosis::{Diagnosis, Link, Verdict};

/// More would bury the cause.
const PODS_TO_NAME: usize = 5;

pub fn chain(login: &Diagnosis) -> String {
    let link = |Link {
                    name,
                    status,
                    detail,
                }: &Link| {
        let mark = match status {
            Verdict::Passed => style("✓").green(),
            Verdict::Failed => style("✗").red().bold(),
            Verdict::Unknown => style("?").yellow(),
        };
        format!("  {mark} {name:<12} {}", one_line(detail))
    };
    let mut lines = vec![style(heading(login)).bold().to_string()];
    lines.extend(login.links.iter().map(link));
    lines.push(match (login.status, login.cause) {
        (Verdict::Passed, _) => "The login works.".into(),
        (_, Some(cause)) => format!("The login fails: {cause}."),
        (_, None) => "Nothing is broken that could be checked, but not all could be.".into(),
    });
    lines.extend(remedy(login));
    lines.join("\n")
}

/// `is_quiet` leaves out the logins that work.
pub fn table(all: &[Diagnosis], is_quiet: bool) -> String {
    if all.is_empty() {
        return "No service account names a role.".into();
    }
    let row = |login: &Diagnosis| {
        let status = match login.status {
            Verdict::Passed => "passed".into(),
            Verdict::Failed => format!("FAILED: {}", login.cause.unwrap_or_default()),
            Verdict::Unknown => "unknown".into(),
        };
        [
            login.service_account.to_string(),
            login.role_arn.clone().unwrap_or("-".into()),
            login.pods.len().to_string(),
            status,
        ]
    };
    let shown = all
        .iter()
        .filter(|login| !is_quiet || login.status != Verdict::Passed);
    let mut lines = vec![render::table(
        ["SERVICE ACCOUNT", "ROLE", "PODS", "LOGIN"],
        shown.map(row),
    )];
    for alike in with_one_cause(all) {
        lines.extend(
            alike
                .iter()
                .map(|login| style(heading(login)).bold().to_string()),
        );
        lines.push(format!("  {}", one_line(&alike[0].detail)));
        lines.extend(remedy(alike[0]));
        lines.push(String::new());
    }
    let [failed, unknown, passed] = [Verdict::Failed, Verdict::Unknown, Verdict::Passed]
        .map(|status| all.iter().filter(|it| it.status == status).count());
    lines.push(format!(
        "Logins: {passed} passed, {failed} failed, {unknown} unknown."
    ));
    lines.join("\n")
}

/// The logins that did not pass. Those that one remedy mends are together.
fn with_one_cause(all: &[Diagnosis]) -> Vec<Vec<&Diagnosis>> {
    let mut groups: Vec<Vec<&Diagnosis>> = Vec::new();
    for login in all.iter().filter(|login| login.status != Verdict::Passed) {
        match groups
            .iter_mut()
            .find(|group| group[0].detail == login.detail && group[0].remedy == login.remedy)
        {
            Some(group) => group.push(login),
            None => groups.push(vec![login]),
        }
    }
    groups
}

fn heading(
    Diagnosis {
        service_account,
        pods,
        ..
    }: &Diagnosis,
) -> String {
    let named = pods[..pods.len().min(PODS_TO_NAME)].join(", ");
    match pods.len() {
        0 => format!("{service_account}, which has no pod"),
        1 => format!("{service_account}, in the pod {named}"),
        2..=PODS_TO_NAME => format!("{service_account}, in the pods {named}"),
        count => format!(
            "{service_account}, in the pods {named} and {} more",
            count - PODS_TO_NAME
        ),
    }
}

fn remedy(login: &Diagnosis) -> Option<String> {
    Some(format!("  {}", style(login.remedy.as_ref()?.text()).cyan()))
}
