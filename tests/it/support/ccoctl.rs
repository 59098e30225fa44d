//! Stacks as ccoctl and its guides leave them, for the usual requests and the first key. Each
//! returns the issuer.

use super::{DISCOVERY, FIRST, Stack, Value, allow, json, trust};

impl Stack {
    pub fn made_by_ccoctl(&self) -> String {
        self.make_tagged_bucket();
        self.let_read(&self.bucket(), json!("*"), "");
        self.make_documents("", &self.bucket_url(), json!({}));
        self.make_provider_and_roles(&self.bucket_url(), self.owner_tags())
    }

    /// Before April 2023: no policy, no block, and each document public by its own ACL.
    pub fn made_by_ccoctl_with_acls(&self) -> String {
        self.make_tagged_bucket();
        self.s3("DeletePublicAccessBlock", json!({}));
        self.make_documents("", &self.bucket_url(), json!({"ACL": "public-read"}));
        self.make_provider_and_roles(&self.bucket_url(), self.owner_tags())
    }

    /// After the guide to a private bucket: the live documents are under `pvt/`, behind an untagged
    /// distribution.
    pub fn moved_by_ccoctls_guide(&self) -> String {
        self.make_tagged_bucket();
        self.make_documents("", &self.bucket_url(), json!({}));
        let issuer = self.make_cdn(&self.bucket(), "pvt/");
        self.make_documents("pvt/", &issuer, json!({}));
        self.make_provider_and_roles(&issuer, json!([]))
    }

    /// Someone else's distribution for a folder of a bucket. Returns its URL.
    pub fn make_cdn(&self, bucket: &str, folder: &str) -> String {
        let config = json!({"CloudFrontOriginAccessIdentityConfig": {"CallerReference": bucket, "Comment": "theirs"}});
        let identity = self.admin("cloudfront:CreateCloudFrontOriginAccessIdentity", config);
        let id = identity["CloudFrontOriginAccessIdentity"]["Id"]
            .as_str()
            .unwrap();
        self.let_read(
            bucket,
            json!({"AWS": format!("arn:aws:iam::cloudfront:user/CloudFront Origin Access Identity {id}")}),
            folder,
        );
        let origin = json!({
            "Id": "origin", "DomainName": format!("{bucket}.s3.{}.amazonaws.com", self.region),
            "OriginPath": format!("/{folder}").trim_end_matches('/'),
            "S3OriginConfig": {"OriginAccessIdentity": format!("origin-access-identity/cloudfront/{id}")},
        });
        let config = json!({
            "CallerReference": bucket, "Comment": self.name, "Enabled": true,
            "Origins": {"Quantity": 1, "Items": [origin]},
            "DefaultCacheBehavior": {"TargetOriginId": "origin", "ViewerProtocolPolicy": "https-only"},
        });
        let made = self.admin(
            "cloudfront:CreateDistribution",
            json!({"DistributionConfig": config}),
        );
        format!(
            "https://{}",
            made["Distribution"]["DomainName"].as_str().unwrap()
        )
    }

    pub fn let_read(&self, bucket: &str, principal: Value, folder: &str) {
        let is_private = principal != "*";
        let block = json!({"BlockPublicAcls": true, "IgnorePublicAcls": true,
            "BlockPublicPolicy": is_private, "RestrictPublicBuckets": is_private});
        self.admin(
            "s3:PutPublicAccessBlock",
            json!({"Bucket": bucket, "PublicAccessBlockConfiguration": block}),
        );
        let statement = json!({"Sid": "1", "Effect": "Allow", "Principal": principal,
            "Action": "s3:GetObject", "Resource": format!("arn:aws:s3:::{bucket}/{folder}*")});
        self.admin(
            "s3:PutBucketPolicy",
            json!({"Bucket": bucket, "Policy": json!({"Statement": [statement]}).to_string()}),
        );
    }

    pub fn make_documents(&self, folder: &str, issuer: &str, mut input: Value) {
        for (name, body) in documents(issuer) {
            (input["Key"], input["Body"]) =
                (json!(format!("{folder}{name}")), json!(body.to_string()));
            self.s3("PutObject", input.clone());
        }
    }

    fn owner_tags(&self) -> Value {
        let owner = format!("openshift.io/cloud-credential-operator/{}", self.name);
        json!([{"Key": owner, "Value": "owned"}, {"Key": "Name", "Value": self.name}])
    }

    fn make_tagged_bucket(&self) {
        let place = json!({"LocationConstraint": self.region});
        self.s3(
            "CreateBucket",
            json!({"CreateBucketConfiguration": place, "ObjectOwnership": "ObjectWriter"}),
        );
        self.s3(
            "PutBucketTagging",
            json!({"Tagging": {"TagSet": self.owner_tags()}}),
        );
    }

    fn make_provider_and_roles(&self, issuer: &str, tags: Value) -> String {
        let input = json!({"Url": issuer, "ClientIDList": ["openshift", "sts.amazonaws.com"],
            "ThumbprintList": ["A".repeat(40)], "Tags": tags});
        let provider =
            self.admin("iam:CreateOpenIDConnectProvider", input)["OpenIDConnectProviderArn"].take();
        for (namespace, action) in [("alpha", "ec2:DescribeInstances"), ("beta", "s3:GetObject")] {
            let trust = trust(provider.as_str().unwrap(), &format!("{namespace}:operator"));
            let description = format!("OpenShift role for {namespace}/aws");
            self.on_role(
                namespace,
                "CreateRole",
                json!({"Description": description, "AssumeRolePolicyDocument": trust, "Tags": self.owner_tags()}),
            );
            self.on_role(
                namespace,
                "PutRolePolicy",
                json!({"PolicyName": self.role(namespace), "PolicyDocument": allow(&[action])}),
            );
        }
        issuer.into()
    }
}

pub fn documents(issuer: &str) -> [(&'static str, Value); 2] {
    let discovery = json!({
        "issuer": issuer, "jwks_uri": format!("{issuer}/keys.json"), "response_types_supported": ["id_token"],
        "subject_types_supported": ["public"], "id_token_signing_alg_values_supported": ["RS256"],
        "claims_supported": ["aud", "exp", "sub", "iat", "iss"],
    });
    [
        (DISCOVERY, discovery),
        ("keys.json", json!({"keys": [FIRST.jwk()]})),
    ]
}
