//! Real logins to AWS. Every command that tries one does it here.

use std::time::Duration;

use futures::future::join_all;

use crate::aws::{Aws, Backoff};
use crate::platform::cluster::Cluster;
use crate::resource::sts;
use crate::system::token::Token;
use credstrap_core::model::documents::MAX_AGE;
use credstrap_core::model::error::Result;
use credstrap_core::model::login::{Expectation, LoginTry, TokenSource, Trial};
use credstrap_core::model::names::RoleArn;
use credstrap_core::model::{Fact, FailedRead};

/// A new role, trust or key takes a moment to reach STS.
const PROPAGATION_PATIENCE: Duration = Duration::from_secs(30);
/// For as long as STS may keep the key set, with a minute to spare. A signed token is still taken
/// then, since STS tolerates five minutes beyond its expiry.
const NEW_KEY_PATIENCE: Duration = Duration::from_secs(MAX_AGE.cast_unsigned() + 60);
const REFUSALS_IN_A_ROW: usize = 5;

/// Where tokens can come from.
#[derive(Clone, Copy)]
pub struct TokenSources<'a> {
    pub cluster: Option<&'a Cluster>,
    pub given: Option<&'a Token>,
}

/// In the order of the tries.
pub async fn make_all(
    aws: &Aws,
    sources: TokenSources<'_>,
    tries: &[LoginTry],
) -> Vec<Fact<Trial>> {
    join_all(
        tries
            .iter()
            .map(|tried| Box::pin(make(aws, sources, tried))),
    )
    .await
}

/// Absent if there is no such token.
pub async fn make(aws: &Aws, sources: TokenSources<'_>, tried: &LoginTry) -> Fact<Trial> {
    match sources.token(&tried.token).await {
        Ok(Some(token)) => Fact::Present(settled(aws, tried, &token).await),
        Ok(None) => Fact::Absent,
        Err(error) => Fact::failed(error),
    }
}

impl TokenSources<'_> {
    /// For tokens that credstrap signs itself.
    pub const NONE: Self = Self {
        cluster: None,
        given: None,
    };
    async fn token(self, source: &TokenSource) -> Result<Option<Token>> {
        match (source, self.cluster) {
            (TokenSource::Signed(key, claims), _) => Token::sign(key, claims).map(Some),
            (TokenSource::Unsigned(claims), _) => Ok(Token::unsigned(claims)),
            (TokenSource::Given(_), _) => Ok(self.given.cloned()),
            (
                TokenSource::Cluster {
                    subject,
                    audience,
                    issuer,
                },
                Some(cluster),
            ) => {
                let token = cluster.token_for_subject(subject, audience).await?;
                Ok(token.filter(|token| {
                    issuer
                        .as_ref()
                        .is_none_or(|it| token.issuer == it.to_string())
                }))
            }
            (TokenSource::ClusterIfItSigns(claims), Some(cluster)) => {
                let token = cluster.any_token(&claims.audience).await?;
                let is_it = claims.kid.as_ref() == Some(&token.kid)
                    && token.issuer == claims.issuer.to_string();
                Ok(is_it.then_some(token))
            }
            (TokenSource::Cluster { .. } | TokenSource::ClusterIfItSigns(_), None) => Ok(None),
        }
    }
}

/// Tries as often as the expectation calls for, and returns the last answer.
async fn settled(aws: &Aws, tried: &LoginTry, token: &Token) -> Trial {
    let mut backoff = Backoff::start();
    let mut count = 0;
    loop {
        let trial = once(aws, &tried.role, token).await;
        count += 1;
        let tries_again = match tried.expects {
            Expectation::AnyAnswer => false,
            Expectation::Refusal => trial.refuses_the_token() && count < REFUSALS_IN_A_ROW,
            expects => {
                let awaits_the_key =
                    expects == Expectation::AcceptanceOfANewKey && trial.refuses_the_token();
                let patience = if awaits_the_key {
                    NEW_KEY_PATIENCE
                } else {
                    PROPAGATION_PATIENCE
                };
                trial.may_yet_be_accepted(expects) && backoff.again_within(patience).await
            }
        };
        if !tries_again {
            return trial;
        }
    }
}

/// The credentials are dropped unread.
pub(super) async fn once(aws: &Aws, role: &RoleArn, token: &Token) -> Trial {
    match sts::log_in(aws, role, token).await {
        Ok(()) => Trial::Accepted,
        Err(error) if error.is_final() || error.is("IDPCommunicationError") => Trial::Refused {
            by_the_role: error.is("AccessDenied"),
            code: error.code.to_string(),
            text: error.reason(),
        },
        Err(error) => Trial::NotMade(FailedRead::failed(error.into())),
    }
}
