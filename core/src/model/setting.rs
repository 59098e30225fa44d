//! Leaving something out never revokes, so "no value" has two meanings.

#[derive(Clone, Debug, Default)]
pub enum Setting<T> {
    #[default]
    Keep,
    Set(T),
    Clear,
}

impl<T> Setting<T> {
    pub fn new(value: Option<T>, is_unset: bool) -> Self {
        value.map_or(if is_unset { Self::Clear } else { Self::Keep }, Self::Set)
    }

    pub fn value(&self) -> Option<&T> {
        if let Self::Set(value) = self {
            Some(value)
        } else {
            None
        }
    }

    pub fn is_kept(&self) -> bool {
        matches!(self, Self::Keep)
    }
}
