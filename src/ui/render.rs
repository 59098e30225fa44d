//! Results as text.

use console::style;

use credstrap_core::model::change::{Action, Change, Detail};
use credstrap_core::model::entries::WorkloadEntry;
use credstrap_core::model::names::Issuer;
use credstrap_core::model::{Message, join, one_line, tags};
use credstrap_core::report::keys::KeyEntry;
use credstrap_core::report::outcome::{
    ChangeLog, KeysView, Outcome, Preview, PreviewLine, Report, StackResult, StackSummary,
};
use credstrap_core::report::self_test::TimedCheck;
use credstrap_core::report::stack_entry::{LoginsEntry, StackEntry};
use credstrap_core::report::verification::{Check, Status};

use crate::system::clock;

/// What to leave out.
#[derive(Clone, Copy)]
pub struct Brevity {
    /// Each role's checks take one line.
    pub of_roles: bool,
    /// The checks that passed are left out.
    pub is_quiet: bool,
    /// A plan has only what changes.
    pub only_changes: bool,
}

/// What goes to stdout.
pub fn result(
    outcome: &Outcome,
    Brevity {
        of_roles: is_brief,
        is_quiet,
        only_changes,
    }: Brevity,
) -> String {
    let mut lines = Vec::new();
    // A preview that was refused before its first change has nothing to show.
    if let Some(shown) = outcome
        .log
        .preview
        .as_ref()
        .filter(|it| !it.lines.is_empty() || outcome.error.is_none())
    {
        lines.extend(if only_changes {
            changes(shown, &outcome.stack)
        } else {
            preview(shown, &outcome.stack)
        });
    }
    match &outcome.report {
        Report::Nothing {} => {}
        Report::NewWorkload { role_arn } if is_quiet => return role_arn.clone(),
        Report::NewWorkload { .. } => {}
        Report::Results { results: all, .. } => lines.push(results(all)),
        Report::Audit { evidence, findings } => {
            lines.push(super::audit::report(evidence, findings))
        }
        // Its findings have been told as warnings.
        Report::Verification { checks, .. } => {
            lines.extend(verification(checks, is_brief, is_quiet))
        }
        Report::SelfTest { checks, .. } => lines.push(self_test(checks)),
        Report::List { stacks: all } => lines.push(stacks(all)),
        Report::Diagnoses {
            logins,
            shows_links,
        } => lines.push(match &logins[..] {
            [one] if *shows_links => super::logins::chain(one),
            all => super::logins::table(all, is_quiet),
        }),
        Report::Recovery { logins, .. } => lines.extend(
            logins
                .as_deref()
                .map(|all| super::logins::table(all, is_quiet)),
        ),
        Report::Keys {
            keys,
            revocation,
            view,
        } => match view {
            KeysView::Hidden => {}
            KeysView::Described if !is_quiet => {
                lines.extend(keys.iter().map(|it| one_line(key(it))));
                lines.extend(revocation.iter().map(|it| {
                    format!(
                        "Open: {}. To go on, run:\n  {}",
                        one_line(&it.detail),
                        it.resume.text()
                    )
                }));
            }
            KeysView::Described | KeysView::Kids => {
                lines.extend(keys.iter().map(|it| one_line(&it.kid)))
            }
        },
        Report::Revocation { steps, .. } => lines.extend(
            steps
                .iter()
                .map(|entry| format!("{}  {}", entry.time, entry.step)),
        ),
        Report::Workloads {} => lines.extend(outcome.stack.workloads.as_deref().map(workloads)),
        Report::Permissions { policy } => lines.push(format!("{policy:#}")),
    }
    lines.extend(outcome.text.clone());
    lines.join("\n")
}

