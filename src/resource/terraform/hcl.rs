//! Terraform's language, laid out as `fmt` would.

use std::fmt;

use serde_json::json;

pub struct Block {
    comment: Option<&'static str>,
    header: String,
    /// Of a resource: the arguments that Terraform is to leave as it finds them, and whether it may destroy it.
    ignored: Vec<&'static str>,
    is_protected: bool,
    /// An empty line stands between two.
    sections: Vec<Section>,
}

enum Section {
    /// Names and expressions of one line each.
    Attributes(Vec<(String, String)>),
    Lines(String),
}

impl Block {
    pub fn new(header: impl Into<String>) -> Self {
        Self {
            comment: None,
            ignored: Vec::new(),
            is_protected: false,
            header: header.into(),
            sections: Vec::new(),
        }
    }

    /// `address` is `TYPE.NAME`.
    pub fn resource(address: &str) -> Self {
        let (kind, name) = address.split_once('.').unwrap_or_default();
        Self::new(format!("resource \"{kind}\" \"{name}\""))
    }

    pub fn output(name: &str, description: &str) -> Self {
        Self::new(format!("output \"{name}\"")).text("description", description)
    }

    pub fn import(address: &str, id: &str) -> Self {
        Self::new("import").set("to", address).text("id", id)
    }

    pub fn protected(self, is_protected: bool) -> Self {
        Self {
            is_protected,
            ..self
        }
    }

    pub fn ignoring(mut self, arguments: impl IntoIterator<Item = &'static str>) -> Self {
        self.ignored.extend(arguments);
        self
    }

    fn lifecycle(&self) -> Option<Self> {
        let ignored = (!self.ignored.is_empty()).then(|| list(&self.ignored));
        let block = Self::new("lifecycle")
            .set_some("prevent_destroy", self.is_protected.then_some(true))
            .set_some("ignore_changes", ignored);
        (!block.sections.is_empty()).then_some(block)
    }

    pub fn because(self, comment: &'static str) -> Self {
        Self {
            comment: Some(comment),
            ..self
        }
    }

    pub fn set(mut self, name: &str, expression: impl ToString) -> Self {
        let attribute = (name.into(), expression.to_string());
        match self.sections.last_mut() {
            Some(Section::Attributes(group)) => group.push(attribute),
            _ => self.sections.push(Section::Attributes(vec![attribute])),
        }
        self
    }

    pub fn set_some(self, name: &str, expression: Option<impl ToString>) -> Self {
        expression
            .into_iter()
            .fold(self, |block, expression| block.set(name, expression))
    }

    pub fn text(self, name: &str, text: &str) -> Self {
        self.set(name, quoted(text))
    }

    pub fn texts(self, name: &str, texts: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.set(
            name,
            list(texts.into_iter().map(|text| quoted(text.as_ref()))),
        )
    }

    /// Keys and values are expressions.
    pub fn map(self, name: &str, entries: impl IntoIterator<Item = (String, String)>) -> Self {
        match Vec::from_iter(entries) {
            none if none.is_empty() => self.set(name, "{}"),
            entries => self.lines(format!("{name} = {{\n{}}}\n", indented(&aligned(&entries)))),
        }
    }

    pub fn tags(self, tags: &credstrap_core::model::tags::Tags) -> Self {
        self.map(
            "tags",
            tags.iter().map(|(key, value)| (quoted(key), quoted(value))),
        )
    }

    /// `template` is [`literal`] text, in which there may be references.
    pub fn heredoc(self, name: &str, marker: &str, template: &str) -> Self {
        self.lines(format!(
            "{name} = <<-{marker}\n{}{marker}\n",
            indented(template)
        ))
    }

    pub fn after(self, addresses: &[&str]) -> Self {
        self.lines(format!("depends_on = {}\n", list(addresses)))
    }

    pub fn with(self, nested: impl Into<Option<Self>>) -> Self {
        nested
            .into()
            .into_iter()
            .fold(self, |block, nested| block.lines(nested.to_string()))
    }

    fn lines(mut self, text: String) -> Self {
        self.sections.push(Section::Lines(text));
        self
    }
}

impl fmt::Display for Block {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.comment
            .iter()
            .try_for_each(|comment| writeln!(formatter, "# {comment}"))?;
        let sections = self.sections.iter().map(|section| match section {
            Section::Attributes(group) => aligned(group),
            Section::Lines(text) => text.clone(),
        });
        match Vec::from_iter(sections.chain(self.lifecycle().map(|it| it.to_string()))).join("\n") {
            empty if empty.is_empty() => writeln!(formatter, "{} {{}}", self.header),
            body => writeln!(formatter, "{} {{\n{}}}", self.header, indented(&body)),
        }
    }
}

pub fn file(blocks: &[Block]) -> String {
    Vec::from_iter(blocks.iter().map(Block::to_string)).join("\n")
}

pub fn quoted(text: &str) -> String {
    literal(&json!(text).to_string())
}

/// Keeps Terraform from filling in `${aws:username}`.
pub fn literal(text: &str) -> String {
    text.replace("${", "$${").replace("%{", "%%{")
}

fn list(expressions: impl IntoIterator<Item = impl ToString>) -> String {
    format!("[{}]", credstrap_core::model::join(expressions))
}

fn aligned(attributes: &[(String, String)]) -> String {
    let width = attributes
        .iter()
        .map(|(name, _)| name.chars().count())
        .max()
        .unwrap_or_default();
    attributes
        .iter()
        .map(|(name, expression)| format!("{name:width$} = {expression}\n"))
        .collect()
}

fn indented(text: &str) -> String {
    text.lines()
        .map(|line| {
            if line.is_empty() {
                "\n".into()
            } else {
                format!("  {line}\n")
            }
        })
        .collect()
}
