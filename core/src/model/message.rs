//! Text for people. Names, tags and policies come from other people, and their text must not move a
//! terminal's cursor, turn its direction round, or start a line that looks like one of ours.

use std::fmt::{self, Display};
use std::ops::Deref;

use serde::Serialize;

/// Spells out line breaks and other control characters, so that the text stays on one line.
pub fn one_line(text: impl Display) -> String {
    let mut escaped = String::new();
    for character in text.to_string().chars() {
        let turns_direction =
            matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        let separates_lines = matches!(character, '\u{2028}' | '\u{2029}');
        if character.is_control() || turns_direction || separates_lines {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// An error, a hint, a warning or a note. All text is escaped as it comes in, so a message has a
/// further line only where [`Self::line`] or [`Self::item`] has added one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(transparent)]
pub struct Message(String);

impl Message {
    pub fn new(text: impl Display) -> Self {
        Self(one_line(text))
    }

    /// Adds a line.
    pub fn line(mut self, text: impl Into<Self>) -> Self {
        self.0.push('\n');
        self.followed_by(text)
    }

    /// Adds an indented line. A message of several lines is indented as a whole.
    pub fn item(self, text: impl Into<Self>) -> Self {
        let indented = format!("  {}", text.into().0.replace('\n', "\n  "));
        self.line(Self(indented))
    }

    pub fn items(self, texts: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        texts.into_iter().fold(self, Self::item)
    }

    /// Goes on with the last line.
    pub fn followed_by(mut self, text: impl Into<Self>) -> Self {
        self.0.push_str(&text.into().0);
        self
    }

    /// Replaces the first line, and keeps the others.
    pub fn reworded(&self, reword: impl FnOnce(&str) -> String) -> Self {
        let end = self.0.find('\n').unwrap_or(self.0.len());
        let (first, others) = self.0.split_at(end);
        Self(one_line(reword(first)) + others)
    }

    /// With its line breaks.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// All on one line, for a message that becomes part of another.
impl Display for Message {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.0.lines().map(str::trim).collect();
        formatter.write_str(&lines.join(" "))
    }
}

impl Deref for Message {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

impl From<&String> for Message {
    fn from(text: &String) -> Self {
        Self::new(text)
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<&Self> for Message {
    fn from(message: &Self) -> Self {
        message.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_peoples_text_starts_no_line_and_moves_no_cursor() {
        let name = "a\nerror: b\r\u{1b}[2J\u{202e}é";
        let message = Message::new(name)
            .item(name)
            .reworded(|first| format!("{first}\n"));
        let escaped = r"a\nerror: b\r\u{1b}[2J\u{202e}é";
        assert_eq!(message.as_str(), format!("{escaped}\\n\n  {escaped}"));
    }

    #[test]
    fn a_nested_message_is_indented_and_an_embedded_one_is_one_line() {
        let message = Message::new("all:").item(Message::new("one:").items(["a", "b"]));
        assert_eq!(message.as_str(), "all:\n  one:\n    a\n    b");
        assert_eq!(message.to_string(), "all: one: a b");
    }
}
