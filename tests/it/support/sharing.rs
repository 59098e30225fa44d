//! A stack whose workloads have roles that are not only in its own hands.

use super::{FIRST, Stack, allow, json, trust};

/// A stack, and a second account that it may enter.
pub struct Estate {
    pub stack: Stack,
    pub network: Stack,
    /// The role through which the stack enters that account.
    pub way_in: String,
    /// Another team's role in the stack's own account.
    pub theirs: String,
}

impl Estate {
    /// The stack is not made yet.
    pub fn new() -> Self {
        let (stack, network) = (Stack::new(), Stack::new());
        let way_in = network.way_in(&stack, json!({}));
        let provider = format!("arn:aws:iam::{}:oidc-provider/other.example", stack.account);
        let role =
            json!({"RoleName": "theirs", "AssumeRolePolicyDocument": trust(&provider, "a:b")});
        let theirs = stack.admin("iam:CreateRole", role)["Role"]["Arn"]
            .as_str()
            .unwrap()
            .into();
        Self {
            stack,
            network,
            way_in,
            theirs,
        }
    }

    /// `dns/updater` has its role in the second account, and `shop/cart` joins the other team's.
    pub fn file(&self) -> String {
        let updater = json!({"in-account": self.way_in, "policy-file": self.stack.write_file(allow(&["route53:*"]))});
        let workloads = json!({"dns/updater": updater, "shop/cart": {"join-role": self.theirs}});
        self.stack.stack_file(json!({"workloads": workloads}))
    }

    pub fn created() -> Self {
        let estate = Self::new();
        estate.stack.create(&["-f", &estate.file()]).succeeds();
        estate
    }

    pub fn updaters_role(&self) -> String {
        format!(
            "arn:aws:iam::{}:role/{}-dns-updater",
            self.network.account, self.stack.name
        )
    }

    /// Whether each of the two workloads logs in.
    pub fn logins(&self, issuer: &str) -> [bool; 2] {
        [
            self.network
                .assumes(&self.updaters_role(), &FIRST.token(issuer, "dns:updater")),
            self.stack
                .assumes(&self.theirs, &FIRST.token(issuer, "shop:cart")),
        ]
    }

    #[track_caller]
    pub fn assert_gone(&self) {
        self.stack.assert_gone();
        self.network.assert_gone();
        let role = self
            .stack
            .admin("iam:GetRole", json!({"RoleName": "theirs"}));
        let statements = &role["Role"]["AssumeRolePolicyDocument"]["Statement"];
        assert_eq!(statements.as_array().unwrap().len(), 1);
    }
}
