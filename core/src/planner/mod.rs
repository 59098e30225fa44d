//! Decides: from what is wanted and an inventory to typed steps, or to refusals. It does no I/O.
//!
//! Each kind of command makes a [`Blueprint`]: resources as they should be, and the order of their
//! writes. [`plan()`] compares those with the inventory.

pub mod adoption;
mod backups;
mod bucket_resources;
mod check;
mod choose;
pub mod cleanup;
mod cluster_check;
mod cluster_edit;
pub mod deletion;
mod desired;
mod diff;
mod document_resources;
mod doubts;
mod edit;
pub mod exported;
mod first_login;
mod folder_move;
mod generated;
mod guest;
mod install_dir;
mod issuer_resources;
pub mod keys;
pub mod migration;
mod new_powers;
mod not_serving;
mod order;
mod output;
mod plan;
mod play;
pub mod preflight;
pub mod recovery;
mod release_mark;
mod resolve;
pub mod resource;
pub mod revocation;
mod schedule;
pub mod sharing;
mod stage;
pub mod throwaway;
mod wanted;

pub use backups::Backups;
pub use cluster_edit::ClusterEdit;
pub use deletion::deletion;
pub use desired::{AnyRole, Assigned, Desired};
pub use diff::{Aspect, Diff, Write};
pub use edit::{
    BucketEdit, Edit, ProviderEdit, Removal, RoleEdit, SecretEdit, Upload, UploadCondition,
};
pub use exported::OnExported;
pub use first_login::FirstLogin;
pub use generated::{Generated, NewDistribution};
pub use install_dir::InstallDir;
pub use plan::{Blueprint, Plan, Step, compare, plan};
pub use play::Played;
pub use release_mark::ReleaseMark;
pub use resolve::resolve;
pub use schedule::Schedule;
pub use stage::{DEPLOYMENT, Phase, Registration, Stage, Watch, Work};
pub use wanted::{Goal, Move, Switches, TargetCluster, Wanted};

pub use check::Ending;

pub use choose::WayOut;
