apiVersion: v1
kind: ServiceAccount
metadata:
  name: {name}
  namespace: {namespace}
  annotations:
    {annotation}: {role_arn}
    {regional}: "true"
