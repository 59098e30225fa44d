//! An account as the files in `testdata/inventories` describe it. The stack is `prod`, and keys go
//! by their index.

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::hiding;
use crate::model::Fact;
use crate::model::documents::{self, DISCOVERY, KEYS, RETIRED_KEYS};
use crate::model::host::testing::{ACCOUNT, empty_account, owner_tags, stack};
use crate::model::inventory::*;
use crate::model::names::{AUDIENCES, AccessKind, AccessRef, IDENTITY_PREFIX, Issuer, role};
use crate::model::policy::{Policy, trust};
use crate::model::tags::{Tags, mark};
use crate::model::testing::key;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Fixture {
    pub bucket: Option<Bucket>,
    /// The ID of the stack's origin access identity.
    pub identity: Option<String>,
    pub distributions: Vec<Distribution>,
    pub providers: BTreeMap<Issuer, Provider>,
    /// By the namespace of the request that each is for.
    pub roles: BTreeMap<String, Role>,
    /// Names from [`hiding::facts`].
    pub unreadable: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Bucket {
    pub block: Block,
    pub policy: Vec<Statement>,
    pub folders: BTreeMap<String, Folder>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Block {
    #[default]
    None,
    Acls,
    All,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Statement {
    /// `anyone`, or an identity's ID.
    pub reader: String,
    pub sid: Option<String>,
    pub objects: Option<String>,
    pub condition: Option<Value>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Folder {
    pub issuer: Option<String>,
    pub keys: Option<Vec<usize>>,
    pub retired: Option<Vec<usize>>,
    pub public_acls: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Distribution {
    pub id: String,
    pub domain: String,
    pub path: String,
    pub disabled: bool,
    pub theirs_with_identity: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Provider {
    pub untagged: bool,
    pub migration: Option<String>,
    pub audiences: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Role {
    /// The issuers through which it admits its namespace's `operator`.
    pub trusts: Vec<Issuer>,
    pub more_accounts: Vec<String>,
}

/// Each file's name without its extension, and its content.
pub fn all() -> Vec<(String, Fixture)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/inventories");
    let mut paths: Vec<_> = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.retain(|path| {
        path.extension()
            .is_some_and(|extension| extension == "yaml")
    });
    paths.sort();
    let read =
        |path: &Path| serde_saphyr::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
    paths
        .iter()
        .map(|path| (path.file_stem().unwrap().display().to_string(), read(path)))
        .collect()
}

pub fn named(name: &str) -> Fixture {
    all().into_iter().find(|(stem, _)| stem == name).unwrap().1
}

pub fn role_name(namespace: &str) -> String {
    format!("prod-{namespace}-aws")
}

impl Fixture {
    /// As a command would read it.
    pub fn seen(&self, truth: &Inventory) -> Inventory {
        self.unreadable
            .iter()
            .fold(truth.clone(), |so_far, fact| hiding::hidden(&so_far, fact))
    }

    /// With every fact known.
    pub fn truth(&self) -> Inventory {
        let mut inventory = empty_account(&stack());
        if let Some(bucket) = &self.bucket {
            *inventory.bucket_mut(&stack().bucket().name) = bucket.live();
        }
        inventory
            .cloudfront
            .accesses
            .extend(self.identity.as_deref().map(identity));
        inventory.cloudfront.distributions = self
            .distributions
            .iter()
            .map(|it| it.live(self.identity.as_deref()))
            .collect();
        for (issuer, provider) in &self.providers {
            inventory
                .providers
                .insert(issuer.clone(), Fact::Present(provider.live()));
        }
        for (namespace, role) in &self.roles {
            let live = role.live(namespace, &inventory);
            inventory
                .roles
                .insert(role_name(namespace), Fact::Present(live));
            *inventory.policies_mut(&role_name(namespace)) = RolePolicies {
                own: Fact::Present(allowed()),
                ..RolePolicies::NONE
            };
        }
        relist(&mut inventory);
        inventory
    }
}

/// Brings the listings up to date, and looks up each provider that something leads to.
pub fn relist(inventory: &mut Inventory) {
    let roles = inventory.seen_roles().map(|role| role.summary.clone());
    inventory.role_listing = Fact::Present(Rc::new(RoleListing::of_all(roles)));
    let providers = inventory
        .providers
        .iter()
        .filter(|(_, fact)| fact.is_present());
    inventory.provider_listing = Fact::Present(Rc::new(
        providers.map(|(issuer, _)| issuer.clone()).collect(),
    ));
    let domains = inventory
        .cloudfront
        .distributions
        .iter()
        .map(LiveDistribution::issuer);
    let hints: Vec<_> = domains
        .chain(inventory.located().trusted)
        .chain([stack().bucket().folder("").s3_issuer()])
        .collect();
    for issuer in hints {
        inventory.providers.entry(issuer).or_insert(Fact::Absent);
    }
}

/// What each request asks for.
pub fn allowed() -> Policy {
    Policy::of([json!({"Effect": "Allow", "Action": "ec2:DescribeInstances", "Resource": "*"})])
}

fn identity(id: &str) -> AccessRef {
    AccessRef {
        kind: AccessKind::Identity,
        id: id.into(),
    }
}

impl Bucket {
    fn live(&self) -> LiveBucket {
        let objects: BTreeMap<_, _> = self
            .folders
            .iter()
            .flat_map(|(path, folder)| folder.objects(path))
            .collect();
        let listing = Listing {
            keys: objects.keys().cloned().collect(),
            is_cut: false,
        };
        let statements = self.policy.iter().map(Statement::to_json);
        LiveBucket {
            listings: [(String::new(), Fact::Present(listing))].into(),
            tags: Fact::Present(owner_tags()),
            policy: (!self.policy.is_empty())
                .then(|| Policy::of(statements))
                .into(),
            block: match self.block {
                Block::None => Fact::Absent,
                Block::Acls => Fact::Present(BlockFlags {
                    block_public_acls: true,
                    ignore_public_acls: true,
                    ..BlockFlags::default()
                }),
                Block::All => Fact::Present(BlockFlags::ALL),
            },
            objects,
            ..LiveBucket::missing()
        }
    }
}

impl Statement {
    fn to_json(&self) -> Value {
        let principal = match self.reader.as_str() {
            "anyone" => json!("*"),
            id => json!({"AWS": format!("{IDENTITY_PREFIX}{id}")}),
        };
        let resource = format!(
            "{}/{}",
            stack().bucket().arn(),
            self.objects.as_deref().unwrap_or("*")
        );
        let mut statement = json!({"Effect": "Allow", "Principal": principal,
            "Action": "s3:GetObject", "Resource": resource});
        if let Some(sid) = &self.sid {
            statement["Sid"] = json!(sid);
        }
        if let Some(condition) = &self.condition {
            statement["Condition"] = condition.clone();
        }
        statement
    }
}

impl Folder {
    fn objects(&self, path: &str) -> Vec<(String, Fact<Object>)> {
        let key_set = |indexes: &Vec<usize>| json!({"keys": Value::from_iter(indexes.iter().map(|index| key(*index).public.jwk()))});
        let bodies = [
            (
                DISCOVERY,
                self.issuer
                    .as_ref()
                    .map(|issuer| documents::discovery(issuer, &["RS256"].into())),
            ),
            (KEYS, self.keys.as_ref().map(key_set)),
            (RETIRED_KEYS, self.retired.as_ref().map(key_set)),
        ];
        let object = |body: Value| Object {
            body: body.to_string().into(),
            tags: Fact::Present(owner_tags()),
            public_acl: self.public_acls.then_some(()).into(),
            ..Object::default()
        };
        let folder = stack().bucket().folder(path);
        bodies
            .into_iter()
            .filter_map(|(name, body)| Some((folder.key(name), Fact::Present(object(body?)))))
            .collect()
    }
}

impl Distribution {
    fn live(&self, our_identity: Option<&str>) -> LiveDistribution {
        let is_ours = self.theirs_with_identity.is_none();
        LiveDistribution {
            id: self.id.clone(),
            arn: format!("arn:aws:cloudfront::{ACCOUNT}:distribution/{}", self.id),
            domain: self.domain.clone(),
            enabled: !self.disabled,
            deployed: true,
            origins: vec![stack().bucket().host()],
            origin_path: self.path.clone(),
            access: self
                .theirs_with_identity
                .as_deref()
                .or(our_identity)
                .map(identity),
            tags: Fact::Present(if is_ours { owner_tags() } else { Tags::new() }),
            ..LiveDistribution::default()
        }
    }
}

impl Provider {
    fn live(&self) -> LiveProvider {
        let mut tags = if self.untagged {
            Tags::new()
        } else {
            owner_tags()
        };
        tags.extend(
            self.migration
                .clone()
                .map(|text| (mark::MIGRATION.into(), text)),
        );
        let audiences = self
            .audiences
            .clone()
            .unwrap_or(AUDIENCES.map(String::from).into());
        LiveProvider {
            audiences,
            tags,
            created: None,
        }
    }
}

impl Role {
    fn live(&self, namespace: &str, inventory: &Inventory) -> LiveRole {
        let accounts = ["operator"]
            .into_iter()
            .chain(self.more_accounts.iter().map(String::as_str));
        let subjects: Vec<_> = accounts
            .map(|account| format!("system:serviceaccount:{namespace}:{account}"))
            .collect();
        let mut policy = Policy::default();
        for issuer in &self.trusts {
            policy = trust::with_subjects(&policy, &inventory.provider_arn(issuer), &[], &subjects);
        }
        let arn = format!("arn:aws:iam::{ACCOUNT}:role/{}", role_name(namespace))
            .parse()
            .unwrap();
        let description = role::description(&format!("{namespace}/aws").parse().unwrap());
        let summary = RoleSummary::described(arn, policy, Some(&description), 0);
        LiveRole {
            summary,
            tags: owner_tags(),
            boundary: None,
            last_used: None,
        }
    }
}
