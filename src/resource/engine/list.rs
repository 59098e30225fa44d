//! A list of resources of any kinds.

use std::rc::Rc;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use serde_json::Value;

use super::{Attempt, Diff, Permission, Phase, Resource, Scope, Write};
use crate::aws::Aws;
use crate::model::change::{Action, Change, Place};
use crate::model::error::Result;

/// Makes one write. The flag is [`Attempt::is_early`].
pub type Perform = Rc<dyn Fn(Aws, bool) -> LocalBoxFuture<'static, Result<()>>>;

/// A [`Resource`] without its types.
pub(super) trait Item {
    /// Observes and compares.
    fn look<'a>(self: Rc<Self>, aws: &'a Aws) -> LocalBoxFuture<'a, Result<(Change, Diff<Perform>)>>;
    fn phase(&self) -> Phase;

    fn check(&self) -> Option<(&'static str, String)> {
        None
    }

    fn ccoctl_line(&self, _is_new: bool) -> Option<String> {
        None
    }

    fn permissions(&self, _: &Scope) -> Vec<Permission> {
        Vec::new()
    }

    fn render(&self) -> Vec<(String, Value)> {
        Vec::new()
    }
}

impl<R: Resource> Item for R {
    fn look<'a>(self: Rc<Self>, aws: &'a Aws) -> LocalBoxFuture<'a, Result<(Change, Diff<Perform>)>> {
        Box::pin(async move {
            let live = Rc::new(self.observe(aws).await?);
            let diff = self.diff(&live).map(R::PHASE, |action, edit| -> Perform {
                let parts = Rc::new((self.clone(), live.clone(), edit));
                Rc::new(move |aws, is_early| {
                    let parts = parts.clone();
                    Box::pin(async move {
                        let (resource, live, edit) = &*parts;
                        resource.write(Attempt { aws: &aws, action, edit, live: &**live, is_early }).await
                    })
                })
            });
            Ok((
                Change {
                    details: diff.details().cloned().collect(),
                    ..Change::new(diff.action(), self.label()).at(R::PLACE)
                },
                diff,
            ))
        })
    }

    fn phase(&self) -> Phase {
        R::PHASE
    }

    fn check(&self) -> Option<(&'static str, String)> {
        Resource::check(self)
    }

    fn ccoctl_line(&self, is_new: bool) -> Option<String> {
        Resource::ccoctl_line(self, is_new)
    }

    fn permissions(&self, scope: &Scope) -> Vec<Permission> {
        Resource::permissions(self, scope)
    }

    fn render(&self) -> Vec<(String, Value)> {
        Resource::render(self)
    }
}

/// Something that was found, and is to go. Each resource that can be deleted by itself has a `removal`.
#[derive(Clone)]
pub struct Removal {
    pub change: Change,
    action: &'static str,
    destroy: Perform,
}

impl Removal {
    pub fn new(label: String, action: &'static str, destroy: impl AsyncFn(&Aws) -> Result<()> + 'static) -> Self {
        let destroy = Rc::new(destroy);
        let destroy: Perform = Rc::new(move |aws, _| {
            let destroy = destroy.clone();
            Box::pin(async move { destroy(&aws).await })
        });
        let place = if action.is_empty() { Place::File } else { Place::Aws };
        Self { change: Change::new(Action::Delete, label).at(place), action, destroy }
    }

    pub fn with_id(mut self, id: impl ToString) -> Self {
        self.change.id = Some(id.to_string());
        self
    }

    /// The same removal, made by `work`.
    pub fn around(self, work: impl AsyncFn(&Aws, &Self) -> Result<()> + 'static) -> Self {
        let (change, action) = (self.change.clone(), self.action);
        Self { change, ..Self::new(String::new(), action, async move |aws| work(aws, &self).await) }
    }

    pub async fn run(&self, aws: &Aws) -> Result<()> {
        (self.destroy)(aws.clone(), false).await.map(|()| aws.journal.did(self.change.clone()))
    }
}

struct Scheduled(Phase, Removal);

impl Item for Scheduled {
    fn look<'a>(self: Rc<Self>, _: &'a Aws) -> LocalBoxFuture<'a, Result<(Change, Diff<Perform>)>> {
        let Self(phase, removal) = &*self;
        let write = Write::new(removal.action, removal.destroy.clone()).during(*phase);
        let diff = Diff { whole: Some(Action::Delete), ..Diff::default() }.with(write);
        std::future::ready(Ok((removal.change.clone(), diff))).boxed_local()
    }

    fn phase(&self) -> Phase {
        self.0
    }
}

/// A resource of which the list has another too. It has no check, log line or file of its own.
struct Twin(Rc<dyn Item>, String);

impl Item for Twin {
    fn look<'a>(self: Rc<Self>, aws: &'a Aws) -> LocalBoxFuture<'a, Result<(Change, Diff<Perform>)>> {
        Box::pin(async move {
            let (change, diff) = self.0.clone().look(aws).await?;
            Ok((Change { resource: format!("{} {}", change.resource, self.1).trim_end().into(), ..change }, diff))
        })
    }

    fn phase(&self) -> Phase {
        self.0.phase()
    }

    fn permissions(&self, scope: &Scope) -> Vec<Permission> {
        self.0.permissions(scope)
    }
}

#[derive(Default)]
pub struct Resources(pub(super) Vec<Rc<dyn Item>>);

impl Resources {
    pub fn add(&mut self, resource: impl Resource) {
        self.0.push(Rc::new(resource));
    }

    /// Adds resources whose labels the list may have already. `suffix` tells them apart.
    pub fn add_twins(&mut self, twins: Self, suffix: &str) {
        self.0.extend(twins.0.into_iter().map(|item| -> Rc<dyn Item> { Rc::new(Twin(item, suffix.into())) }));
    }

    pub fn remove(&mut self, phase: Phase, removal: Removal) {
        self.0.push(Rc::new(Scheduled(phase, removal)));
    }

    pub fn permissions<'a>(&'a self, scope: &'a Scope) -> impl Iterator<Item = Permission> {
        self.0.iter().flat_map(|item| item.permissions(scope))
    }

    pub fn render(&self) -> impl Iterator<Item = (String, Value)> {
        self.0.iter().flat_map(|item| item.render())
    }
}
