# From before April 2023: no policy and no block, and each document is public by its own ACL.
bucket:
  block: none
  folders:
    /: {issuer: https://prod-oidc.s3.eu-west-1.amazonaws.com, keys: [0], public-acls: true}
providers:
  https://prod-oidc.s3.eu-west-1.amazonaws.com: {}
roles:
  alpha: {trusts: [https://prod-oidc.s3.eu-west-1.amazonaws.com]}
  beta: {trusts: [https://prod-oidc.s3.eu-west-1.amazonaws.com]}
