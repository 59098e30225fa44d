//! Commands for people to paste into a shell.

use std::fmt::Display;

use serde::{Serialize, Serializer};

use super::{Message, one_line, shell_word};

/// Makes a [`ShellLine`] from a literal template. Each argument becomes one quoted word, unless it
/// is a `ShellLine` itself. The template cannot name a variable, since that would not be quoted.
#[macro_export]
macro_rules! shell {
    ($template:literal $(, $argument:expr)* $(,)?) => {{
        #[allow(unused_imports)]
        use $crate::model::shell::ShellArgument as _;
        $crate::model::ShellLine::already_quoted(
            format!(concat!($template) $(, ($argument).quoted())*)
        )
    }};
}

/// A command, or some of its words. Only [`shell!`] makes one.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ShellLine {
    words: String,
    comment: String,
}

impl ShellLine {
    #[doc(hidden)]
    pub fn already_quoted(words: String) -> Self {
        Self {
            words,
            comment: String::new(),
        }
    }

    /// Stands for a value that only the user knows. A shell refuses the command until that
    /// variable is set, so pasting it does no harm.
    pub fn gap(variable: &'static str) -> Self {
        Self::already_quoted(format!("\"${{{variable}:?}}\""))
    }

    /// One word, in which `gap` replaces each `placeholder`.
    pub fn word_with_gap(text: &str, placeholder: &str, gap: &Self) -> Self {
        let pieces: Vec<_> = text
            .split(placeholder)
            .map(|piece| piece.quoted())
            .collect();
        Self::already_quoted(pieces.join(&gap.words))
    }

    /// Adds `name VALUE` for each value.
    pub fn flags(self, name: &'static str, values: impl IntoIterator<Item = impl Display>) -> Self {
        let flag = Self::already_quoted(name.into());
        self.and_all(values.into_iter().map(|value| shell!("{} {}", flag, value)))
    }

    /// Adds more words.
    pub fn and(mut self, more: Self) -> Self {
        if !self.words.is_empty() && !more.words.is_empty() {
            self.words.push(' ');
        }
        self.words.push_str(&more.words);
        self
    }

    pub fn and_all(self, more: impl IntoIterator<Item = Self>) -> Self {
        more.into_iter().fold(self, Self::and)
    }

    /// Adds to the comment at the end of the line.
    pub fn comment(mut self, text: impl Display) -> Self {
        let text = one_line(text);
        if !self.comment.is_empty() && !text.starts_with(['.', ',', ';']) {
            self.comment.push_str("; ");
        }
        self.comment.push_str(&text);
        self
    }

    pub fn text(&self) -> String {
        if self.comment.is_empty() {
            return self.words.clone();
        }
        format!("{}  # {}", self.words, self.comment)
    }
}

impl Serialize for ShellLine {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text())
    }
}

impl From<&ShellLine> for Message {
    fn from(line: &ShellLine) -> Self {
        Self::new(line.text())
    }
}

impl From<ShellLine> for Message {
    fn from(line: ShellLine) -> Self {
        Self::from(&line)
    }
}

#[doc(hidden)]
pub trait ShellArgument {
    fn quoted(&self) -> String;
}

impl<T: Display + ?Sized> ShellArgument for T {
    fn quoted(&self) -> String {
        shell_word(one_line(self))
    }
}

impl ShellArgument for ShellLine {
    fn quoted(&self) -> String {
        self.words.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_stays_one_word_or_a_comment() {
        for name in [
            "cart; echo hello",
            "$(id)",
            "`id`",
            "it's",
            "a \"b\" #c",
            "",
        ] {
            let line = shell!("kubectl {}", shell!("patch {}", name)).flags("-p", [name]);
            let words = shlex::split(&line.comment("x\necho hello").text()).unwrap();
            assert_eq!(words, ["kubectl", "patch", name, "-p", name]);
        }
    }

    #[test]
    fn a_gap_is_left_to_the_shell() {
        let word = ShellLine::word_with_gap("{a X b}", "X", &ShellLine::gap("ARN"));
        assert_eq!(word.text(), r#"'{a '"${ARN:?}"' b}'"#);
    }
}
