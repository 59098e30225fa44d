//! Waiting until STS has forgotten a key. Nobody has published for how long it caches one.

use std::time::Duration;

use super::Revoker;
use crate::aws::Aws;
use crate::platform::cluster::Cluster;
use crate::resource::sts;
use crate::system::clock;
use crate::system::token::Token;
use credstrap_core::model::error::{Error, Kind, Result};
use credstrap_core::model::keys::{Milestone, PrivateKey};
use credstrap_core::model::time;
use credstrap_core::planner::revocation::{self, Probe};

const TITLE: &str = "Waiting for STS to forget the key";
const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// STS has many hosts, and each may have a cache of its own.
const REFUSALS_IN_A_ROW: usize = 5;

/// What can sign a token with the leaked key.
struct Signer<'a> {
    kid: &'a str,
    private: Option<&'a PrivateKey>,
    cluster: Option<&'a Cluster>,
}

enum Answer {
    Refused,
    NotRefused,
    NoToken,
}

impl Signer<'_> {
    async fn token(&self, probe: &Probe) -> Option<Token> {
        if let Some(key) = self.private {
            return Token::sign(key, &probe.issuer, &probe.subject, &probe.audience).ok();
        }
        let token = self.cluster?.any_token(&probe.audience).await.ok()?;
        (token.kid == self.kid && token.issuer == probe.issuer.to_string()).then_some(token)
    }

    async fn ask(&self, aws: &Aws, probes: &[Probe]) -> Answer {
        for probe in probes {
            let Some(token) = self.token(probe).await else {
                return Answer::NoToken;
            };
            for _ in 0..REFUSALS_IN_A_ROW {
                // With any other answer, STS may have taken the signature for genuine.
                if !sts::log_in(aws, &probe.role, &token)
                    .await
                    .is_err_and(|error| error.is("InvalidIdentityToken"))
                {
                    return Answer::NotRefused;
                }
            }
        }
        if probes.is_empty() {
            Answer::NoToken
        } else {
            Answer::Refused
        }
    }

    async fn ask_until(&self, aws: &Aws, probes: &[Probe], deadline: i64) -> Answer {
        loop {
            match self.ask(aws, probes).await {
                Answer::NotRefused if clock::now() < deadline => {
                    tokio::time::sleep(POLL_INTERVAL).await
                }
                answer => return answer,
            }
        }
    }
}

impl Revoker<'_> {
    /// Returns the Unix time until which the key may have logged in.
    pub(super) async fn await_forgetting(
        &mut self,
        private: Option<&PrivateKey>,
        cluster: Option<&Cluster>,
    ) -> Result<i64> {
        if let Some(time) = self.timeline.time_of(Milestone::StsRefusesKey) {
            return Ok(time);
        }
        let (view, journal) = (self.look_at_roles().await?, &self.job.journal);
        let (signer, probes) = (
            Signer {
                kid: &self.order.kid,
                private,
                cluster,
            },
            revocation::probes(&view.inventory),
        );
        let deadline = clock::now() + self.order.wait.as_secs().cast_signed();
        journal.log(format!(
            "{TITLE}, until {} at most",
            time::rfc3339(deadline)
        ));
        match journal
            .stage(TITLE, async {
                Ok(signer.ask_until(&view.aws, &probes, deadline).await)
            })
            .await?
        {
            Answer::Refused => Ok(self.reach(Milestone::StsRefusesKey).await),
            Answer::NoToken => self.wait_unproved().await,
            Answer::NotRefused => {
                let problem = Error::new(
                    Kind::Check,
                    "STS does not refuse the key yet, so new sessions may still begin",
                );
                self.left.push(problem.hint(
                    "run the same command again, which waits once more and cuts those off too",
                ));
                Ok(clock::now())
            }
        }
    }

    /// The wait counts from the key's removal, so a rerun does not begin it again.
    async fn wait_unproved(&mut self) -> Result<i64> {
        let (journal, wait) = (&self.job.journal, self.order.wait);
        let end = self.reach_once(Milestone::KeyRemoved).await + wait.as_secs().cast_signed();
        journal.warn(format!(
            "it is unproved that STS has forgotten the key, since nothing at hand signs with it. Sessions are cut off {} after its removal, at {} (--wait)",
            humantime::format_duration(wait),
            time::rfc3339(end)
        ));
        if let Some(waited) = self
            .timeline
            .time_of(Milestone::WaitedUnproved)
            .filter(|waited| *waited >= end)
        {
            return Ok(waited);
        }
        let rest = Duration::from_secs((end - clock::now()).try_into().unwrap_or_default());
        journal
            .stage(TITLE, async {
                tokio::time::sleep(rest).await;
                Ok(())
            })
            .await?;
        Ok(self.reach(Milestone::WaitedUnproved).await)
    }
}
