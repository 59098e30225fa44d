//! Looking into a stack's account, and changing it behind credstrap's back.

use super::{DISCOVERY, FIRST, Key, Stack, Value, each, json};

pub fn allow(actions: &[&str]) -> String {
    json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": actions, "Resource": "*"}]}).to_string()
}

pub fn trust(provider: &str, account: &str) -> String {
    let condition = json!({"StringEquals": {format!("{}:sub",
        provider.split_once('/').unwrap().1): format!("system:serviceaccount:{account}")}});
    let statement = json!({"Effect": "Allow", "Principal": {"Federated": provider},
        "Action": "sts:AssumeRoleWithWebIdentity", "Condition": condition});
    json!({"Version": "2012-10-17", "Statement": [statement]}).to_string()
}

impl Stack {
    pub fn configure(&self, settings: Value) -> Value {
        self.sandbox.control(&self.account, &settings)
    }

    pub fn deny(&self, actions: &[&str]) {
        self.configure(
            json!({"rules": actions.iter().map(|action| json!({"effect": "deny",
            "action": action})).collect::<Value>()}),
        );
    }

    /// Through the caller's policy, since a permission is not always named as its action.
    pub fn deny_permission(&self, permission: &str) {
        let statement =
            |effect, action| json!({"Effect": effect, "Action": action, "Resource": "*"});
        self.configure(
            json!({"caller_policy": {"Statement": [statement("Allow", "*"),
            statement("Deny", permission)]}}),
        );
    }

    pub fn try_admin(&self, action: &str, parameters: Value) -> Result<Value, Value> {
        let reply = self.sandbox.control(
            &format!("{}/admin", self.account),
            &json!({"action": action, "region": self.region, "parameters": parameters}),
        );
        if reply["Error"].is_null() {
            Ok(reply)
        } else {
            Err(reply)
        }
    }

    #[track_caller]
    pub fn admin(&self, action: &str, parameters: Value) -> Value {
        self.try_admin(action, parameters).unwrap()
    }

    #[track_caller]
    pub fn s3(&self, operation: &str, mut parameters: Value) -> Value {
        parameters["Bucket"] = json!(self.bucket());
        self.admin(&format!("s3:{operation}"), parameters)
    }

    /// A call on the role of a namespace's request.
    #[track_caller]
    pub fn on_role(&self, namespace: &str, operation: &str, mut parameters: Value) -> Value {
        parameters["RoleName"] = json!(self.role(namespace));
        self.admin(&format!("iam:{operation}"), parameters)
    }

    pub fn make_bucket(&self) {
        self.s3(
            "CreateBucket",
            json!({"CreateBucketConfiguration": {"LocationConstraint": self.region}}),
        );
    }

    /// Returns its ARN.
    pub fn make_policy(&self, name: &str) -> String {
        text(
            &self.admin(
                "iam:CreatePolicy",
                json!({"PolicyName": name, "PolicyDocument": allow(&["sqs:*"])}),
            )["Policy"]["Arn"],
        )
    }

    pub fn make_provider(&self, url: &str) -> String {
        let input =
            json!({"Url": url, "ClientIDList": ["openshift"], "ThumbprintList": ["A".repeat(40)]});
        text(&self.admin("iam:CreateOpenIDConnectProvider", input)["OpenIDConnectProviderArn"])
    }

    /// Someone else's. Returns its ID.
    pub fn make_distribution(&self, reference: &str, origin: &str) -> String {
        let config = json!({
            "CallerReference": reference, "Comment": "a web site", "Enabled": true,
            "Origins": {"Quantity": 1, "Items": [{"Id": "origin", "DomainName": origin}]},
            "DefaultCacheBehavior": {"TargetOriginId": "origin", "ViewerProtocolPolicy": "https-only"},
        });
        text(
            &self.admin(
                "cloudfront:CreateDistribution",
                json!({"DistributionConfig": config}),
            )["Distribution"]["Id"],
        )
    }

