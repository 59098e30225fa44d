//! The layout of `--help`: commands and flags are grouped by the job that they do.

use std::fmt::Write;

use clap::{Arg, Command};

const COMMANDS: [(&str, &[&str]); 6] = [
    (
        "Prepare an install",
        &[
            "create-all",
            "plan",
            "self-test",
            "create-key-pair",
            "create-identity-provider",
            "create-iam-roles",
        ],
    ),
    (
        "See what is there",
        &["diagnose", "verify", "list", "audit", "describe"],
    ),
    (
        "Change a running cluster",
        &[
            "recover",
            "workloads",
            "keys",
            "rotate-signing-key",
            "migrate-issuer",
            "convert",
            "apply",
            "set-upgradeable-to",
        ],
    ),
    ("Remove", &["delete", "cleanup"]),
    ("Print for a security team", &["permissions", "export"]),
    ("Set up a shell or an editor", &["completions", "schema"]),
];

/// A flag that is in none is the command's own, and comes first.
const FLAGS: [(&str, &[&str]); 9] = [
    (
        "Which stack",
        &["name", "region", "output-dir", "file", "kube-context"],
    ),
    (
        "Which requests",
        &[
            "install-dir",
            "install-config",
            "release-image",
            "allow-older-release",
            "credentials-requests-dir",
            "enable-tech-preview",
            "feature-gate",
        ],
    ),
    (
        "Accounts",
        &[
            "profile",
            "assume-role",
            "external-id",
            "account",
            "in-account",
            "forget-account",
        ],
    ),
    (
        "Where the issuer lives",
        &[
            "create-private-s3-bucket",
            "origin-access",
            "existing-bucket",
            "issuer-url",
            "certificate-arn",
            "bucket-namespace",
            "internal",
        ],
    ),
    (
        "Roles",
        &[
            "identity-provider-arn",
            "iam-path",
            "permissions-boundary-arn",
            "extra-permissions",
        ],
    ),
    (
        "Roles that others make",
        &["existing-roles", "role-arn", "skip-role-check"],
    ),
    (
        "Signing key",
        &[
            "public-key-file",
            "keys-from-cluster",
            "keep-keys",
            "share-key",
            "escrow-key",
            "kms-key-id",
        ],
    ),
    (
        "Hardening",
        &["harden", "access-log-bucket", "web-acl-arn", "protect"],
    ),
    ("Other settings", &["platform", "tag", "unset"]),
];

/// Of the grouped flags, those that `-h` shows.
const COMMON: [&str; 12] = [
    "install-dir",
    "release-image",
    "name",
    "region",
    "output-dir",
    "file",
    "create-private-s3-bucket",
    "existing-bucket",
    "issuer-url",
    "credentials-requests-dir",
    "identity-provider-arn",
    "public-key-file",
];

/// A command with no more flags than this shows them all to `-h`.
const FEW_FLAGS: usize = 10;

pub fn arranged(root: Command) -> Command {
    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n{}\n{{options}}{{after-help}}",
        command_groups(&root)
    );
    root.help_template(template)
        .mut_subcommands(with_flag_groups)
}

/// clap has one heading for all commands, so this lists them in its place.
fn command_groups(root: &Command) -> String {
    let heading = root.get_styles().get_header();
    let literal = root.get_styles().get_literal();
    let width = root
        .get_subcommands()
        .map(|command| command.get_name().len())
        .max()
        .unwrap_or_default();
    let mut text = String::new();
    for (job, names) in COMMANDS {
        let _ = writeln!(text, "\n{heading}{job}:{heading:#}");
        for command in names.iter().filter_map(|name| root.find_subcommand(name)) {
            let name = command.get_name();
            let about = command.get_about().cloned().unwrap_or_default();
            let _ = writeln!(text, "  {literal}{name:width$}{literal:#}  {about}");
        }
    }
    let _ = write!(text, "\n{heading}Options:{heading:#}");
    text
}

fn with_flag_groups(mut command: Command) -> Command {
    if let (Some(context), None) = (
        id_of(&command, "kube-context"),
        id_of(&command, "kubeconfig"),
    ) {
        command = command.mut_arg(context, |flag| flag.hide(true));
    }
    let has_few = command.get_arguments().count() <= FEW_FLAGS;
    for (heading, flags) in FLAGS {
        for (position, long) in flags.iter().enumerate() {
            let Some(id) = id_of(&command, long) else {
                continue;
            };
            let is_common = has_few || COMMON.contains(long);
            // This also moves the flag to the end, and headings come in the order of their flags.
            command = command.mut_arg(id, |flag| {
                flag.help_heading(heading)
                    .display_order(position)
                    .hide_short_help(!is_common)
            });
        }
    }
    command.mut_subcommands(with_flag_groups)
}

fn id_of(command: &Command, long: &str) -> Option<clap::Id> {
    command
        .get_arguments()
        .find(|flag| flag.get_long() == Some(long))
        .map(Arg::get_id)
        .cloned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::commands;
    use credstrap_core::model::spec::Key;

    #[test]
    fn each_command_is_in_one_group_and_has_an_example() {
        let root = commands::command();
        for command in root
            .get_subcommands()
            .filter(|command| !command.is_hide_set())
        {
            assert_eq!(
                COMMANDS
                    .iter()
                    .filter(|(_, names)| names.contains(&command.get_name()))
                    .count(),
                1,
                "{command}"
            );
            for shown in command.get_subcommands().chain([command]) {
                let example = shown
                    .get_after_help()
                    .map(ToString::to_string)
                    .unwrap_or_default();
                assert!(
                    example.contains(&format!("credstrap {}", command.get_name())),
                    "{shown}"
                );
            }
        }
    }

    #[test]
    fn each_option_of_a_stack_is_in_one_group() {
        for flag in Key::ALL.iter().map(|key| key.flag()) {
            assert_eq!(
                FLAGS
                    .iter()
                    .filter(|(_, flags)| flags.contains(&flag))
                    .count(),
                1,
                "{flag}"
            );
        }
    }
}
