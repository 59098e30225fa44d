//! The flags of a stack's options, made from their declarations.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::{
    BoolishValueParser, OsStringValueParser, PathBufValueParser, TypedValueParser, ValueParser,
    ValueParserFactory,
};
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

use crate::config::Arguments;
use crate::platform::cluster::Kubeconfig;
use credstrap_core::model::spec::{Key, Shape, Spec, Unset, group};

const UNSET: &str = "unset";
pub const FILE: &str = "file";

/// Makes a boolean flag also take `=true` and `=false`, as Go's do.
pub trait Switch {
    fn switch(self, _: ()) -> Self;
}

impl Switch for Arg {
    fn switch(self, (): ()) -> Self {
        with_optional_value(self)
            .value_parser(BoolishValueParser::new())
            .default_value("false")
            .hide_default_value(true)
    }
}

/// Makes a flag take a kubeconfig's path, or stand alone for the one that kubectl would take.
pub trait KubeconfigFlag {
    fn kubeconfig(self, _: ()) -> Self;
}

/// Stands for the flag without a value. No command line can hold it.
const ALONE: &str = "\0";

impl KubeconfigFlag for Arg {
    fn kubeconfig(self, _: ()) -> Self {
        self.value_name("FILE")
            .num_args(0..=1)
            .default_missing_value(ALONE)
    }
}

impl ValueParserFactory for Kubeconfig {
    type Parser = ValueParser;

    fn value_parser() -> ValueParser {
        let of = |path: PathBuf| {
            if path.as_os_str() == ALONE {
                Self::Usual
            } else {
                Self::File(path)
            }
        };
        PathBufValueParser::new().map(of).into()
    }
}

fn with_optional_value(flag: Arg) -> Arg {
    let flag = flag
        .action(ArgAction::Set)
        .value_name("BOOL")
        .num_args(0..=1);
    flag.require_equals(true)
        .default_missing_value("true")
        .hide_possible_values(true)
}

/// The options of these groups.
pub struct Options<const GROUPS: u8>(pub Arguments);

impl<const GROUPS: u8> Options<GROUPS> {
    const TAKES_UNSET: bool = GROUPS & (group::ISSUER | group::ROLES | group::HOST) != 0;

    fn keys() -> impl Iterator<Item = Key> {
        Key::ALL
            .iter()
            .copied()
            .filter(|key| key.is_in(GROUPS | group::STACK))
    }
}

impl<const GROUPS: u8> Args for Options<GROUPS> {
    fn augment_args(command: Command) -> Command {
        let unset = Arg::new(UNSET)
            .long(UNSET)
            .value_name("SETTING")
            .action(ArgAction::Append)
            .value_parser(str::parse::<Unset>)
            .help(
                "Remove a setting, named as its flag: escrow-key, tag:KEY, internal, …; repeatable",
            );
        let file = Arg::new(FILE)
            .short('f')
            .long(FILE)
            .value_name("FILE")
            .action(ArgAction::Append)
            .value_parser(clap::value_parser!(PathBuf))
            .help("A stack file, whose keys are these flags' names; a flag beats the file");
        command
            .arg(file)
            .args(Self::keys().map(flag))
            .args(Self::TAKES_UNSET.then_some(unset))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const GROUPS: u8> FromArgMatches for Options<GROUPS> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |key: Key| {
            matches
                .get_many::<OsString>(key.flag())
                .into_iter()
                .flatten()
                .map(move |text| (key, text.clone()))
        };
        let unsets = matches
            .try_get_many(UNSET)
            .ok()
            .flatten()
            .into_iter()
            .flatten()
            .cloned()
            .collect();
        let files = matches
            .get_many(FILE)
            .into_iter()
            .flatten()
            .cloned()
            .collect();
        Ok(Self(Arguments {
            files,
            values: Self::keys().flat_map(given).collect(),
            unsets,
            reads_install: Key::InstallDir.is_in(GROUPS),
        }))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|options| *self = options)
    }
}

fn flag(key: Key) -> Arg {
    // A file is read later, where a deadline or a signal can end that.
    let check = move |text: OsString| match key.shape() {
        Shape::Files => Ok(text),
        _ => Spec::default().value(key).read(&text).map(|()| text),
    };

    let flag = Arg::new(key.flag())
        .long(key.flag())
        .value_name(key.value_name())
        .help(key.help());
    let flag = flag.value_parser(OsStringValueParser::new().try_map(check));
    match key.shape() {
        Shape::Switch => with_optional_value(flag),
        shape if shape.is_list() => flag.action(ArgAction::Append),
        _ => flag,
    }
}

/// For a command that takes the installer's files, which can stand in for some flags.
pub fn required(keys: &'static [Key]) -> impl Fn(Arg) -> Arg {
    |flag| {
        let others: &[Key] = match keys.iter().find(|key| flag.get_id() == key.flag()) {
            None => return flag,
            Some(Key::Name) => &[Key::InstallDir, Key::InstallConfig],
            Some(Key::Requests) => &[Key::InstallDir, Key::ReleaseImage],
            Some(_) => &[],
        };
        flag.required_unless_present_any(others.iter().map(|key| key.flag()).chain([FILE]))
    }
}

pub fn many_stacks(flag: Arg) -> Arg {
    flag.help(
        "A stack file, whose keys are these flags' names, \
         or a directory of them; repeatable. A flag beats the file",
    )
}

/// For a flag that is accepted only so that one set of flags serves several commands.
pub fn hidden(flag: Arg) -> Arg {
    flag.hide(true)
}

pub fn hide(ids: &'static [&str]) -> impl Fn(Arg) -> Arg {
    |flag| {
        if ids.contains(&flag.get_id().as_str()) {
            hidden(flag)
        } else {
            flag
        }
    }
}

/// Hides a stack's options, but for these. They still work, and a stack file is their usual place.
pub fn show_only(keys: &'static [Key]) -> impl Fn(Arg) -> Arg {
    |flag| {
        let is_hidden = |key: &Key| flag.get_id() == key.flag() && !keys.contains(key);
        if flag.get_id() == UNSET || Key::ALL.iter().any(is_hidden) {
            hidden(flag)
        } else {
            flag
        }
    }
}

/// The options that name a stack and its cluster, and give a way into its account.
pub const NAMING: &[Key] = &[
    Key::Name,
    Key::Region,
    Key::OutputDir,
    Key::KubeContext,
    Key::Profile,
    Key::AssumeRole,
    Key::ExternalId,
];

/// Gives a flag another help text in one command.
pub fn described(help: &'static str) -> impl FnOnce(Arg) -> Arg {
    move |flag| flag.help(help)
}

/// The same, for a command that takes the flag several times.
pub fn repeatable(help: &'static str) -> impl FnOnce(Arg) -> Arg {
    move |flag| flag.action(ArgAction::Append).help(help)
}
