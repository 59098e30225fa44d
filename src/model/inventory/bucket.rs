//! Buckets and objects, as S3 has them.

use std::collections::HashMap;
use std::time::SystemTime;

use crate::model::tags::Tags;

#[derive(Clone, Debug, Default)]
pub struct Object {
    pub body: Vec<u8>,
    pub etag: Option<String>,
    pub modified: Option<SystemTime>,
    pub metadata: HashMap<String, String>,
    /// `None` if they cannot be read.
    pub tags: Option<Tags>,
}