fn preview(preview: &Preview, stack: &StackSummary) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(settings) = &stack.settings {
        lines.push(format!(
            "Issuer: {}",
            Issuer::describe(stack.issuer.as_ref())
        ));
        lines.extend(release_step(stack).map(|step| format!("Release: {step}")));
        lines.extend(stack.migration.iter().map(|it| format!("Migration: {it}")));
        lines.extend(
            settings
                .iter()
                .map(|setting| format!("Setting: {}", one_line(setting))),
        );
    }
    lines.extend(preview.lines.iter().map(preview_line));
    if preview.is_a_deletion {
        lines.extend(
            preview
                .lines
                .is_empty()
                .then(|| "Nothing to delete.".into()),
        );
        return lines;
    }
    let count = |action| {
        preview
            .lines
            .iter()
            .filter(|line| matches!(line, PreviewLine::Change(it) if it.action == action))
            .count()
    };
    lines.push(format!(
        "Plan: {} to create, {} to update, {} to delete, {} unchanged, {} unreadable.",
        count(Action::Create),
        count(Action::Update),
        count(Action::Delete),
        count(Action::Unchanged),
        count(Action::Unreadable)
    ));
    lines
}

/// For one of many stacks. The closing table has the totals.
fn changes(preview: &Preview, stack: &StackSummary) -> Vec<String> {
    let is_news = |line: &&PreviewLine| !matches!(line, PreviewLine::Change(it) if it.action == Action::Unchanged);
    let step = release_step(stack).filter(|_| stack.previous_release.is_some());
    step.map(|it| format!("Release: {it}"))
        .into_iter()
        .chain(preview.lines.iter().filter(is_news).map(preview_line))
        .collect()
}

fn preview_line(line: &PreviewLine) -> String {
    match line {
        PreviewLine::Change(change) => planned(change),
        PreviewLine::Wait(title) => format!("{:<10} {}", style("wait").cyan(), one_line(title)),
    }
}

/// With a mark said in words.
pub(super) fn for_people(detail: &Detail) -> Detail {
    tags::mark_in_words(detail).map_or_else(|| detail.clone(), Detail::Note)
}

pub(super) fn release_step(stack: &StackSummary) -> Option<String> {
    let release = stack.release.as_ref()?;
    Some(
        stack
            .previous_release
            .as_ref()
            .map_or(release.to_string(), |before| {
                format!("from {before} to {release}")
            }),
    )
}

fn verification(all: &[Check], is_brief: bool, is_quiet: bool) -> Vec<String> {
    let shown: Vec<_> = all
        .iter()
        .filter(|check| !is_quiet || check.status != Status::Passed)
        .collect();
    let are_one_line = |one: &&Check, next: &&Check| {
        is_brief && !is_quiet && one.role.is_some() && one.role == next.role
    };
    let mut lines: Vec<_> = shown.chunk_by(are_one_line).map(checks).collect();
    if !is_quiet {
        let count = |status| all.iter().filter(|it| it.status == status).count();
        lines.push(format!(
            "Checks: {} passed, {} failed, {} skipped.",
            count(Status::Passed),
            count(Status::Failed),
            count(Status::Skipped)
        ));
    }
    lines
}

fn planned(change: &Change) -> String {
    let action = match change.action {
        Action::Create => style("create").green(),
        Action::Update => style("update").yellow(),
        Action::Delete => style("delete").red(),
        Action::Unchanged => style("unchanged").dim(),
        Action::Unreadable => style("unreadable").magenta(),
    };
    let details = change.details.iter().map(for_people).map(|detail| {
        let text = style(one_line(&detail));
        match detail {
            Detail::Gain(_) => text.green(),
            Detail::Loss(_) => text.red(),
            Detail::Note(_) => text.dim(),
        }
    });
    let details: String = details
        .map(|detail| format!("\n             {detail}"))
        .collect();
    format!("{action:<10} {}{details}", one_line(change.title()))
}

pub fn past(change: &Change) -> Message {
    let verb = match change.action {
        Action::Create => "Created",
        Action::Update => "Updated",
        Action::Delete => "Deleted",
        Action::Unchanged => "Left alone:",
        Action::Unreadable => "Could not read",
    };
    // What a new resource holds is no news; what an old one gained or lost is.
    let details = change
        .details
        .iter()
        .filter(|_| change.action == Action::Update);
    Message::new(format!("{verb} {}", change.title())).items(details.map(Message::new))
}

