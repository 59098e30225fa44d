# The live documents are under pvt/, behind someone else's distribution. The stale ones are still at the root.
bucket:
  block: all
  policy:
    - {reader: E9, sid: "1", objects: pvt/*}
  folders:
    /: {issuer: https://prod-oidc.s3.eu-west-1.amazonaws.com, keys: [0]}
    /pvt: {issuer: https://d2.cloudfront.net, keys: [0]}
distributions:
  - {id: D2, domain: d2.cloudfront.net, path: /pvt, theirs-with-identity: E9}
providers:
  https://d2.cloudfront.net: {untagged: true}
roles:
  alpha: {trusts: [https://d2.cloudfront.net]}
  beta: {trusts: [https://d2.cloudfront.net]}
