//! What a person sees: the screen that a run leaves behind on a pseudo-terminal.

use std::process::Command;

use super::{Outcome, Stack};

impl Stack {
    /// The whole screen is in `stdout`.
    pub fn on_terminal(&self, verb: &str, flags: &[&str]) -> Outcome {
        self.answering("", verb, flags)
    }

    /// The same, with this typed at the keyboard.
    pub fn answering(&self, typed: &str, verb: &str, flags: &[&str]) -> Outcome {
        let inner = self.command(verb, flags);
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/python"));
        command.args([
            "-m",
            "sandbox.terminal",
            &serde_json::to_string(&self.environment).unwrap(),
            typed,
        ]);
        Outcome::of(
            command
                .arg(inner.get_program())
                .args(inner.get_args())
                .output()
                .unwrap(),
        )
    }
}
