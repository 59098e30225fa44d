//! What only a write can tell, such as a new distribution's domain.
//!
//! A resource has `None` where it needs such a value. Once the value is there, it is filled in, and
//! the resource's writes are worked out again from the same inventory.

use crate::model::keys::PrivateKey;
use crate::model::login::ProvedLogin;
use crate::model::names::{AccessKind, AccessRef, ProviderArn};

#[derive(Clone, Default)]
pub struct Generated {
    pub accesses: Vec<AccessRef>,
    pub distribution: Option<NewDistribution>,
    pub key: Option<PrivateKey>,
    pub escrow_arn: Option<String>,
    pub login: Option<ProvedLogin>,
}

#[derive(Clone)]
pub struct NewDistribution {
    pub id: String,
    pub arn: String,
    /// That of its CloudFront domain.
    pub provider: ProviderArn,
}

impl Generated {
    pub fn access_id(&self, kind: AccessKind) -> Option<String> {
        self.accesses
            .iter()
            .find(|access| access.kind == kind)
            .map(|access| access.id.clone())
    }

    /// Each account has a provider of its own for a new domain.
    pub fn for_account(&self, account: &str) -> Self {
        let mut generated = self.clone();
        generated
            .distribution
            .iter_mut()
            .for_each(|new| new.provider.account = account.into());
        generated
    }

    pub fn provider(&self) -> Option<ProviderArn> {
        self.distribution.as_ref().map(|new| new.provider.clone())
    }
}

/// A value that was known all along stays.
pub fn fill<T>(slot: &mut Option<T>, generated: Option<T>) {
    *slot = slot.take().or(generated);
}
