//! Other people's text in Markdown. It is kept in code spans: forges make links of addresses and
//! `@names` even where each sign is escaped.

use credstrap_core::model::one_line;

/// Plain words and numbers stay as they are.
pub fn prose(text: &str) -> String {
    let spell = |word: &str| {
        let (opening, rest) = word.split_at(usize::from(word.starts_with('(')));
        let (core, closing) = rest.split_at(rest.trim_end_matches([',', ';', ':', '.', ')']).len());
        let is_plain = core.chars().all(|it| it.is_alphabetic() || it == '\'')
            || core.chars().all(|it| it.is_ascii_digit());
        if is_plain {
            word.into()
        } else {
            format!("{opening}{}{closing}", code(core))
        }
    };
    let words = text.split_whitespace().map(|word| spell(&one_line(word)));
    Vec::from_iter(words).join(" ")
}

/// Its fence is longer than any row of backticks inside.
pub fn code(text: &str) -> String {
    let longest = text
        .split(|it| it != '`')
        .map(str::len)
        .max()
        .unwrap_or_default();
    let fence = "`".repeat(longest + 1);
    let padding = if longest > 0 { " " } else { "" };
    format!("{fence}{padding}{}{padding}{fence}", one_line(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_words_are_left_outside_code() {
        let cases = [
            (
                "it has 2 keys (or more), and that's all.",
                "it has 2 keys (or more), and that's all.",
            ),
            (
                "it trusts www.example.com, and @team",
                "it trusts `www.example.com`, and `@team`",
            ),
            (
                "[a](b) <img> **x** :smile:",
                "`[a](b`) `<img>` `**x**` `:smile`:",
            ),
            ("`a` b``\n# c", "`` `a` `` ``` b`` ``` `#` c"),
        ];
        for (text, expected) in cases {
            assert_eq!(prose(text), expected);
        }
    }
}
