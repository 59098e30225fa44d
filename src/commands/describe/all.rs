//! `describe --all`: a stack file for every stack of some accounts. No file is overwritten.

use std::path::{Path, PathBuf};

use futures::future::join_all;

use super::live::{self, Description};
use crate::aws::Reach;
use crate::commands::accounts::Account;
use crate::config::file;
use crate::inventory::{self, Depth, SurveyQuery};
use crate::platform::requests;
use crate::system::{Journal, files};
use credstrap_core::model::change::{Action, Change, Place};
use credstrap_core::model::error::{Error, Result, keep};
use credstrap_core::model::names::{Platform, Stack};
use credstrap_core::model::release::{Image, Selection};
use credstrap_core::model::request::Requests;
use credstrap_core::model::spec::{Inputs, Spec};

/// The directory of stack files.
struct Shelf<'a> {
    directory: &'a Path,
    /// Its files that can be read, and those that this run has written.
    files: Vec<Spec>,
    /// Each directory of requests, by its path from the files.
    requests: Vec<(PathBuf, Requests)>,
    image: Option<Image>,
    journal: &'a Journal,
}

/// `specs` has one entry for each account.
pub async fn run(
    specs: Vec<Spec>,
    directory: &Path,
    requests: &super::RequestSources,
    journal: &Journal,
) -> Result<()> {
    journal.expect_changes();
    let mut shelf = Shelf::open(directory, requests, journal)?;
    let mut problems = Vec::new();
    let accounts = Account::connect_all(specs, journal, &mut problems).await;
    for described in join_all(
        accounts
            .iter()
            .map(|account| Box::pin(shelf.describe_new(account))),
    )
    .await
    {
        for description in keep(&mut problems, described) {
            keep(
                &mut problems,
                description.and_then(|description| shelf.put(description)),
            );
        }
    }
    journal.outcome().log.has_tally = true;
    Error::all(problems)
}

/// From the stack's file.
fn output_of(stem: &str) -> PathBuf {
    Path::new("out").join(stem)
}

impl<'a> Shelf<'a> {
    fn open(
        directory: &'a Path,
        requests: &super::RequestSources,
        journal: &'a Journal,
    ) -> Result<Self> {
        files::check_writable(directory)?;
        let with_previews = Selection::new(None, None, true, &[])?;
        let read = |path: &PathBuf| {
            let found = requests::read(None, std::slice::from_ref(path), &with_previews)?;
            Ok((files::path_from(directory, path), found))
        };
        let present = file::expand(directory).unwrap_or_default();
        Ok(Self {
            directory,
            files: present
                .iter()
                .filter_map(|path| file::read(path).ok())
                .collect(),
            requests: requests
                .directories
                .iter()
                .map(read)
                .collect::<Result<_>>()?,
            image: requests.image.clone(),
            journal,
        })
    }

    /// Each stack of the account that has no file yet. One that cannot be described stops no other.
    async fn describe_new(&self, account: &Account) -> Result<Vec<Result<Description>>> {
        // A guest is described with its stack at home.
        let query = SurveyQuery {
            is_chosen: &|name| name.home().is_none(),
            depth: Depth::Parts,
            is_internal: &|_| true,
            includes_strays: false,
            account_accesses: None,
        };
        let survey = inventory::survey(&account.aws, &query).await?;
        survey.gaps.iter().for_each(|gap| {
            self.journal
                .warn(format!("some stacks may be unseen: {gap}"))
        });

        let mut new = Vec::new();
        for stack in survey.stacks.iter().map(|inventory| &inventory.stack) {
            match self.file_of(stack, &account.aws.account) {
                Some(path) => self.tell(Action::Unchanged, path),
                None => new.push(stack),
            }
        }
        let describe = async |stack: &Stack| {
            self.describe(account, stack)
                .await
                .map_err(|error| of_stack(&stack.name, error))
        };
        let title = format!(
            "Describing the stacks of the account {}",
            account.aws.account
        );
        let mut all = self
            .journal
            .stage(&title, async {
                Ok(self.journal.counting(&title, new, describe).await)
            })
            .await?;
        all.extend(
            survey
                .failures
                .iter()
                .map(|(name, error)| Err(of_stack(name, error.clone()))),
        );
        Ok(all)
    }

