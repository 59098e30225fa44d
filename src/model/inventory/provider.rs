//! An IAM OIDC provider, as AWS has it.

use crate::model::names::AUDIENCES;
use crate::model::tags::Tags;

#[derive(Clone, Debug, Default)]
pub struct LiveProvider {
    pub audiences: Vec<String>,
    pub tags: Tags,
    /// Unix time.
    pub created: Option<i64>,
}

impl LiveProvider {
    pub fn missing_audiences(&self) -> impl Iterator<Item = &'static str> {
        AUDIENCES
            .into_iter()
            .filter(|wanted| !self.audiences.iter().any(|live| live == wanted))
    }
}
