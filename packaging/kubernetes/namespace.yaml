apiVersion: v1
kind: Namespace
metadata:
  name: bothy
  labels:
    pod-security.kubernetes.io/enforce: privileged