    async fn describe(
        &self,
        Account { aws, spec }: &Account,
        stack: &Stack,
    ) -> Result<Description> {
        let given = Inputs {
            name: Some(stack.name.clone()),
            region: Some(stack.region.clone()),
            // State in the current directory may be that of another account's stack of this name.
            output_dir: Some(
                self.directory
                    .join(output_of(&format!("{}.{}", stack.name, aws.account))),
            ),
            ..spec.inputs.clone()
        };
        let journal = self.journal.of_stack(stack.name.to_string());
        let mut description =
            live::describe(given, Some(aws.reaching(Reach::ManyStacks)), &journal).await?;
        let inputs = &mut description.spec.inputs;
        // Unlike a profile's name, a role means the same on every machine.
        inputs.assume_role.clone_from(&spec.inputs.assume_role);
        inputs.external_id.clone_from(&spec.inputs.external_id);
        Ok(description)
    }

    fn file_of(&self, stack: &Stack, account: &str) -> Option<&Path> {
        let describes_it = |spec: &&Spec| {
            spec.inputs.name.as_ref() == Some(&stack.name)
                && spec
                    .inputs
                    .account
                    .as_deref()
                    .is_none_or(|its| its == account)
        };
        self.files.iter().find(describes_it)?.file.as_deref()
    }

    fn put(&mut self, description: Description) -> Result<()> {
        let state = &description.desired.state;
        let mut spec = description.spec.clone();
        let has_namesake = self
            .files
            .iter()
            .any(|other| other.inputs.name == spec.inputs.name);
        let stem = if has_namesake {
            format!("{}.{}", state.name, state.account)
        } else {
            state.name.to_string()
        };
        let path = self.directory.join(format!("{stem}.yaml"));
        if files::exists(&path)? {
            let problem = format!(
                "{} is kept, although it is no valid stack file for {}",
                path.display(),
                state.name
            );
            return Err(Error::refused(problem)
                .hint("correct it or move it away, then run the same command again"));
        }
        spec.inputs.output_dir = Some(output_of(&stem));
        spec.inputs.requests = self.requests_for(&description);
        let is_openshift =
            !description.desired.is_add_on && spec.settings.platform() == Platform::OpenShift;
        spec.inputs.release_image = self.image.clone().filter(|_| is_openshift);
        files::write_new(&path, &super::text_of(&spec)?)?;
        self.tell(Action::Create, &path);
        if !spec.has_requests() && spec.needs_requests(spec.settings.platform()) {
            self.journal.warn(format!(
                "{} needs the key credentials-requests-dir before it can be planned",
                path.display()
            ));
        }
        self.files.push(Spec {
            file: Some(path),
            ..spec
        });
        Ok(())
    }

    /// Those that the stack has a role for. With a cluster's requests, an add-on would get that
    /// cluster's roles.
    fn requests_for(&self, Description { spec, desired }: &Description) -> Vec<PathBuf> {
        let secrets: Vec<_> = desired
            .roles
            .iter()
            .filter_map(|role| role.secret.as_ref())
            .collect();
        let is_a_bare_cluster = secrets.is_empty()
            && !desired.is_add_on
            && spec.settings.platform() == Platform::OpenShift;
        let is_its = |requests: &Requests| {
            is_a_bare_cluster || secrets.iter().any(|secret| requests.names(secret))
        };
        self.requests
            .iter()
            .filter(|(_, requests)| is_its(requests))
            .map(|(path, _)| path.clone())
            .collect()
    }

    fn tell(&self, action: Action, path: &Path) {
        self.journal
            .did(Change::new(action, format!("file {}", path.display())).at(Place::File));
    }
}

fn of_stack(name: &str, error: Error) -> Error {
    error.reworded(|why| format!("{name} gets no file: {why}"))
}
