# A private stack whose distribution was deleted. Its domain cannot come back.
bucket:
  block: all
  policy:
    - {reader: E1, sid: "1"}
  folders:
    /: {issuer: https://d1.cloudfront.net, keys: [0]}
identity: E1
providers:
  https://d1.cloudfront.net: {}
roles:
  alpha: {trusts: [https://d1.cloudfront.net]}
  beta: {trusts: [https://d1.cloudfront.net]}
