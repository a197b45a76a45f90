# NOT RUN on a live Kubernetes cluster. The tests check these manifests against its schemas, and run
# a node with their settings and probes. docs/cluster.md says how to use them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: bothy
resources:
  - namespace.yaml
  - settings.yaml
  - nodes.yaml
  - service.yaml
images:
  - name: bothy
    newName: registry.example.com/bothy # yours, built from packaging/Dockerfile