pub fn tally(log: &ChangeLog) -> String {
    let left_alone = log
        .visited
        .values()
        .filter(|was_written| !**was_written)
        .count();
    let count = |action| {
        log.changes
            .iter()
            .flatten()
            .filter(|change| change.action == action)
            .count()
    };
    let counts = [
        (count(Action::Create), "created"),
        (count(Action::Update), "updated"),
        (count(Action::Delete), "deleted"),
        (left_alone, "left alone"),
    ];
    match join(
        counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{count} {what}")),
    ) {
        nothing if nothing.is_empty() => "Nothing to do.".into(),
        counts => format!("Done: {counts}."),
    }
}

/// One check, or all of one role's.
fn checks(checks: &[&Check]) -> String {
    let has = |status| checks.iter().any(|check| check.status == status);
    let status = match () {
        () if has(Status::Failed) => style("FAILED").red().bold(),
        () if has(Status::Passed) => style("passed").green(),
        () => style("skipped").yellow(),
    };
    let [
        Check {
            role: Some(role), ..
        },
        _,
        ..,
    ] = checks
    else {
        return format!(
            "{status:<8} {}: {}",
            one_line(&checks[0].name),
            checks[0].detail.as_str()
        );
    };
    let part = |check: &Check| check.name.split(' ').next().unwrap_or_default().to_string();
    let (passed, others): (Vec<&Check>, Vec<&Check>) = checks
        .iter()
        .partition(|check| check.status == Status::Passed);
    let others = others.iter().map(|check| {
        format!(
            "{} {} ({})",
            part(check),
            if check.status == Status::Failed {
                "FAILED"
            } else {
                "skipped"
            },
            one_line(&check.detail)
        )
    });
    let passed = (!passed.is_empty() && !has(Status::Failed))
        .then(|| join(passed.iter().map(|check| part(check))));
    format!(
        "{status:<8} role of {}: {}",
        one_line(role),
        passed
            .into_iter()
            .chain(others)
            .collect::<Vec<_>>()
            .join("; ")
    )
}

fn stacks(stacks: &[StackEntry]) -> String {
    if stacks.is_empty() {
        return "No stacks.".into();
    }
    let row = |stack: &StackEntry| {
        [
            stack.name.to_string(),
            stack.account.clone(),
            stack
                .region
                .as_ref()
                .map_or("-".into(), ToString::to_string),
            stack.mode.into(),
            stack
                .issuer
                .as_ref()
                .map_or("-".into(), ToString::to_string),
            stack.roles.to_string(),
            stack
                .release
                .as_ref()
                .map_or("-".into(), ToString::to_string),
            stack.created.as_deref().and_then(age).unwrap_or("-".into()),
            if stack.complete {
                "yes".into()
            } else {
                format!("no, lacks {}", join(&stack.missing))
            },
        ]
    };
    let moving = stacks.iter().filter_map(|it| {
        Some(format!(
            "{} has a migration {}",
            it.name,
            it.migration.as_ref()?
        ))
    });
    let troubled = stacks
        .iter()
        .filter_map(|stack| match stack.logins.as_ref()? {
            LoginsEntry::Passed => None,
            LoginsEntry::Failed { cause, detail } => {
                Some(format!("Logins to {} fail ({cause}): {detail}", stack.name))
            }
            LoginsEntry::Unknown { detail } => Some(format!(
                "Logins to {} are not checked: {detail}",
                stack.name
            )),
        });
    let notes: String = moving
        .chain(troubled)
        .map(|note| one_line(note) + "\n")
        .collect();
    table(
        [
            "NAME", "ACCOUNT", "REGION", "MODE", "ISSUER", "ROLES", "RELEASE", "AGE", "COMPLETE",
        ],
        stacks.iter().map(row),
    ) + &notes
}

