apiVersion: v1
kind: ConfigMap
metadata:
  name: bothy
data:
  bothy.yaml: |
    # The default comes from the machine's memory, not the pod's.
    max_instances: 100
    drain:
      on_sigterm: true
      timeout_s: 120
