//! From a parsed command to the code that runs it.

use std::path::Path;

use futures::FutureExt;

use super::commands::{self, Command};
use crate::config;
use crate::driver::key_pair;
use crate::system::Journal;
use credstrap_core::model::error::{Error, Result};
use tokio::sync::Notify;

/// `stop` is for a command that cleans up after itself.
pub async fn run(command: Command, stop: &Notify, journal: &Journal) -> Result<()> {
    let work = match command {
        Command::CreateAll(flags) => flags.run(journal).boxed_local(),
        Command::CreateIdentityProvider(flags) => flags.run(journal).boxed_local(),
        Command::CreateIamRoles(flags) => flags.run(journal).boxed_local(),
        Command::Plan(flags) => flags.run(journal).boxed_local(),
        Command::Delete(flags) => flags.run(journal).boxed_local(),
        Command::SelfTest(flags) => flags.run(stop, journal).boxed_local(),
        Command::Verify(flags) => flags.run(journal).boxed_local(),
        Command::Diagnose(flags) => flags.run(journal).boxed_local(),
        Command::Audit(flags) => flags.run(journal).boxed_local(),
        Command::Cleanup(flags) => flags.run(journal).boxed_local(),
        Command::Export(flags) => flags.run(journal).boxed_local(),
        Command::Permissions(flags) => flags.run(journal).boxed_local(),
        Command::Keys(flags) => flags.run(journal).boxed_local(),
        Command::Workloads(flags) => flags.run(journal).boxed_local(),
        Command::RotateSigningKey(flags) => flags.run(journal).boxed_local(),
        Command::MigrateIssuer(flags) => flags.run(journal).boxed_local(),
        Command::Convert(flags) => flags.run(journal).boxed_local(),
        Command::Recover(flags) => flags.run(journal).boxed_local(),
        Command::Apply(flags) => flags.run(journal).boxed_local(),
        Command::SetUpgradeableTo(flags) => flags.run(journal).boxed_local(),
        Command::CreateKeyPair { output_dir } => return key_pair::run(&output_dir, journal).await,
        Command::List(flags) => flags.run(journal).boxed_local(),
        Command::Describe(flags) => flags.run(journal).boxed_local(),
        Command::Schema => {
            journal.outcome().text = Some(format!("{:#}", config::schema::of_stack_files()));
            return Ok(());
        }
        Command::Completions { shell } => {
            journal.outcome().text = Some(completions(shell));
            return Ok(());
        }
        Command::ManPages { directory } => return write_man_pages(&directory),
    };
    work.await
}

fn completions(shell: clap_complete::Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut commands::command(), "credstrap", &mut script);
    String::from_utf8_lossy(&script).into()
}

fn write_man_pages(directory: &Path) -> Result<()> {
    clap_mangen::generate_to(commands::command(), directory)
        .map_err(|cause| Error::io("write to", directory, cause))
}