fn self_test(checks: &[TimedCheck]) -> String {
    let row = |check: &TimedCheck| {
        let (status, time) = match check.status {
            Status::Passed => ("passed", format!("{:.1}s", check.seconds)),
            Status::Failed => ("FAILED", format!("{:.1}s", check.seconds)),
            Status::Skipped => ("skipped", "-".into()),
        };
        [
            check.name.to_string(),
            status.into(),
            time,
            check.detail.to_string(),
        ]
    };
    table(
        ["CHECK", "RESULT", "TIME", "DETAIL"],
        checks.iter().map(row),
    )
}

fn workloads(all: &[WorkloadEntry]) -> String {
    if all.is_empty() {
        return "No workloads.".into();
    }
    table(
        ["SERVICE ACCOUNT", "ROLE"],
        all.iter()
            .map(|it| [it.service_account.to_string(), it.arn.to_string()]),
    )
}

/// The closing table of a command on many stacks.
fn results(results: &[StackResult]) -> String {
    if results.is_empty() {
        return "No stack to work on.".into();
    }

    let row = |StackResult {
                   name,
                   account,
                   outcome,
               }: &StackResult| {
        let outcome = outcome.lock();
        let changes = outcome
            .log
            .changes
            .iter()
            .flatten()
            .filter(|change| change.writes())
            .count();
        let result = match &outcome.error {
            Some(error) => format!(
                "FAILED: {}",
                error.message.lines().next().unwrap_or_default()
            ),
            None if outcome.log.has_tally => tally(&outcome.log),
            None if let Report::Verification { checks, .. } = &outcome.report => {
                let has_logged_in = checks
                    .iter()
                    .any(|it| it.name.starts_with("login") && it.status == Status::Passed);
                if has_logged_in {
                    "No check failed."
                } else {
                    "No check failed, but no login was tried."
                }
                .into()
            }
            None if changes == 0 => "No change.".into(),
            None if outcome
                .log
                .preview
                .as_ref()
                .is_some_and(|it| it.is_a_deletion) =>
            {
                format!("{changes} to delete.")
            }
            None if outcome.log.preview.is_none() => format!("{changes} changed."),
            None => format!("{changes} to change."),
        };
        [
            name.to_string(),
            account.clone().unwrap_or("-".into()),
            result,
        ]
    };
    table(["NAME", "ACCOUNT", "RESULT"], results.iter().map(row))
}

pub(super) fn table<const COLUMNS: usize>(
    header: [&str; COLUMNS],
    rows: impl Iterator<Item = [String; COLUMNS]>,
) -> String {
    let rows: Vec<_> = [header.map(String::from)]
        .into_iter()
        .chain(rows.map(|row| row.map(one_line)))
        .collect();
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].len())
            .max()
            .unwrap_or_default()
    };
    let line = |row: &[String; COLUMNS]| {
        let cells = row
            .iter()
            .enumerate()
            .map(|(column, cell)| format!("{cell:<0$}  ", width(column)));
        format!("{}\n", cells.collect::<String>().trim_end())
    };
    rows.iter().map(line).collect()
}

fn key(
    KeyEntry {
        kid,
        kind,
        bits,
        published_since,
        local,
    }: &KeyEntry,
) -> String {
    let kind = format!(
        "{} {}",
        kind.as_deref().unwrap_or("?"),
        bits.map_or("?".into(), |bits| bits.to_string())
    );
    let since = published_since
        .as_ref()
        .map(|time| format!("  published by {time}"))
        .unwrap_or_default();
    format!(
        "{kid}  {kind}{since}{}",
        if *local {
            "  in the output directory"
        } else {
            ""
        }
    )
}

fn age(created: &str) -> Option<String> {
    let elapsed = clock::system_time()
        .duration_since(humantime::parse_rfc3339(created).ok()?)
        .unwrap_or_default();
    Some(match elapsed.as_secs() / 60 {
        minutes @ ..120 => format!("{minutes}m"),
        minutes @ ..2880 => format!("{}h", minutes / 60),
        minutes => format!("{}d", minutes / 1440),
    })
}
