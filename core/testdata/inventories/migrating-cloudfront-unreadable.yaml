# The marks show a migration, but not what serves its new issuer.
unreadable: [distributions]
bucket:
  block: acls
  policy:
    - {reader: E1, sid: AllowReadFromCloudFront}
    - {reader: anyone}
  folders:
    /: {issuer: https://prod-oidc.s3.eu-west-1.amazonaws.com, keys: [0, 1]}
    /migration: {issuer: https://d1.cloudfront.net, keys: [0, 1]}
identity: E1
distributions:
  - {id: D1, domain: d1.cloudfront.net, path: /migration}
providers:
  https://prod-oidc.s3.eu-west-1.amazonaws.com: {migration: to private=identity}
  https://d1.cloudfront.net: {migration: from public}
roles:
  alpha: {trusts: [https://prod-oidc.s3.eu-west-1.amazonaws.com, https://d1.cloudfront.net]}
  beta: {trusts: [https://prod-oidc.s3.eu-west-1.amazonaws.com, https://d1.cloudfront.net]}
