//! A value that one step of a run makes and later steps need, such as a new distribution's domain.

use std::cell::OnceCell;
use std::rc::Rc;

use super::error::{Error, Kind, Result};

/// Clones share the value.
#[derive(Clone, Debug)]
pub struct Late<T>(Rc<OnceCell<T>>);

impl<T> Default for Late<T> {
    fn default() -> Self {
        Self::new(None)
    }
}

impl<T> Late<T> {
    pub fn new(known: Option<T>) -> Self {
        Self(Rc::new(known.map(OnceCell::from).unwrap_or_default()))
    }

    pub fn get(&self) -> Option<&T> {
        self.0.get()
    }

    /// For a step that runs after the one that makes the value.
    pub fn need(&self) -> Result<&T> {
        self.get().ok_or_else(|| Error::new(Kind::Aws, "AWS did not describe what an earlier step made"))
    }

    /// The first value stays.
    pub fn set(&self, value: T) {
        self.0.get_or_init(|| value);
    }
}
