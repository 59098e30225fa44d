//! CredentialsRequests, from directories of YAML to checked types.

mod document;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use document::Reading;

use crate::system::files;
use credstrap_core::model::error::{Error, Result, keep};
use credstrap_core::model::policy::entry as statement;
use credstrap_core::model::request::{EXTRACT, Request, Requests};
use credstrap_core::model::source::Source;
use credstrap_core::model::{join, yaml};

const REQUEST_LIMIT: usize = 1000;
/// For all requests together, repeated ones too.
const COMBINATION_LIMIT: usize = 200_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FeatureSet {
    Default,
    TechPreview,
}

/// Reads every file before it fails, so that all bad requests are listed in one go.
pub fn read(directories: &[PathBuf], features: FeatureSet) -> Result<Requests> {
    let mut requests = Requests::default();
    let mut problems = Vec::new();
    for directory in directories {
        let mut aws_requests = 0;
        let problems_before = problems.len();
        let paths = files::yaml_in(directory)
            .map_err(|cause| Error::io("read the directory", directory, cause));
        for path in keep(&mut problems, paths) {
            match files::read_text(&path) {
                Ok(text) => {
                    aws_requests += add_file(&mut requests, &path, &text, features, &mut problems)?
                }
                Err(problem) => problems.push(problem),
            }
        }
        if aws_requests == 0 && problems.len() == problems_before {
            problems.push(none_in(&requests, &directory.display().to_string()));
        }
    }
    if problems.is_empty() && requests.active.is_empty() {
        problems.push(none_in(
            &requests,
            &join(directories.iter().map(|directory| directory.display())),
        ));
    }
    Error::all(problems).map(|()| requests)
}

fn none_in(requests: &Requests, place: &str) -> Error {
    Error::input(format!(
        "no AWS CredentialsRequest in {place}{}",
        requests.skipped()
    ))
    .hint(if requests.gated.is_empty() {
        format!("only *.yaml and *.yml directly in it are read; fill it with `{EXTRACT}`")
    } else {
        "pass --enable-tech-preview for tech-preview requests".into()
    })
}

/// Returns how many AWS requests the file has. Only passing a limit on all requests ends the
/// reading.
fn add_file(
    requests: &mut Requests,
    path: &Path,
    text: &str,
    features: FeatureSet,
    problems: &mut Vec<Error>,
) -> Result<usize> {
    let mut source = Source::new(path, text);
    let mut aws_requests = 0;
    for object in source.documents().iter().flat_map(yaml::objects) {
        let reading = document::read(&mut source, object, features);
        aws_requests += usize::from(matches!(
            reading,
            Some(Reading::Active(_) | Reading::Gated(_))
        ));
        match reading {
            Some(Reading::Active(request)) => {
                requests.combinations += statement::combinations(&request.statements);
                if requests.combinations > COMBINATION_LIMIT {
                    return Err(Error::input(format!(
                        "{}: the requests pass the limit of {COMBINATION_LIMIT} \
                         combinations of action, resource and condition value",
                        path.display()
                    )));
                }
                problems.extend(add(requests, request).err());
            }
            Some(Reading::Gated(secret)) => requests.gated.extend(secret),
            Some(Reading::Deleted) => requests.deleted += 1,
            Some(Reading::OtherCloud) => requests.other_clouds += 1,
            Some(Reading::OtherKind) => requests.other_kinds += 1,
            None => {}
        }
        if requests.active.len() > REQUEST_LIMIT {
            return Err(Error::input(format!(
                "{}: more than the limit of {REQUEST_LIMIT} requests",
                path.display()
            )));
        }
    }
    problems.extend(source.problems);
    Ok(aws_requests)
}

fn add(requests: &mut Requests, request: Request) -> Result<()> {
    let manifest = request.secret.manifest_name();
    let Some(other) = requests
        .active
        .iter_mut()
        .find(|other| other.secret.manifest_name() == manifest)
    else {
        requests.active.push(request);
        return Ok(());
    };
    let conflict = if other.secret != request.secret {
        format!(
            "{} would share the manifest {manifest} with {} in {}",
            request.secret, other.secret, other.origin
        )
    } else if other.is_preview != request.is_preview {
        // A release has one request for each feature set, and a cluster applies only its own.
        if request.is_preview {
            *other = request;
        }
        return Ok(());
    } else if !other.asks_the_same_as(&request) {
        format!(
            "{} is also requested, differently, in {}",
            request.secret, other.origin
        )
    } else {
        return Ok(());
    };
    Err(Error::input(format!(
        "{}: spec.secretRef: {conflict}",
        request.origin
    )))
}
