# Nothing shows that a policy serves the documents, so their ACLs have to stay.
unreadable: [bucket policy]
bucket:
  block: none
  folders:
    /: {issuer: https://prod-oidc.s3.eu-west-1.amazonaws.com, keys: [0], public-acls: true}
providers:
  https://prod-oidc.s3.eu-west-1.amazonaws.com: {}
roles:
  alpha: {trusts: [https://prod-oidc.s3.eu-west-1.amazonaws.com]}
  beta: {trusts: [https://prod-oidc.s3.eu-west-1.amazonaws.com]}
