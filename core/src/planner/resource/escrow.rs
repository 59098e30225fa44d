//! The private key's copy in Secrets Manager.

use super::Converge;
use crate::model::change::{Action, Detail};
use crate::model::error::{Error, Result};
use crate::model::inventory::{Inventory, RELEASED, Secret, secret_name};
use crate::model::keys::PrivateKey;
use crate::model::names::StackName;
use crate::model::refusal::Refusal;
use crate::model::tags::{Tagging, mark};
use crate::model::{Fact, Setting};
use crate::planner::{Aspect, Diff, Edit, Generated, Phase, SecretEdit, Write};

pub const LABEL: &str = "escrowed key";
const DEFAULT_KMS_KEY: &str = "alias/aws/secretsmanager";

#[derive(Clone)]
pub struct Escrow {
    pub stack: StackName,
    pub key: EscrowedKey,
    /// The kid of a retired key that the secret may still hold.
    pub replaces: Option<String>,
    /// An ID, ARN or alias.
    pub kms_key: Setting<String>,
    pub tagging: Tagging,
}

#[derive(Clone)]
pub enum EscrowedKey {
    /// The secret's value is not to be read, so any will do.
    Any,
    /// The one that the run has yet to make.
    New,
    Known(PrivateKey),
}

impl Escrow {
    fn known_key(&self) -> Option<&PrivateKey> {
        if let EscrowedKey::Known(key) = &self.key {
            Some(key)
        } else {
            None
        }
    }

    fn write(&self, edit: SecretEdit) -> Write {
        Write::new(Edit::Secret(self.stack.clone(), edit)).about(Aspect::Settings)
    }

    /// The ARN of the wanted KMS key, if Secrets Manager can use it.
    fn kms_arn(&self, inventory: &Inventory) -> Result<Option<String>> {
        let (Some(key), region) = (self.kms_key.value(), &inventory.stack.region) else {
            return Ok(None);
        };
        let in_arn = key
            .strip_prefix("arn:")
            .and_then(|arn| arn.split(':').nth(2));
        let reason = match in_arn.filter(|named| *named != &**region) {
            Some(other) => format!("is in {other}"),
            None => match inventory
                .kms_keys
                .get(key)
                .unwrap_or(&Fact::NOT_ASKED)
                .known()?
            {
                None => "does not exist".into(),
                Some(live) if !live.is_enabled => format!("is not enabled ({})", live.state),
                Some(live) if !live.is_for_symmetric_encryption => {
                    "is not a symmetric encryption key".into()
                }
                Some(live) => return Ok(Some(live.arn.clone())),
            },
        };
        let hint = format!("pass an enabled symmetric key of {region} as --kms-key-id");
        Err(Refusal::Impossible
            .because(format!("the KMS key {key} {reason}"))
            .hint(hint))
    }

    fn compare(&self, inventory: &Inventory) -> Result<Diff> {
        let secret = inventory.escrow.known()?;
        let kms_arn = self.kms_arn(inventory)?;
        match secret {
            None => {
                let create = SecretEdit::Create {
                    key: self.known_key().cloned(),
                    kms_arn,
                    tags: self.tagging.for_new(),
                };
                Ok(Diff::create(self.write(create)))
            }
            Some(secret) if secret.is_ours(&self.stack) => {
                Ok(self.update(secret, kms_arn.as_deref()))
            }
            Some(_) => {
                let name = secret_name(&self.stack);
                let stack = &self.stack;
                let problem = format!("the secret {name} exists and has no owner tag of {stack}");
                Err(Refusal::NotOurs
                    .because(problem)
                    .hint("choose another --name"))
            }
        }
    }

    fn update(&self, secret: &Secret, kms_arn: Option<&str>) -> Diff {
        let held = secret.key.as_ref().map(|key| key.public.kid());
        let ours = self.known_key().map(|key| key.public.kid());
        if held.is_some() && held != ours && held != self.replaces {
            return Diff::fault(Error::overtaken(format!(
                "the secret {}",
                secret_name(&self.stack)
            )));
        }
        let mut diff = Diff {
            whole: secret.is_released().then_some(Action::Create),
            ..Diff::default()
        };
        if secret.scheduled_for_deletion {
            diff = diff.with(
                self.write(SecretEdit::Restore)
                    .details([Detail::note("its deletion is cancelled")]),
            );
        }
        let resets = matches!(self.kms_key, Setting::Clear) || secret.is_released();
        let present = secret.kms_key.as_deref().unwrap_or(DEFAULT_KMS_KEY);
        if let Some(kms_key) = kms_arn
            .or(resets.then_some(DEFAULT_KMS_KEY))
            .filter(|wanted| *wanted != present)
        {
            let encrypt = self.write(SecretEdit::Encrypt(kms_key.into()));
            diff = diff.with(encrypt.details([Detail::gain(format!("KMS key {kms_key}"))]));
        }
        let lacks_key = match self.key {
            EscrowedKey::Any => secret.version.is_none() || secret.is_released(),
            EscrowedKey::New | EscrowedKey::Known(_) => held.is_none() || held != ours,
        };
        if lacks_key {
            let value = SecretEdit::Value {
                key: self.known_key().cloned(),
                replaced_version: secret.version.clone(),
            };
            diff = diff.with(
                self.write(value)
                    .details([Detail::gain("the signing key")])
                    .rereading(),
            );
        }
        // Last: while the tag is there, no run mistakes the old value for this stack's key.
        let mut tagging = self.tagging.clone().marked(RELEASED, None);
        if secret.is_released() {
            // Those were the earlier stack's keys.
            tagging = tagging.marked(mark::RETIRED, None);
        }
        let tags = tagging.diff(&secret.tags);
        diff.retagging(tags, |change| {
            Edit::Secret(self.stack.clone(), SecretEdit::Tags(change))
        })
    }
}

impl Converge for Escrow {
    fn phase(&self) -> Phase {
        Phase::Escrow
    }

    fn label(&self) -> String {
        LABEL.into()
    }

    fn diff(&self, inventory: &Inventory) -> Diff {
        self.compare(inventory)
            .unwrap_or_else(|fault| Diff::default().refusing(Aspect::Settings, fault))
    }

    fn is_waiting(&self) -> bool {
        matches!(self.key, EscrowedKey::New)
    }

    fn fill(&mut self, generated: &Generated) {
        if let (EscrowedKey::New, Some(key)) = (&self.key, &generated.key) {
            self.key = EscrowedKey::Known(key.clone());
        }
    }
}
