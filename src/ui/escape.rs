//! Names, tags and policies come from other people. Their text must not move a terminal's cursor,
//! turn its direction round, or start a line that looks like one of ours.

use std::fmt::Display;

/// For one line of a result.
pub fn line(text: impl Display) -> String {
    lines(text).replace('\n', "\\n")
}

/// For a message, which may have several lines.
pub fn lines(text: impl Display) -> String {
    let mut escaped = String::new();
    for character in text.to_string().chars() {
        let turns_direction =
            matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() && character != '\n' || turns_direction {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    #[test]
    fn control_characters_are_shown_and_not_obeyed() {
        let text = "Gehälter\x1b[2K\r\u{9b}\u{202e}\nnext";
        assert_eq!(
            super::line(text),
            r"Gehälter\u{1b}[2K\r\u{9b}\u{202e}\nnext"
        );
        assert_eq!(super::lines("one\n\x08two"), "one\n\\u{8}two");
    }
}
