//! What each command would do to each account in `testdata/inventories`. `cargo insta review` shows
//! a change.

use std::fmt::Write;

use strum::VariantArray;

use super::command::Command;
use super::fixture::{self, Fixture};
use crate::model::change::Place;
use crate::model::inventory::Inventory;
use crate::model::login::Login;
use crate::model::testing::key;
use crate::planner::Plan;

fn logins(inventory: &Inventory) -> String {
    match inventory.located().logins() {
        None => "none".into(),
        Some(Login::Works) => "work".into(),
        Some(Login::Fails(cause)) => format!("fail ({}): {cause}", cause.name()),
        Some(Login::Unknown(read)) => format!("unknown: {read}"),
    }
}

/// In the order of their phases. Writes to files are left out.
fn writes(plan: &Plan) -> Vec<String> {
    let mut lines = Vec::new();
    for step in plan
        .steps
        .iter()
        .filter(|step| step.change.scope == Place::Aws && !step.listed.is_held)
    {
        let line = |write: &crate::planner::Write| {
            (
                write.phase,
                format!("{}: {}", step.change.resource, write.edit.action()),
            )
        };
        lines.extend(step.diff.writes.iter().map(line));
    }
    lines.sort_by_key(|(phase, _)| *phase);
    let left = plan
        .leftovers
        .iter()
        .flatten()
        .map(|problem| format!("left: {problem}"));
    lines
        .into_iter()
        .map(|(phase, line)| format!("{:<19} {line}", format!("{:?}", phase.unwrap())))
        .chain(left)
        .collect()
}

fn transcript(fixture: &Fixture) -> Result<String, std::fmt::Error> {
    let mut text = format!("logins: {}\n", logins(&fixture.seen(&fixture.truth())));
    for command in Command::VARIANTS {
        let (mut truth, mut lines) = (fixture.truth(), Vec::new());
        let result = command.run(
            &mut truth,
            &|truth| fixture.seen(truth),
            &mut |plan, _, _| lines.extend(writes(plan)),
        );
        writeln!(text, "\n$ {command}")?;
        lines.iter().try_for_each(|line| writeln!(text, "{line}"))?;
        match result {
            Ok(()) if lines.is_empty() => writeln!(text, "no write")?,
            Ok(()) => writeln!(text, "logins: {}", logins(&truth))?,
            Err(error) => {
                let reason = error
                    .reason
                    .map_or(serde_json::json!(error.kind), |reason| {
                        serde_json::json!(reason)
                    });
                writeln!(
                    text,
                    "refused ({}): {}",
                    reason.as_str().unwrap(),
                    error.with_remedy()
                )?;
            }
        }
    }
    Ok([0, 1].iter().fold(text, |text, index| {
        text.replace(&key(*index).public.kid(), &format!("KEY{index}"))
    }))
}

#[test]
fn each_account_gets_its_recorded_plans() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/inventories");
    for (name, fixture) in fixture::all() {
        insta::with_settings!({snapshot_path => folder, prepend_module_to_snapshot => false, omit_expression => true}, {
            insta::assert_snapshot!(name, transcript(&fixture).unwrap());
        });
    }
}
