# The policy is public, but for other objects.
bucket:
  block: none
  policy:
    - {reader: anyone, objects: logs/*}
  folders:
    /: {issuer: https://prod-oidc.s3.eu-west-1.amazonaws.com, keys: [0], public-acls: true}
providers:
  https://prod-oidc.s3.eu-west-1.amazonaws.com: {}
roles:
  alpha: {trusts: [https://prod-oidc.s3.eu-west-1.amazonaws.com]}
  beta: {trusts: [https://prod-oidc.s3.eu-west-1.amazonaws.com]}
