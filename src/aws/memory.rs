//! The answers to reads, kept so that finding a stack and planning each of its resources share one
//! call.

use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use tokio::sync::OnceCell;

/// Account, action, subject and variant.
type Question = (String, &'static str, String, String);

#[derive(Default)]
pub struct Memory(RefCell<HashMap<Question, Rc<dyn Any>>>);

impl Memory {
    pub fn slot<T: 'static>(
        &self,
        account: &str,
        action: &'static str,
        subject: &str,
        variant: &str,
    ) -> Rc<OnceCell<T>> {
        let mut slots = self.0.borrow_mut();
        let slot = slots
            .entry((account.into(), action, subject.into(), variant.into()))
            .or_insert_with(|| Rc::new(OnceCell::<T>::new()));
        slot.clone().downcast().unwrap_or_default()
    }

    pub fn clear(&self) {
        self.0.borrow_mut().clear();
    }
}