    pub fn edit_distribution(&self, edit: impl FnOnce(&mut Value)) {
        let id = &self.ids("distributions")[0];
        let mut live = self.admin("cloudfront:GetDistributionConfig", json!({"Id": id}));
        edit(&mut live["DistributionConfig"]);
        self.admin(
            "cloudfront:UpdateDistribution",
            json!({"Id": id, "IfMatch": live["ETag"], "DistributionConfig": live["DistributionConfig"]}),
        );
    }

    pub fn edit_own_policy(&self, namespace: &str, actions: &[&str]) {
        self.on_role(
            namespace,
            "PutRolePolicy",
            json!({"PolicyName": self.role(namespace), "PolicyDocument": allow(actions)}),
        );
    }

    pub fn forget_calls(&self) {
        self.configure(json!({"calls": []}));
    }

    pub fn calls(&self) -> Vec<Value> {
        self.configure(json!({}))["calls"]
            .as_array()
            .unwrap()
            .clone()
    }

    pub fn writes(&self) -> Vec<String> {
        each(
            &self
                .calls()
                .into_iter()
                .filter(|call| call["write"] == true)
                .collect(),
            "action",
        )
    }

    /// Those that the calls so far needed, and that a policy can deny.
    pub fn read_permissions(&self) -> std::collections::BTreeSet<String> {
        let reads = self
            .calls()
            .into_iter()
            .filter(|call| call["write"] == false)
            .collect();
        each(&reads, "permission")
            .into_iter()
            .filter(|permission| !permission.starts_with("sts:"))
            .collect()
    }

    pub fn bucket(&self) -> String {
        format!("{}-oidc", self.name)
    }

    pub fn bucket_url(&self) -> String {
        format!("https://{}.s3.{}.amazonaws.com", self.bucket(), self.region)
    }

    pub fn role(&self, namespace: &str) -> String {
        format!("{}-{namespace}-aws", self.name)
    }

    pub fn provider(&self) -> String {
        self.ids("providers").remove(0)
    }

    pub fn fetch(&self, url: &str) -> Value {
        self.sandbox
            .control(&format!("{}/fetch", self.account), &json!({"url": url}))
    }

    pub fn published_kids(&self) -> Vec<String> {
        each(
            &self.fetch(&format!("{}/keys.json", self.issuer()))["keys"],
            "kid",
        )
    }

    /// Replaces keys.json by hand, as a restored version does.
    pub fn publish(&self, entries: &[Value]) {
        self.s3(
            "PutObject",
            json!({"Key": "keys.json", "Body": json!({"keys": entries}).to_string()}),
        );
    }

    /// The IDs of what `audit` finds in the stack's account.
    pub fn findings(&self, flags: &[&str]) -> Vec<String> {
        let audit = [&["audit", "--json", "--region", self.region], flags].concat();
        each(&self.run_bare(&audit).json()["findings"], "id")
    }

    pub fn issuer(&self) -> String {
        text(
            &self.manifest("cluster-authentication-02-config.yaml")["spec"]["serviceAccountIssuer"],
        )
    }

    pub fn role_arn(&self, namespace: &str) -> String {
        let credentials = text(
            &self.manifest(&format!("{namespace}-aws-credentials.yaml"))["stringData"]["credentials"],
        );
        credentials
            .lines()
            .find_map(|line| line.strip_prefix("role_arn = "))
            .unwrap()
            .into()
    }

    fn manifest(&self, name: &str) -> Value {
        serde_saphyr::from_str(&self.read(&format!("manifests/{name}"))).unwrap()
    }

