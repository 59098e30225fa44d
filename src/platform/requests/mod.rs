//! CredentialsRequests, from a release or from directories of YAML to checked types.

mod document;
mod release;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use document::Reading;

use crate::system::files;
use credstrap_core::model::error::{Error, Result, keep};
use credstrap_core::model::policy::entry as statement;
use credstrap_core::model::release::{Origin, Selection};
use credstrap_core::model::request::{Request, Requests};
use credstrap_core::model::source::Source;
use credstrap_core::model::{join, yaml};

const REQUEST_LIMIT: usize = 1000;
/// For all requests together, repeated ones too.
const COMBINATION_LIMIT: usize = 200_000;

pub use release::Release;

/// Reads every file before it fails, so that all bad requests are listed in one go.
pub fn read(
    release: Option<&Release>,
    directories: &[PathBuf],
    selection: &Selection,
) -> Result<Requests> {
    let mut requests = Requests {
        release: release.map(|it| it.version.clone()),
        ..Requests::default()
    };
    let mut problems = Vec::new();
    for (path, text) in release.iter().flat_map(|it| &it.request_files) {
        add_file(
            &mut requests,
            Source::new(path, text),
            (selection, Origin::Release),
            &mut problems,
        )?;
    }
    if let Some(release) = release.filter(|_| problems.is_empty() && requests.active.is_empty()) {
        return Err(Error::input(format!(
            "the release {} has no AWS request for this cluster{}",
            release.version,
            requests.skipped()
        )));
    }
    for directory in directories {
        let mut aws_requests = 0;
        let problems_before = problems.len();
        let paths = files::yaml_in(directory)
            .map_err(|cause| Error::io("read the directory", directory, cause));
        for path in keep(&mut problems, paths) {
            match files::read_text(&path) {
                Ok(text) => {
                    let source = Source::new(&path, &text);
                    aws_requests += add_file(
                        &mut requests,
                        source,
                        (selection, Origin::Directory),
                        &mut problems,
                    )?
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
    // A release has a request for each feature set, and a cluster applies one of them.
    let Requests {
        active, left_out, ..
    } = &mut requests;
    left_out.retain(|secret, _| active.iter().all(|request| request.secret != *secret));
    Error::all(problems).map(|()| requests)
}

fn none_in(requests: &Requests, place: &str) -> Error {
    let hint = if requests.left_out.is_empty() {
        "only *.yaml and *.yml directly in it are read; \
         --release-image reads a release's own requests"
    } else {
        "--enable-tech-preview and --feature-gate say which of them apply"
    };
    let skipped = requests.skipped();
    Error::input(format!("no AWS CredentialsRequest in {place}{skipped}")).hint(hint)
}

/// Returns how many AWS requests the file has. Only passing a limit on all requests ends the
/// reading.
fn add_file(
    requests: &mut Requests,
    mut source: Source<'_>,
    (selection, origin): (&Selection, Origin),
    problems: &mut Vec<Error>,
) -> Result<usize> {
    let path = source.path;
    let mut aws_requests = 0;
    for object in source.documents().iter().flat_map(yaml::objects) {
        let reading = document::read(&mut source, object, selection, origin);
        aws_requests += usize::from(matches!(
            reading,
            Some(Reading::Active(_) | Reading::LeftOut(..))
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
            Some(Reading::LeftOut(secret, reason)) => {
                requests.left_out.extend(secret.map(|it| (it, reason)))
            }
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
    } else if let Some(gated) = [&request, other]
        .into_iter()
        .find(|it| !it.open_gates.is_empty())
        && !other.asks_the_same_as(&request)
    {
        return Err(gated.unanswered());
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
