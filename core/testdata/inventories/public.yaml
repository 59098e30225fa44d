# A public stack, as ccoctl leaves it.
bucket:
  block: acls
  policy:
    - {reader: anyone}
  folders:
    /: {issuer: https://prod-oidc.s3.eu-west-1.amazonaws.com, keys: [0]}
providers:
  https://prod-oidc.s3.eu-west-1.amazonaws.com: {}
roles:
  alpha: {trusts: [https://prod-oidc.s3.eu-west-1.amazonaws.com]}
  beta: {trusts: [https://prod-oidc.s3.eu-west-1.amazonaws.com]}
