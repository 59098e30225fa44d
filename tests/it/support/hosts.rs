//! What other teams provide for an issuer: a bucket, a CDN, a domain.

use super::{FIRST, Stack, Value, documents, json};

impl Stack {
    /// Another team's, with a neighbour's object. Returns its name and the URL that serves it.
    pub fn make_shared_bucket(&self, is_public: bool) -> (String, String) {
        let name = format!("shared{}", self.account);
        self.admin(
            "s3:CreateBucket",
            json!({"Bucket": name, "CreateBucketConfiguration": {"LocationConstraint": self.region}}),
        );
        self.admin(
            "s3:PutObject",
            json!({"Bucket": name, "Key": "neighbour/keys.json", "Body": "{}"}),
        );
        if !is_public {
            return (name.clone(), self.make_cdn(&name, ""));
        }
        self.admin("s3:DeletePublicAccessBlock", json!({"Bucket": name}));
        self.let_read(&name, json!("*"), "");
        (
            name.clone(),
            format!("https://{name}.s3.{}.amazonaws.com", self.region),
        )
    }

    pub fn objects(&self, bucket: &str) -> Vec<String> {
        super::each(
            &self.admin("s3:ListObjectsV2", json!({"Bucket": bucket}))["Contents"],
            "Key",
        )
    }

    pub fn own_url(&self) -> String {
        format!("https://id{}.example", self.account)
    }

    /// Makes the DNS record for [`Self::own_url`].
    pub fn point_own_domain_at(&self, domain: &str) {
        self.configure(json!({"dns": {self.own_url().trim_start_matches("https://"): domain}}));
    }

    /// The account's first.
    pub fn distribution(&self) -> Value {
        self.admin(
            "cloudfront:GetDistribution",
            json!({"Id": self.ids("distributions")[0]}),
        )["Distribution"]
            .take()
    }

    /// Serves the documents for the first key at [`Self::own_url`].
    pub fn publish_elsewhere(&self) {
        let sites = documents(&self.own_url())
            .map(|(name, body)| (format!("{}/{name}", self.own_url()), body));
        self.configure(json!({"sites": Value::Object(sites.into_iter().collect())}));
    }

    pub fn hardening_flags(&self) -> Vec<String> {
        let logs = format!("logs{}", self.account);
        self.admin(
            "s3:CreateBucket",
            json!({"Bucket": logs, "CreateBucketConfiguration": {"LocationConstraint": self.region}}),
        );
        let statement = json!({"Effect": "Allow",
            "Principal": {"Service": "logging.s3.amazonaws.com"}, "Action": ["s3:PutObject"],
            "Resource": format!("arn:aws:s3:::{logs}/*")});
        self.admin(
            "s3:PutBucketPolicy",
            json!({"Bucket": logs, "Policy": json!({"Version": "2012-10-17", "Statement": [statement]}).to_string()}),
        );
        let acl = format!("arn:aws:wafv2:us-east-1:{}:global/webacl/a/1", self.account);
        vec![
            "--harden".into(),
            format!("--access-log-bucket={logs}"),
            format!("--web-acl-arn={acl}"),
        ]
    }

    /// With no state and no flag, a rerun writes nothing and the other commands agree with it.
    #[track_caller]
    pub fn assert_found(&self, issuer: &str) {
        let mut stack = self.elsewhere(Some(&FIRST));
        stack.run("verify", &[]).succeeds();
        let file = stack.write_file(stack.run("describe", &[]).succeeds().stdout);
        assert_eq!(
            stack
                .run("plan", &["-f", &file, "--aws-only", "--json"])
                .succeeds()
                .json()["changes"],
            json!([])
        );
        stack.forget_calls();
        stack.create(&[]).succeeds();
        assert!(
            stack.writes().is_empty() && stack.issuer() == issuer && stack.accepts(issuer, &FIRST)
        );
        stack.new_machine(None);
        let listed = stack.run("list", &["--json"]).succeeds().json()["stacks"][0].take();
        assert_eq!(
            json!([listed["issuer"], listed["complete"]]),
            json!([issuer, true])
        );
    }
}
