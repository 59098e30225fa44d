//! Which pods can take over the account, through the roles that they can log in to.

use super::{Findings, policies};
use crate::model::Fact;
use crate::model::cluster::Pod;
use crate::model::host::Located;
use crate::model::host::prizes::{self, IssuerParts};
use crate::model::inventory::{Holdings, Inventory, RoleSummary, Survey};
use crate::model::names::{AUDIENCES, Issuer, Stack};
use crate::model::policy::effective::Effective;
use crate::model::policy::powers::{self, Power, Prizes, Reach};
use crate::model::policy::{Policy, trust};
use crate::model::{ShellLine, join};
use crate::planner::resource::role::SECOND_POLICY;
use crate::report::finding::{Concern, Distinction, Severity};
use crate::shell;
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};

/// More would bury the path. JSON has them all.
const PODS_TO_NAME: usize = 10;

/// Those of the cluster that `--kubeconfig` names.
pub struct RunningPods {
    pub issuer: Issuer,
    pub pods: Vec<Pod>,
}

/// A role that pods can log in to.
struct Reachable<'a> {
    holdings: Holdings<'a>,
    stack: Option<&'a Stack>,
    /// That of its stack, if it is that stack's own role.
    owner: Option<&'a Inventory>,
}

struct Judge<'a> {
    parts: &'a IssuerParts,
    stronger_roles: Vec<&'a RoleSummary>,
    /// Those that hold the issuers' buckets.
    inventories: Vec<&'a Inventory>,
    running: Option<&'a RunningPods>,
    /// By a role's ARN, the places of its `foreign-policy` findings.
    foreign: BTreeMap<String, Vec<usize>>,
}

/// It follows the check of the roles' policies, whose findings it adds to.
pub fn check_account(report: &mut Findings, survey: &Survey, running: Option<&RunningPods>) {
    let mut parts: IssuerParts = survey
        .stacks
        .iter()
        .flat_map(|it| it.located().issuer_parts())
        .collect();
    let mut reachable: Vec<_> = survey.stacks.iter().flat_map(own_roles).collect();
    let mut only_named = Vec::new();
    if let Some(others) = &survey.others {
        let folders = survey
            .strays
            .values()
            .filter_map(|stray| Some(&stray.source.as_ref()?.folder));
        let here = folders.filter(|folder| !others.bucket(&folder.bucket.name).policy.is_unasked());
        parts.extend(here.flat_map(|folder| prizes::of_folder(folder, others)));

        let issuers = survey.cluster_issuers();
        for role in others.seen_roles() {
            let holdings = others.holdings(role);
            match role
                .summary
                .providers
                .iter()
                .find_map(|provider| issuers.get(&provider.issuer))
            {
                Some(stack) => reachable.push(Reachable {
                    holdings,
                    stack: *stack,
                    owner: None,
                }),
                None => only_named.push(holdings),
            }
        }
        report.turn_to(None);
        let of_named = only_named.iter().flat_map(|it| &it.unread);
        for read in others
            .roles
            .values()
            .filter_map(Fact::unknown)
            .chain(of_named)
        {
            report.unreadable("a role that pods can reach", read);
        }
    }
    let all: Vec<_> = reachable
        .iter()
        .map(|it| &it.holdings)
        .chain(&only_named)
        .collect();
    let mut judge = Judge::new(
        report,
        &parts,
        survey.stacks.iter().chain(&survey.others).collect(),
        running,
    );
    judge.stronger_roles = stronger_roles(&all, &parts);
    for role in &reachable {
        report.turn_to(role.stack);
        note_what_is_unseen(
            report,
            role,
            judge
                .powers_of(&role.holdings, &role.holdings.effective())
                .is_empty(),
        );
        judge.check(report, role);
    }
}

/// For `verify`: the stack's own roles against its own issuer, as far as they were read.
pub fn check_stack(report: &mut Findings, stack: &Located<'_>) {
    let parts = stack.issuer_parts();
    let judge = Judge::new(report, &parts, vec![stack.inventory], None);
    own_roles(stack.inventory).for_each(|role| judge.check(report, &role));
    report
        .all
        .retain(|finding| finding.severity >= Severity::High);
}

fn own_roles(inventory: &Inventory) -> impl Iterator<Item = Reachable<'_>> {
    let stack = Some(&inventory.stack);
    inventory.our_roles().map(move |role| Reachable {
        holdings: inventory.holdings(role),
        stack,
        owner: Some(inventory),
    })
}

/// Those that some role names, and that have a power. Reaching one is a power too, so this takes rounds.
fn stronger_roles<'a>(all: &[&Holdings<'a>], parts: &IssuerParts) -> Vec<&'a RoleSummary> {
    let named: BTreeSet<_> = all
        .iter()
        .flat_map(|it| powers::named_roles(&it.effective()))
        .collect();
    let patterns: Vec<_> = named
        .iter()
        .map(|it| wildmatch::WildMatch::new(it))
        .collect();
    let mut open: Vec<_> = all
        .iter()
        .filter(|it| patterns.iter().any(|arn| arn.matches(&it.role.summary.arn)))
        .collect();
    let mut stronger = Vec::new();
    loop {
        let has_a_power = |role: &mut &&Holdings<'a>| {
            let prizes = Prizes {
                of_issuers: parts,
                stronger_roles: &stronger,
                own_policies: &role.managed,
            };
            !powers::of(&role.effective(), prizes).is_empty()
        };
        let found: Vec<_> = open
            .extract_if(.., has_a_power)
            .map(|it| &it.role.summary)
            .collect();
        if found.is_empty() {
            return stronger;
        }
        stronger.extend(found);
    }
}

