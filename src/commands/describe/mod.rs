//! `describe`: the stack file of a live stack, or a file for every stack.

mod all;
mod live;

use std::path::PathBuf;

pub use all::run as run_on_all;
pub use live::describe as live;

use crate::config::file;
use crate::system::Journal;
use credstrap_core::model::error::Result;
use credstrap_core::model::release::Image;
use credstrap_core::model::spec::Spec;

/// What AWS cannot tell, and the files are to name.
pub struct RequestSources {
    pub directories: Vec<PathBuf>,
    pub image: Option<Image>,
}

/// `requests` are written as they were typed, since it is not known where the file will be.
pub async fn run(given: Spec, requests: RequestSources, journal: &Journal) -> Result<()> {
    let mut description = journal
        .stage("Reading AWS", live::describe(given.inputs, None, journal))
        .await?;
    description.spec.inputs.requests = requests.directories;
    description.spec.inputs.release_image = requests.image;
    let text = text_of(&description.spec)?;
    let mut outcome = journal.outcome();
    outcome
        .stack
        .set_provider(description.desired.provider.as_ref());
    outcome.text = Some(text);
    Ok(())
}

/// With a reminder of the keys that are left for people to add.
fn text_of(spec: &Spec) -> Result<String> {
    let reminders = [
        (!spec.has_requests()).then_some("# credentials-requests-dir: requests\n"),
        spec.inputs
            .output_dir
            .is_none()
            .then_some("# output-dir: out\n"),
    ];
    let reminders: String = reminders.into_iter().flatten().collect();
    let heading = if reminders.is_empty() {
        ""
    } else {
        "# AWS cannot tell these:\n"
    };
    Ok(file::write(spec)? + heading + &reminders)
}
