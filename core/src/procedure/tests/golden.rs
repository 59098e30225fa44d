//! What each command would do to each account in `testdata/inventories`. `cargo insta review` shows
//! a change.

use strum::VariantArray;

use super::command::Command;
use super::fixture::{self, Fixture};
use super::world::{Event, World};
use crate::model::change::Place;
use crate::model::inventory::Inventory;
use crate::model::login::Login;
use crate::model::testing::key;

fn logins(inventory: &Inventory) -> String {
    match inventory.located().logins() {
        None => "none".into(),
        Some(Login::Works) => "work".into(),
        Some(Login::Fails(cause)) => format!("fail ({}): {cause}", cause.name()),
        Some(Login::Unknown(read)) => format!("unknown: {read}"),
    }
}

/// Runs the command, and tells each of its steps. Writes to files are left out.
pub fn transcript(command: Command, world: &mut World<'_>) -> String {
    let result = command.run(world);
    let mut lines = vec![format!(
        "\n$ {command}{}",
        if world.is_dry_run { " --dry-run" } else { "" }
    )];
    for event in &world.events {
        lines.push(match event {
            Event::Write { change, .. } | Event::WouldChange(change)
                if change.scope == Place::File =>
            {
                continue;
            }
            Event::Step(title) => title.clone(),
            Event::Write { line, .. } => format!("  {line}"),
            Event::WouldChange(change) => format!("  would change {}", change.resource),
            Event::Wait(title) => format!("  wait: {title}"),
            Event::Warning(warning) => format!("  warning: {warning}"),
        });
    }
    lines.push(match result {
        Ok(()) => format!("logins: {}\n", logins(&world.truth)),
        Err(error) => {
            let reason = error
                .reason
                .map_or(serde_json::json!(error.kind), |reason| {
                    serde_json::json!(reason)
                });
            format!(
                "ends with {}: {}\n",
                reason.as_str().unwrap(),
                error.with_remedy()
            )
        }
    });
    with_key_names(lines.join("\n"))
}

/// The keys are made anew for each run of the tests.
pub fn with_key_names(text: String) -> String {
    [0, 1].iter().fold(text, |text, index| {
        text.replace(&key(*index).public.kid(), &format!("KEY{index}"))
    })
}

pub fn assert_recorded(folder: &str, name: &str, text: &str) {
    let folder = format!("{}/testdata/{folder}", env!("CARGO_MANIFEST_DIR"));
    insta::with_settings!({snapshot_path => folder, prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(name, text);
    });
}

fn each_command_on(fixture: &Fixture) -> String {
    let mut text = format!("logins: {}\n", logins(&fixture.seen(&fixture.truth())));
    for command in Command::VARIANTS
        .iter()
        .filter(|command| !command.needs_a_cluster())
    {
        let mut world = World {
            denied: fixture.unreadable.clone(),
            ..World::of(fixture.truth())
        };
        text += &transcript(*command, &mut world);
    }
    text
}

#[test]
fn each_account_gets_its_recorded_plans() {
    for (name, fixture) in fixture::all() {
        assert_recorded("inventories", &name, &each_command_on(&fixture));
    }
}
