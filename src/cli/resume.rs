//! The command that goes on with an unfinished procedure.

use credstrap_core::report::outcome::Resume;
use credstrap_core::shell;

/// Puts this run's own words in front of the flags that the procedure adds. The stack's name and
/// region are spelt out, so that the command works without a state file.
pub fn complete(resume: &mut Resume) {
    let words: Vec<_> = std::env::args_os()
        .skip(1)
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    let lacks = |flag: &str| {
        !words
            .iter()
            .any(|word| word.split('=').next() == Some(flag))
    };
    resume.command = shell!("credstrap")
        .and_all(words.iter().map(|word| shell!("{}", word)))
        .flags("--name", lacks("--name").then_some(&resume.stack.name))
        .flags(
            "--region",
            lacks("--region").then_some(&resume.stack.region),
        )
        .and(std::mem::take(&mut resume.command));
}
