//! YAML as a tree that remembers its lines, read as Kubernetes reads it and within bounds.

use std::fmt;
use std::ops::Range;

use serde::de::{self, Deserialize, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::Spanned;

const INVISIBLE: [char; 4] = ['\u{a0}', '\u{202f}', '\u{200b}', '\u{feff}'];

#[derive(Clone, Debug, Default)]
pub struct Node {
    /// The line of the node's key, or else of the node.
    pub line: Option<u64>,
    pub content: Content,
    /// Where its key and its value stand in the text, if YAML reads them as something other than
    /// text.
    places: [Option<Range<usize>>; 2],
    /// How such a value was typed.
    typed: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub enum Content {
    #[default]
    Null,
    Scalar(Value),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

static NULL: Node = Node {
    line: None,
    content: Content::Null,
    places: [None, None],
    typed: None,
};

impl Node {
    /// The value of a key; null if there is none.
    pub fn get(&self, key: &str) -> &Self {
        self.entries()
            .iter()
            .find(|(name, _)| name == key)
            .map_or(&NULL, |(_, node)| node)
    }

    pub fn entries(&self) -> &[(String, Self)] {
        if let Content::Map(entries) = &self.content {
            entries
        } else {
            &[]
        }
    }

    /// The items of a list. Anything else counts as a list of one.
    pub fn items(&self) -> &[Self] {
        match &self.content {
            Content::Null => &[],
            Content::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Null)
    }

    pub fn is_map(&self) -> bool {
        matches!(self.content, Content::Map(_))
    }

    /// A scalar's text, also out of a list of one.
    pub fn text(&self) -> Option<String> {
        match self.items() {
            [
                Self {
                    content: Content::Scalar(value),
                    ..
                },
            ] => super::json::texts(value).next(),
            _ => None,
        }
    }

    /// Like [`Self::text`], but `0042`, `1.10` and `no` stay so.
    pub fn as_typed(&self) -> Option<String> {
        match self.items() {
            [one] => one.typed.clone().or_else(|| one.text()),
            _ => None,
        }
    }

    fn recall_typing(&mut self, text: &str) {
        let typed = |place: &Option<Range<usize>>| Some(text.get(place.clone()?)?.to_string());
        self.typed = typed(&self.places[1]).filter(|_| !self.is_null());
        match &mut self.content {
            // As a number, `004400550066` would be written back as another text.
            Content::Scalar(value @ Value::Number(_)) => {
                let canonical = value.to_string();
                if let Some(typed) = self.typed.clone().filter(|typed| *typed != canonical) {
                    *value = Value::String(typed);
                }
            }
            Content::List(items) => items.iter_mut().for_each(|item| item.recall_typing(text)),
            Content::Map(entries) => {
                for (key, node) in entries {
                    *key = typed(&node.places[0]).unwrap_or(std::mem::take(key));
                    node.recall_typing(text);
                }
            }
            _ => {}
        }
    }

    pub fn to_json(&self) -> Value {
        match &self.content {
            Content::Null => Value::Null,
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Map(entries) => entries
                .iter()
                .map(|(key, node)| (key.clone(), node.to_json()))
                .collect(),
        }
    }
}

/// The documents of a file that are not empty.
pub fn parse(text: &str) -> Result<Vec<Node>, String> {
    // YAML allows a byte-order mark before each document, and joined files have one there.
    let text = &text
        .trim_start_matches('\u{feff}')
        .replace("\n\u{feff}", "\n");
    let options = serde_saphyr::options! {
        with_snippet: false,
        reject_unsupported_tags: true,
        budget: serde_saphyr::budget! {
            max_documents: 10_000,
            max_total_scalar_bytes: 16 << 20,
            enforce_alias_anchor_ratio: false,
        },
    };
    match serde_saphyr::from_str_multiple_with_options::<Node, Vec<_>>(text, options) {
        Ok(mut documents) => {
            documents
                .iter_mut()
                .for_each(|document| document.recall_typing(text));
            Ok(documents
                .into_iter()
                .filter(|document| !document.is_null())
                .collect())
        }
        Err(error) if error.budget_breach().is_some() => {
            let line = error
                .location()
                .map(|at| format!(" at line {}", at.line()))
                .unwrap_or_default();
            Err(format!("its size, nesting or aliases pass the limit{line}"))
        }
        Err(error) => Err(
            error.render_with_formatter(&serde_saphyr::UserMessageFormatter) + likely_cause(text),
        ),
    }
}

/// What editors and web pages do to YAML, which the parser's messages do not name.
fn likely_cause(text: &str) -> &'static str {
    if text.lines().any(|line| line.starts_with("```")) {
        "; remove the Markdown ``` lines"
    } else if text
        .lines()
        .any(|line| line.trim_start_matches(' ').starts_with('\t'))
    {
        "; YAML is indented with spaces, not tabs"
    } else if text.contains(INVISIBLE) {
        "; the file has non-breaking or zero-width spaces"
    } else {
        ""
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value, defined, .. } = Spanned::deserialize(deserializer)?;
        let bytes = defined.span().byte_offset().zip(defined.span().byte_len());
        let place = bytes.map(|(start, length)| start as usize..(start + length) as usize);
        let place = place.filter(|_| match &value {
            Content::Null => true,
            Content::Scalar(value) => !value.is_string(),
            Content::List(_) | Content::Map(_) => false,
        });
        Ok(Self {
            line: Some(defined.line()),
            content: value,
            places: [None, place],
            typed: None,
        })
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ContentVisitor)
    }
}

struct ContentVisitor;

macro_rules! visit_scalars {
    ($($method:ident: $kind:ty),+) => {$(
        fn $method<E>(self, value: $kind) -> Result<Content, E> {
            Ok(Content::Scalar(value.into()))
        }
    )+};
}

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = Content;

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("YAML without custom tags")
    }

    fn visit_unit<E>(self) -> Result<Content, E> {
        Ok(Content::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Content, A::Error> {
        std::iter::from_fn(|| sequence.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Content::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Content, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, value)) = map.next_entry::<Node, Node>()? {
            // A bare `Null` is one of IAM's operators. It gets its spelling back with the other
            // keys.
            let name = key
                .text()
                .or(key.is_null().then(String::new))
                .ok_or_else(|| {
                    de::Error::custom("a key is not text (an unfilled {{ template }}?)")
                })?;
            // Pasted as indentation, they silently move a field out of its parent.
            if name.contains(INVISIBLE) {
                let name = name.escape_default();
                return Err(de::Error::custom(format!(
                    "the key `{name}` has an invisible character"
                )));
            }
            entries.push((
                name,
                Node {
                    line: key.line,
                    places: [key.places[1].clone(), value.places[1].clone()],
                    ..value
                },
            ));
        }
        Ok(Content::Map(entries))
    }
}

/// The objects in a document, out of any `kind: List`.
pub fn objects(document: &Node) -> Vec<&Node> {
    let is_list_kind = document
        .get("kind")
        .text()
        .is_some_and(|kind| kind.ends_with("List"));
    match &document.content {
        Content::List(items) => items.iter().flat_map(objects).collect(),
        _ if is_list_kind => document
            .get("items")
            .items()
            .iter()
            .flat_map(objects)
            .collect(),
        _ => vec![document],
    }
}
