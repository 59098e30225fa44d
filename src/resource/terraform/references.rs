//! Where a description has a value that only an apply can tell, the module has a reference.

use serde_json::Value;

use super::hcl;

/// Texts, each with the expression that takes its place. An earlier one may contain a later one.
#[derive(Clone, Default)]
pub struct References(Vec<(String, String)>);

impl References {
    pub fn with(mut self, text: impl ToString, expression: impl AsRef<str>) -> Self {
        self.0
            .push((text.to_string(), format!("${{{}}}", expression.as_ref())));
        self
    }

    /// In ARNs, where alone its name is sure to mean it.
    pub fn with_partition(mut self, partition: &str) -> Self {
        self.0.push((
            format!("arn:{partition}:"),
            "arn:${local.partition}:".into(),
        ));
        self
    }

    pub fn then(mut self, later: &Self) -> Self {
        self.0.extend(later.0.iter().cloned());
        self
    }

    pub fn quoted(&self, text: &str) -> String {
        self.fill(hcl::quoted(text))
    }

    /// For a heredoc.
    pub fn document(&self, document: &Value) -> String {
        self.fill(hcl::literal(&format!("{document:#}")))
    }

    fn fill(&self, template: String) -> String {
        self.0.iter().fold(template, |template, (text, reference)| {
            template.replace(text, reference)
        })
    }
}