/// A boundary only takes away, so an unread one matters only to a role that has a power without it.
fn note_what_is_unseen(
    report: &mut Findings,
    Reachable { holdings, .. }: &Reachable<'_>,
    seems_harmless: bool,
) {
    let arn = &holdings.role.summary.arn;
    for read in holdings
        .unread
        .iter()
        .chain(holdings.unread_boundary.iter().filter(|_| !seems_harmless))
    {
        report.unreadable(arn, read);
    }
    let people = join(powers::named_people(&holdings.effective()));
    if !people.is_empty() {
        report.unchecked.push(format!(
            "{arn} may change {people}, and what users and groups can do is not read"
        ));
    }
}

impl<'a> Judge<'a> {
    fn new(
        report: &Findings,
        parts: &'a IssuerParts,
        inventories: Vec<&'a Inventory>,
        running: Option<&'a RunningPods>,
    ) -> Self {
        let mut foreign = BTreeMap::<_, Vec<_>>::new();
        for (place, finding) in report
            .all
            .iter()
            .enumerate()
            .filter(|(_, it)| it.id == Concern::ForeignPolicy)
        {
            foreign
                .entry(finding.resource.clone())
                .or_default()
                .push(place);
        }
        Self {
            parts,
            stronger_roles: Vec::new(),
            inventories,
            running,
            foreign,
        }
    }

    fn powers_of(&self, holdings: &Holdings<'_>, role: &Effective<'_>) -> Vec<Power> {
        powers::of(
            role,
            Prizes {
                of_issuers: self.parts,
                stronger_roles: &self.stronger_roles,
                own_policies: &holdings.managed,
            },
        )
    }

    /// With what only the chosen policies allow, and what any denies.
    fn powers_by(&self, holdings: &Holdings<'_>, is_chosen: impl Fn(&str) -> bool) -> Vec<Power> {
        let (chosen, others): (Vec<_>, Vec<_>) = holdings
            .policies
            .iter()
            .partition(|(name, _)| is_chosen(name));
        let role = Effective::of(
            &holdings.role.summary.arn,
            chosen.iter().map(|it| &it.1),
            holdings.boundary.as_ref(),
        );
        self.powers_of(
            holdings,
            &role.also_denied_by(others.iter().map(|it| &it.1)),
        )
    }

    fn check(&self, report: &mut Findings, role: &Reachable<'_>) {
        let holdings = &role.holdings;
        let summary = &holdings.role.summary;
        let all = self.powers_by(holdings, |_| true);
        if all.is_empty() || holdings.unread_boundary.is_some() {
            return;
        }
        let mut powers = self.beside_foreign_policies(report, holdings, all);
        let is_a_requests =
            |name: &str| role.owner.is_none() || [summary.name(), SECOND_POLICY].contains(&name);
        let mut of_openshift = self.powers_by(holdings, is_a_requests);
        of_openshift.retain(|power| power.is_usual_for_openshift() && serves_openshift(role));
        let is_openshifts = |power: &Power| of_openshift.contains(power);
        powers.sort_by_key(is_openshifts);
        let Some(gravest) = powers.first() else {
            return;
        };

        let (mut detail, pods) = self.told(summary, &powers);
        let remedy = self.remedy(report, role, gravest);
        if is_openshifts(gravest) {
            detail += ". OpenShift itself asks for that";
        }
        let finding = report.add(Concern::CanEscalate, &summary.arn, detail, remedy);
        finding.pods = pods;
        if is_openshifts(gravest) {
            finding.severity = Severity::Medium;
        }
    }

    /// One cause is one finding: a foreign policy's finding gets the powers that come of it. Returns the rest.
    fn beside_foreign_policies(
        &self,
        report: &mut Findings,
        holdings: &Holdings<'_>,
        all: Vec<Power>,
    ) -> Vec<Power> {
        let summary = &holdings.role.summary;
        let Some(places) = self.foreign.get(&*summary.arn) else {
            return all;
        };
        let name_at = |place: &usize| match &report.all[*place].distinction {
            Distinction::Policy(name) => name.clone(),
            _ => summary.name().into(),
        };
        let foreign: Vec<_> = places.iter().map(name_at).collect();
        let is_native = |name: &str| !foreign.iter().any(|it| it == name);
        let native = self.powers_by(holdings, is_native);
        let beyond = |powers: Vec<Power>| {
            Vec::from_iter(powers.into_iter().filter(|it| !native.contains(it)))
        };
        let mut of_each: Vec<_> = foreign
            .iter()
            .map(|one| beyond(self.powers_by(holdings, |name| is_native(name) || name == one)))
            .collect();
        if of_each.iter().all(Vec::is_empty) {
            // Only several of them together give a power.
            of_each[0] = beyond(all);
        }
        for (place, powers) in places
            .iter()
            .zip(of_each)
            .filter(|(_, powers)| !powers.is_empty())
        {
            let (path, pods) = self.told(summary, &powers);
            let finding = &mut report.all[*place];
            finding.detail += &format!("; with it, {path}");
            finding.pods = pods;
        }
        native
    }

