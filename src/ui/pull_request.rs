//! A plan as a comment on a pull request: only what changes, and each change once, with its stacks.

use super::markdown::{code, prose};
use super::render::{for_people, release_step};
use credstrap_core::model::change::{Action, Change, Detail};
use credstrap_core::model::error::Error;
use credstrap_core::model::join;
use credstrap_core::report::outcome::{Outcome, StackResult};
use std::collections::{BTreeMap, BTreeSet};

/// One line of a change, in words that fit any stack.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Line {
    section: Section,
    title: String,
    detail: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Section {
    Gained,
    Lost,
    Other,
    Failures,
    Warnings,
}

const HEADINGS: [(Section, &str); 5] = [
    (Section::Gained, "Permissions gained"),
    (Section::Lost, "Permissions lost"),
    (Section::Other, "Other changes"),
    (Section::Failures, "Failures"),
    (Section::Warnings, "Warnings"),
];

/// The places of stacks in the run's results.
type Stacks = BTreeSet<usize>;

pub fn comment(outcome: &Outcome) -> String {
    let results = outcome.report.results();
    let mut all = BTreeMap::<Line, Stacks>::new();
    for (place, result) in results.iter().enumerate() {
        for line in lines_of(&result.outcome.lock(), Some(result)) {
            all.entry(line).or_default().insert(place);
        }
    }
    // With many stacks, the run's own error only counts theirs.
    let has_failures = all.keys().any(|line| line.section == Section::Failures);
    for line in lines_of(outcome, None)
        .into_iter()
        .filter(|it| it.section != Section::Failures || !has_failures)
    {
        all.entry(line).or_default();
    }

    let mut blocks = vec![
        "## credstrap plan".into(),
        format!("**{}**", summary(&all, results.len())),
    ];
    for (section, heading) in HEADINGS {
        let mut groups = BTreeMap::<&Stacks, Vec<&Line>>::new();
        for (line, stacks) in all.iter().filter(|(line, _)| line.section == section) {
            groups.entry(stacks).or_default().push(line);
        }
        blocks.extend((!groups.is_empty()).then(|| format!("### {heading}")));
        for (stacks, lines) in groups {
            let names = stacks
                .iter()
                .map(|place| name_of(&results[*place], results));
            blocks.extend((!stacks.is_empty()).then(|| format!("In {}:", join(names))));
            blocks.push(list(&lines));
        }
    }
    blocks.join("\n\n")
}

fn summary(all: &BTreeMap<Line, Stacks>, count: usize) -> String {
    let in_sections =
        |is_it: fn(Section) -> bool| all.iter().filter(move |(line, _)| is_it(line.section));
    let changes = || in_sections(|it| it <= Section::Other);
    let changing: BTreeSet<_> = changes().flat_map(|(_, stacks)| stacks).collect();
    let has_failed = in_sections(|it| it == Section::Failures).next().is_some();
    match (has_failed, changes().next(), count) {
        (true, ..) => "The plan has failed, and is not complete.".into(),
        (_, None, _) => "No change.".into(),
        (_, _, 0) => "The stack changes.".into(),
        _ => format!("Stacks that change: {} of {count}.", changing.len()),
    }
}

fn name_of(stack: &StackResult, all: &[StackResult]) -> String {
    let has_namesake = all.iter().filter(|other| other.name == stack.name).count() > 1;
    let account = stack.account.as_ref().filter(|_| has_namesake);
    code(&account.map_or(stack.name.to_string(), |account| {
        format!("{} in {account}", stack.name)
    }))
}

/// Lines of one title stand under it.
fn list(lines: &[&Line]) -> String {
    let of_one_title = |lines: &[&Line]| {
        let details = lines
            .iter()
            .filter_map(|line| line.detail.as_ref())
            .map(|detail| format!("\n  - {detail}"));
        format!("- {}{}", lines[0].title, details.collect::<String>())
    };
    Vec::from_iter(
        lines
            .chunk_by(|one, next| one.title == next.title)
            .map(of_one_title),
    )
    .join("\n")
}

fn lines_of(outcome: &Outcome, stack: Option<&StackResult>) -> Vec<Line> {
    let plain = |section, title| Line {
        section,
        title,
        detail: None,
    };
    let general =
        |text: &str| stack.map_or(text.into(), |stack| without_the_name(text, &stack.name));
    let mut lines = Vec::new();
    if outcome.stack.previous_release.is_some() {
        lines.extend(
            release_step(&outcome.stack)
                .map(|step| plain(Section::Other, prose(&format!("release {step}")))),
        );
    }
    for change in outcome.log.changes.iter().flatten() {
        let title = format!(
            "{} {}",
            verb(change.action),
            code(&general(&change.resource))
        );
        lines.extend(
            change
                .details
                .is_empty()
                .then(|| plain(Section::Other, title.clone())),
        );
        for detail in change.details.iter().map(for_people) {
            // Only a title is made general: a permission has to be shown as it is.
            let text = if let Detail::Note(note) = &detail {
                prose(note)
            } else {
                code(&detail.to_string())
            };
            lines.push(Line {
                section: section_of(change, &detail),
                title: title.clone(),
                detail: Some(text),
            });
        }
    }
    let problems = outcome.error.iter().flat_map(Error::problems);
    lines.extend(problems.map(|problem| plain(Section::Failures, prose(&problem.with_remedy()))));
    lines.extend(
        outcome
            .warnings
            .iter()
            .map(|warning| plain(Section::Warnings, prose(&general(warning)))),
    );
    lines
}

/// The names of a stack's resources start with its own.
fn without_the_name(text: &str, name: &str) -> String {
    text.replace(&format!(" {name}-"), " NAME-")
}

fn section_of(change: &Change, detail: &Detail) -> Section {
    let (is_gain, what) = match detail {
        Detail::Gain(what) => (true, what),
        Detail::Loss(what) => (false, what),
        Detail::Note(_) => return Section::Other,
    };
    let is_a_permission = ["role ", "bucket policy"]
        .iter()
        .any(|kind| change.resource.starts_with(kind))
        && !["tag ", "description"]
            .iter()
            .any(|kind| what.starts_with(kind));
    // A role gains by losing a limit.
    let is_a_limit = ["deny ", "permissions boundary "]
        .iter()
        .any(|kind| what.starts_with(kind));
    match is_a_permission {
        false => Section::Other,
        true if is_gain != is_a_limit => Section::Gained,
        true => Section::Lost,
    }
}

fn verb(action: Action) -> &'static str {
    match action {
        Action::Create => "create",
        Action::Update => "update",
        Action::Delete => "delete",
        Action::Unchanged => "keep",
        Action::Unreadable => "cannot read",
    }
}
