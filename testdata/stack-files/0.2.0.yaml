name: prod
region: eu-central-1
account: "123456789012"
create-private-s3-bucket: true
origin-access: control
harden: true
escrow-key: true
protect: true
tag:
  team: red
iam-path: /ocp/
workloads:
  dns/updater:
    policy-file:
      Version: "2012-10-17"
      Statement:
      - Effect: Allow
        Action:
        - s3:GetObject
        Resource: "*"
# AWS cannot tell these:
# credentials-requests-dir: requests
# output-dir: out