    /// The sorted actions in all inline policies of the role that the manifest names.
    pub fn granted(&self, namespace: &str) -> Vec<String> {
        let role = self
            .role_arn(namespace)
            .rsplit('/')
            .next()
            .unwrap()
            .to_string();
        let mut actions = Vec::new();
        for name in self.admin("iam:ListRolePolicies", json!({"RoleName": role}))["PolicyNames"]
            .as_array()
            .unwrap()
        {
            let policy = self.admin(
                "iam:GetRolePolicy",
                json!({"RoleName": role, "PolicyName": name}),
            );
            let statements = policy["PolicyDocument"]["Statement"].as_array().unwrap();
            actions.extend(
                statements
                    .iter()
                    .flat_map(|statement| statement["Action"].as_array().unwrap())
                    .map(text),
            );
        }
        actions.sort();
        actions
    }

    pub fn can_log_in(&self, namespace: &str, account: &str, key: &Key) -> bool {
        self.assumes(
            &self.role_arn(namespace),
            &key.token(&self.issuer(), &format!("{namespace}:{account}")),
        )
    }

    pub fn installer_key(&self) -> Key {
        Key::from_pkcs1(&self.read("tls/bound-service-account-signing-key.key"))
    }

    pub fn ids(&self, kind: &str) -> Vec<String> {
        let list = |action, pointer, field| {
            let mut ids = each(
                self.admin(action, json!({}))
                    .pointer(pointer)
                    .unwrap_or(&Value::Null),
                field,
            );
            ids.sort();
            ids
        };
        match kind {
            "buckets" => list("s3:ListBuckets", "/Buckets", "Name"),
            "distributions" => list(
                "cloudfront:ListDistributions",
                "/DistributionList/Items",
                "Id",
            ),
            "identities" => list(
                "cloudfront:ListCloudFrontOriginAccessIdentities",
                "/CloudFrontOriginAccessIdentityList/Items",
                "Id",
            ),
            "controls" => list(
                "cloudfront:ListOriginAccessControls",
                "/OriginAccessControlList/Items",
                "Id",
            ),
            "providers" => list(
                "iam:ListOpenIDConnectProviders",
                "/OpenIDConnectProviderList",
                "Arn",
            ),
            "roles" => list("iam:ListRoles", "/Roles", "RoleName"),
            "secrets" => list("secretsmanager:ListSecrets", "/SecretList", "Name"),
            _ => panic!("unknown kind {kind}"),
        }
    }

    /// Of buckets, distributions, identities and controls, providers, and roles.
    pub fn counts(&self) -> [usize; 5] {
        let count = |kind| self.ids(kind).len();
        [
            count("buckets"),
            count("distributions"),
            count("identities") + count("controls"),
            count("providers"),
            count("roles"),
        ]
    }

    /// The account holds this one stack: working, tagged, and nothing twice.
    #[track_caller]
    pub fn assert_complete(&self, private: bool) {
        assert_eq!(self.issuer().ends_with(".cloudfront.net"), private);
        assert_eq!(self.counts(), [1, private.into(), private.into(), 1, 2]);
        let key = self.installer_key();
        for (namespace, action) in [("alpha", "ec2:DescribeInstances"), ("beta", "s3:GetObject")] {
            assert!(self.can_log_in(namespace, "operator", &key), "{namespace}");
            assert!(self.granted(namespace).contains(&action.into()));
        }
        assert!(!self.can_log_in("alpha", "stranger", &key));
        assert!(
            !private
                || self
                    .fetch(&format!("{}/keys.json", self.bucket_url()))
                    .is_null()
        );
        let owner = format!("openshift.io/cloud-credential-operator/{}", self.name);
        assert!(self.tag_keys().iter().all(|keys| keys.contains(&owner)));
    }