    /// The path in a sentence, and the pods at its start.
    fn told(&self, role: &RoleSummary, powers: &[Power]) -> (String, Vec<String>) {
        let accounts = Some(join(role.named_accounts())).filter(|it| !it.is_empty());
        let who = accounts.unwrap_or("any service account".into());
        let mut text = format!("pods of {who} can assume {}, {}", role.name(), powers[0]);
        if powers.len() > 1 {
            text += &format!(
                ". It also has {}",
                join(powers[1..].iter().map(|power| power.actions.join(" with ")))
            );
        }
        let pods = self
            .running
            .map(|running| running.reaching(role))
            .unwrap_or_default();
        if !pods.is_empty() {
            text += &format!(". Running now: {}", join(pods.iter().take(PODS_TO_NAME)));
        }
        if pods.len() > PODS_TO_NAME {
            text += &format!(" and {} more", pods.len() - PODS_TO_NAME);
        }
        (text, pods)
    }

    fn remedy(&self, report: &Findings, role: &Reachable<'_>, power: &Power) -> ShellLine {
        let live = role.holdings.role;
        if let Some(denial) = self.denial_in_the_bucket(&live.summary, power) {
            return report.aws_cli(denial).comment("adds a Deny for this role");
        }
        let boundary = ShellLine::gap("BOUNDARY_ARN");
        let narrowed = format!("that holds {} to named resources", power.actions[0]);
        match role.owner {
            Some(stack) if live.is_a_workloads() => report
                .credstrap(policies::add_again(stack, live))
                .comment(format!("with a policy {narrowed}")),
            Some(_) => report
                .with_requests(shell!(
                    "create-all --keep-keys --permissions-boundary-arn {}",
                    boundary
                ))
                .comment(format!("a boundary {narrowed}")),
            None => report
                .aws_cli(shell!(
                    "iam put-role-permissions-boundary --role-name {} --permissions-boundary {}",
                    live.summary.name(),
                    boundary
                ))
                .comment(format!("a boundary {narrowed}")),
        }
    }

    /// `None` unless the power is over a bucket whose policy is known, since the command replaces that.
    fn denial_in_the_bucket(&self, role: &RoleSummary, power: &Power) -> Option<ShellLine> {
        let bucket_arn = power
            .on
            .split('/')
            .next()
            .filter(|_| [Reach::Documents, Reach::Bucket].contains(&power.reach))?;
        let bucket = bucket_arn.rsplit(':').next()?;
        let policy = self
            .inventories
            .iter()
            .find_map(|it| it.bucket(bucket).policy.known().ok())?;
        let denial = json!({
            "Effect": "Deny",
            "Principal": "*",
            "Action": ["s3:Put*", "s3:Delete*"],
            "Resource": [bucket_arn, format!("{bucket_arn}/*")],
            "Condition": {"ArnEquals": {"aws:PrincipalArn": role.arn}},
        });
        let guarded: Policy = policy
            .cloned()
            .unwrap_or_default()
            .with_ours(|_, _| false, [denial]);
        Some(shell!(
            "s3api put-bucket-policy --bucket {} --policy {}",
            bucket,
            guarded
        ))
    }
}

/// Whether only OpenShift's own operators can log in to it.
fn serves_openshift(role: &Reachable<'_>) -> bool {
    let live = role.holdings.role;
    let accounts = live.summary.named_accounts();
    !live.is_a_workloads()
        && !accounts.is_empty()
        && accounts.iter().all(|it| it.starts_with("openshift-"))
}

impl RunningPods {
    /// Any pod can project a token of its service account, whether that is annotated or not.
    fn reaching(&self, role: &RoleSummary) -> Vec<String> {
        let Some(provider) = role
            .providers
            .iter()
            .find(|provider| provider.issuer == self.issuer)
        else {
            return Vec::new();
        };
        let mut audiences = trust::listed(&role.trust, provider, "aud");
        audiences.extend(AUDIENCES.map(String::from));
        let accounts: BTreeSet<_> = self.pods.iter().map(|pod| &pod.account).collect();
        let admits = |subject: String| {
            audiences
                .iter()
                .any(|it| trust::admits(&role.trust, provider, &subject, it))
        };
        let admitted: BTreeSet<_> = accounts
            .into_iter()
            .filter(|account| admits(account.subject()))
            .collect();
        self.pods
            .iter()
            .filter(|pod| !pod.has_ended && admitted.contains(&pod.account))
            .map(Pod::full_name)
            .collect()
    }
}
