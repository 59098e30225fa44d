//! Stack files. Their keys are the options' long flags, so a new option is a key by construction.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::{extra_file, workload};
use crate::system::files;
use credstrap_core::model::error::{Error, Kind, Result};
use credstrap_core::model::source::{Field, Source};
use credstrap_core::model::spec::{Key, Shape, Spec};
use credstrap_core::model::{similar, yaml};

const FOR_ONE_RUN: [&str; 14] = [
    "report",
    "preflight",
    "prune",
    "unset",
    "dry-run",
    "no-wait",
    "check",
    "aws-only",
    "json",
    "timeout",
    "verbose",
    "quiet",
    "kubeconfig",
    "file",
];

/// The files that `path` stands for: itself, or those directly in that directory.
pub fn expand(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut paths = files::with_extensions(path, &["yaml", "yml", "json"])
        .map_err(|cause| Error::io("read the directory", path, cause))?;
    paths.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let is_state = name.starts_with("credstrap-") && name.ends_with(".json");
        !is_state && !name.starts_with('.')
    });
    if paths.is_empty() {
        return Err(Error::input(format!("no stack file in {}", path.display()))
            .hint("only *.yaml, *.yml and *.json directly in it are read"));
    }
    Ok(paths)
}

/// The stack files in the subdirectories that [`expand`] passes over, at any depth. Hidden
/// directories, such as `.git`, are left out.
pub fn below(directory: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut seen = BTreeSet::from([files::resolved(directory)]);
    let mut pending = subdirectories(directory);
    while let Some(next) = pending.pop() {
        // A link may lead in a circle.
        if seen.insert(files::resolved(&next)) {
            found.extend(
                expand(&next)
                    .unwrap_or_default()
                    .into_iter()
                    .filter(|path| may_be_a_stack_file(path)),
            );
            pending.extend(subdirectories(&next));
        }
    }
    found.sort();
    found
}

fn subdirectories(path: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(path).into_iter().flatten().flatten();
    let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    visible
        .map(|entry| entry.path())
        .filter(|path| path.is_dir())
        .collect()
}

/// Tells a stack file, valid or not, from the requests, policies and manifests that lie near one:
/// it has `name` or `region` at the top, and no `kind`.
fn may_be_a_stack_file(path: &Path) -> bool {
    let text = files::read_text(path).unwrap_or_default();
    match yaml::parse(&text) {
        Ok(documents) => documents.iter().any(|top| {
            top.get("kind").is_null()
                && [Key::Name, Key::Region]
                    .iter()
                    .any(|key| !top.get(key.flag()).is_null())
        }),
        Err(_) => text.lines().any(|line| line.starts_with("name:")),
    }
}

/// Fails with all the problems of the file, and of the files that its settings name.
pub fn read(path: &Path) -> Result<Spec> {
    let text = files::read_text(path)?;
    let mut source = Source::new(path, &text);
    let mut spec = Spec {
        file: Some(path.into()),
        ..Spec::default()
    };
    spec.inputs.keep_keys = true;
    match &source.documents()[..] {
        [document] if document.is_map() => {
            for (name, field) in Field::root(document).entries() {
                let directory = path.parent().unwrap_or(Path::new(""));
                match Key::ALL.iter().find(|key| key.flag() == name) {
                    Some(key) => read_key(&mut source, &field, *key, &mut spec, directory),
                    None if name == workload::KEY => {
                        spec.workloads = workload::read_all(&mut source, &field, directory)
                    }
                    None => drop(source.reject::<()>(&field, unknown(name))),
                }
            }
        }
        [] if !source.problems.is_empty() => {}
        _ => source.problems.push(Error::input(format!(
            "{}: expected one mapping, with keys such as name and region",
            path.display()
        ))),
    }
    Error::all(source.problems).map(|()| spec)
}