    /// Of the bucket, both documents, the provider, each role and any distribution.
    pub fn tag_keys(&self) -> Vec<Vec<String>> {
        let mut sets = vec![
            self.s3("GetBucketTagging", json!({}))["TagSet"].take(),
            self.s3("GetObjectTagging", json!({"Key": DISCOVERY}))["TagSet"].take(),
            self.s3("GetObjectTagging", json!({"Key": "keys.json"}))["TagSet"].take(),
            self.admin(
                "iam:GetOpenIDConnectProvider",
                json!({"OpenIDConnectProviderArn": self.provider()}),
            )["Tags"]
                .take(),
        ];
        sets.extend(self.ids("roles").iter().map(|role| {
            self.admin("iam:GetRole", json!({"RoleName": role}))["Role"]["Tags"].take()
        }));
        let arns = self
            .ids("distributions")
            .into_iter()
            .map(|id| format!("arn:aws:cloudfront::{}:distribution/{id}", self.account));
        sets.extend(
            arns.map(|arn| {
                self.admin("cloudfront:ListTagsForResource", json!({"Resource": arn}))["Tags"]["Items"].take()
            }),
        );
        sets.iter().map(|tags| each(tags, "Key")).collect()
    }

    #[track_caller]
    pub fn assert_gone(&self) {
        assert_eq!(self.made(), [""; 0]);
    }

    /// The ARNs of whatever credstrap created and has not deleted, of any kind.
    pub fn made(&self) -> Vec<String> {
        self.configure(json!({}))["made"]
            .as_object()
            .unwrap()
            .keys()
            .cloned()
            .collect()
    }

    /// Runs `work`, and requires the logins of both roles from these issuers to work after each of
    /// its writes.
    #[track_caller]
    pub fn without_outage<T>(&self, issuers: &[&str], work: impl FnOnce() -> T) -> T {
        let probe = |issuer: &str, namespace: &str| {
            json!({"role_arn": self.usual_arn(namespace),
            "token": FIRST.token(issuer, &format!("{namespace}:operator"))})
        };
        let probes: Value = issuers
            .iter()
            .flat_map(|issuer| ["alpha", "beta"].map(|it| probe(issuer, it)))
            .collect();
        self.configure(json!({"probes": probes, "outages": []}));
        let result = work();
        assert_eq!(self.configure(json!({"probes": []}))["outages"], json!([]));
        result
    }

    pub fn usual_arn(&self, namespace: &str) -> String {
        format!(
            "arn:aws:iam::{}:role/{}",
            self.account,
            self.role(namespace)
        )
    }

    /// Whether alpha's operator gets its usual role with this issuer and key.
    pub fn accepts(&self, issuer: &str, key: &Key) -> bool {
        self.assumes(
            &self.usual_arn("alpha"),
            &key.token(issuer, "alpha:operator"),
        )
    }

    pub fn assumes(&self, role: &str, token: &str) -> bool {
        let input = json!({"RoleArn": role, "RoleSessionName": "test", "WebIdentityToken": token});
        self.try_admin("sts:AssumeRoleWithWebIdentity", input)
            .is_ok()
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}

impl Stack {
    /// Another stack in the same account.
    pub fn sibling(&self, prefix: &str) -> Self {
        let mut other = self.clone();
        other.name = format!("{prefix}{}", self.account);
        other.new_machine(Some(&super::FIRST));
        other
    }

    /// A role here that the caller's account may assume, on this condition. Returns its ARN.
    pub fn way_in(&self, caller: &Self, condition: Value) -> String {
        let principal = json!({"AWS": format!("arn:aws:iam::{}:root", caller.account)});
        let policy = json!({"Version": "2012-10-17",
            "Statement": [{"Effect": "Allow", "Principal": principal, "Action": "sts:AssumeRole",
                "Condition": condition}]});
        text(
            &self.admin(
                "iam:CreateRole",
                json!({"RoleName": "way-in", "AssumeRolePolicyDocument": policy.to_string()}),
            )["Role"]["Arn"],
        )
    }

    pub fn remove_bucket(&self) {
        self.objects(&self.bucket())
            .iter()
            .for_each(|key| drop(self.s3("DeleteObject", json!({"Key": key}))));
        self.s3("DeleteBucket", json!({}));
    }
}
