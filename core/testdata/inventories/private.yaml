# A private stack, as ccoctl leaves it.
bucket:
  block: all
  policy:
    - {reader: E1, sid: "1"}
  folders:
    /: {issuer: https://d1.cloudfront.net, keys: [0]}
identity: E1
distributions:
  - {id: D1, domain: d1.cloudfront.net}
providers:
  https://d1.cloudfront.net: {}
roles:
  alpha: {trusts: [https://d1.cloudfront.net]}
  beta: {trusts: [https://d1.cloudfront.net]}
