//! One input file, and the problems found in it, each with its line and field.

use std::fmt::Display;
use std::path::Path;
use std::str::FromStr;

use super::policy::gaps::has_unfilled_parameter;
use crate::model::error::Error;
use crate::model::yaml::{self, Node};

pub struct Source<'a> {
    pub path: &'a Path,
    text: &'a str,
    pub problems: Vec<Error>,
}

/// How much of a key a message shows.
const KEY_SHOWN: usize = 200;

/// A node, with the way to it. A missing field points at the nearest parent that exists.
#[derive(Clone)]
pub struct Field<'a> {
    pub node: &'a Node,
    nearest: &'a Node,
    path: String,
}

impl<'a> Field<'a> {
    pub fn root(node: &'a Node) -> Self {
        Self {
            node,
            nearest: node,
            path: String::new(),
        }
    }

    pub fn get(&self, key: &str) -> Self {
        self.at_key(key, self.node.get(key))
    }

    pub fn items(&self) -> Vec<Self> {
        let items = self.node.items().iter().enumerate();
        items
            .map(|(index, node)| self.child(node, format!("{}[{index}]", self.path)))
            .collect()
    }

    pub fn entries(&self) -> Vec<(&'a str, Self)> {
        self.node
            .entries()
            .iter()
            .map(|(key, node)| (key.as_str(), self.at_key(key, node)))
            .collect()
    }

    fn at_key(&self, key: &str, node: &'a Node) -> Self {
        // Each of the key's values gets a copy of the path.
        let key = &key[..key.floor_char_boundary(KEY_SHOWN)];
        self.child(
            node,
            if self.path.is_empty() {
                key.into()
            } else {
                format!("{}.{key}", self.path)
            },
        )
    }

    fn child(&self, node: &'a Node, path: String) -> Self {
        Self {
            node,
            nearest: if node.line.is_none() {
                self.nearest
            } else {
                node
            },
            path,
        }
    }
}

impl<'a> Source<'a> {
    pub fn new(path: &'a Path, text: &'a str) -> Self {
        Self {
            path,
            text,
            problems: Vec::new(),
        }
    }

    pub fn documents(&mut self) -> Vec<Node> {
        yaml::parse(self.text).unwrap_or_else(|reason| {
            self.problems
                .push(Error::input(format!("{}: {reason}", self.path.display())));
            Vec::new()
        })
    }

    pub fn place(&self, field: &Field<'_>) -> String {
        match field.nearest.line {
            Some(line) => format!("{}, line {line}", self.path.display()),
            None => self.path.display().to_string(),
        }
    }

    /// Records a problem. The `None` lets callers leave with `?`.
    pub fn reject<T>(&mut self, field: &Field<'_>, reason: impl Display) -> Option<T> {
        let separator = if field.path.is_empty() { "" } else { ": " };
        self.problems.push(Error::input(format!(
            "{}: {}{separator}{reason}",
            self.place(field),
            field.path
        )));
        None
    }

    /// A required scalar that passes `is_valid`.
    pub fn text(
        &mut self,
        field: &Field<'_>,
        expected: &str,
        is_valid: impl Fn(&str) -> bool,
    ) -> Option<String> {
        match field.node.text() {
            None if field.node.is_null() => {
                self.reject(field, format!("missing; expected {expected}"))
            }
            None => self.reject(field, format!("expected {expected}")),
            Some(text) if self.filled(field, &text).is_none() => None,
            Some(text) if is_valid(&text) => Some(text),
            Some(text) => self.reject(
                field,
                format!("`{}` is not {expected}", text.escape_debug()),
            ),
        }
    }

    /// A scalar as it was typed, checked by its type.
    pub fn parsed<T: FromStr<Err = String>>(&mut self, field: &Field<'_>) -> Option<T> {
        let text = field.node.as_typed().unwrap_or_default();
        self.filled(field, &text)?;
        text.parse()
            .map_err(|reason| self.reject::<()>(field, reason))
            .ok()
    }

    /// The same for a field that may be left out.
    pub fn optional<T: FromStr<Err = String>>(&mut self, field: &Field<'_>) -> Option<Option<T>> {
        match field.node.items() {
            [] => Some(None),
            [_] => self.parsed(field).map(Some),
            _ => self.reject(field, "expected one value"),
        }
    }

    /// Rejects a field whose value or key, `text`, still has a template's parameter.
    pub fn filled(&mut self, field: &Field<'_>, text: &str) -> Option<()> {
        if has_unfilled_parameter(text) {
            return self.reject(
                field,
                format!("`{text}` has an unfilled template parameter"),
            );
        }
        Some(())
    }

    /// One or more scalars that pass `is_valid`.
    pub fn texts(
        &mut self,
        field: &Field<'_>,
        expected: &str,
        is_valid: impl Fn(&str) -> bool,
    ) -> Option<Vec<String>> {
        if field.node.items().is_empty() {
            return self.reject(field, format!("missing or empty; expected {expected}"));
        }
        self.each(field, |source, item| source.text(item, expected, &is_valid))
    }

    /// Reads every item, even after a bad one.
    pub fn each<T>(
        &mut self,
        field: &Field<'_>,
        mut read: impl FnMut(&mut Self, &Field<'_>) -> Option<T>,
    ) -> Option<Vec<T>> {
        let items: Vec<_> = field.items().iter().map(|item| read(self, item)).collect();
        items.into_iter().collect()
    }

    /// Rejects a list or a mapping that is too long, before any work is spent on its items.
    pub fn at_most(&mut self, field: &Field<'_>, limit: usize) -> Option<()> {
        if field.node.items().len().max(field.node.entries().len()) > limit {
            return self.reject(field, format!("more than the limit of {limit} values"));
        }
        Some(())
    }

    /// For mappings in which a misspelt key would silently change what is granted.
    pub fn only_keys(&mut self, field: &Field<'_>, known: &[&str]) -> Option<()> {
        if !field.node.is_map() {
            return self.reject(
                field,
                format!("expected a mapping with {}", known.join(", ")),
            );
        }
        let mut result = Some(());
        for (_, unknown) in field
            .entries()
            .iter()
            .filter(|(key, _)| !known.contains(key))
        {
            result = self.reject(
                unknown,
                format!("unknown field; expected one of {}", known.join(", ")),
            );
        }
        result
    }
}