fn unknown(name: &str) -> String {
    if FOR_ONE_RUN.contains(&name) {
        return format!("this is for one run, and no key; pass --{name} on the command line");
    }
    let flags = Key::ALL.iter().map(|key| key.flag()).chain([workload::KEY]);
    let spelt = name.trim_start_matches('-').replace('_', "-");
    let nearest = flags
        .clone()
        .find(|flag| *flag == spelt)
        .map(String::from)
        .or(similar(&spelt, flags.clone()).into_iter().next());
    let nearest = nearest.or(flags
        .min_by_key(|flag| strsim::levenshtein(flag, &spelt))
        .map(String::from));
    format!(
        "unknown key; the nearest is {}",
        nearest.unwrap_or_default()
    )
}

fn read_key(
    source: &mut Source<'_>,
    field: &Field<'_>,
    key: Key,
    spec: &mut Spec,
    directory: &Path,
) {
    let shape = key.shape();
    if !shape.is_list() && field.items().len() > 1 {
        source.reject::<()>(field, "expected one value");
        return;
    }
    if source.at_most(field, super::VALUE_LIMIT).is_none() {
        return;
    }
    let items = field.items();
    for item in if items.len() == 1 && field.node.is_map() {
        vec![field.clone()]
    } else {
        items
    } {
        if source.at_most(&item, super::VALUE_LIMIT).is_none() {
            return;
        }
        let texts = match shape {
            Shape::Files if item.node.is_map() => {
                extra_file::extras_in(source, &item, &mut spec.settings.extra_permissions);
                continue;
            }
            Shape::Pairs if item.node.is_map() => item
                .entries()
                .into_iter()
                .map(|(name, value)| {
                    let text = if value.node.is_null() {
                        Some(String::new())
                    } else {
                        value.node.as_typed()
                    };
                    (
                        text.filter(|_| !name.contains('='))
                            .map(|text| format!("{name}={text}")),
                        value,
                    )
                })
                .collect(),
            _ => vec![(
                item.node.as_typed(),
                if field.items().len() > 1 {
                    item
                } else {
                    field.clone()
                },
            )],
        };
        for (text, place) in texts {
            let Some(text) = text else {
                source.reject::<()>(
                    &place,
                    format!(
                        "expected {}",
                        Some(key.value_name())
                            .filter(|it| !it.is_empty())
                            .unwrap_or("true or false")
                    ),
                );
                continue;
            };
            let is_path =
                matches!(shape, Shape::Path | Shape::Paths | Shape::Files) && !text.is_empty();
            if source.filled(&place, &text).is_none() {
                continue;
            }
            let value = if is_path {
                directory.join(&text).into()
            } else {
                text.into()
            };
            match super::take_option(spec, key, value) {
                Err(error) if error.kind == Kind::Usage => {
                    source.reject::<()>(&place, error);
                }
                other => source.problems.extend(other.err()),
            }
        }
    }
}

/// The text of a file that [`read`] would turn into `spec`.
pub fn write(spec: &Spec) -> Result<String> {
    let mut document = Map::new();
    for key in Key::ALL {
        let texts = spec.clone().value(*key).texts();
        let pair = |text: &String| {
            text.split_once('=')
                .map(|(name, value)| (name.to_string(), json!(value)))
        };
        let value = match (key.shape(), texts.first()) {
            (_, None) => continue,
            (Shape::Switch, _) => json!(true),
            (Shape::Pairs, _) => Value::Object(texts.iter().filter_map(pair).collect()),
            (Shape::Files, _) => json!(spec.settings.extra_permissions),
            (Shape::Texts | Shape::Paths, _) => json!(texts),
            (Shape::Text | Shape::Path, Some(text)) => json!(text),
        };
        document.insert(key.flag().into(), value);
    }
    if !spec.workloads.is_empty() {
        let entries = spec
            .workloads
            .iter()
            .map(|(account, it)| (account.to_string(), workload::to_json(it)));
        document.insert(workload::KEY.into(), Value::Object(entries.collect()));
    }
    serde_saphyr::to_string(&document).map_err(|cause| Error::new(Kind::Io, cause.to_string()))
}

#[cfg(test)]
mod tests;
