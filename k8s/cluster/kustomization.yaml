# The Ray cluster that both overlays use.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: hct
resources:
  - raycluster.yaml
  - network-policy.yaml
configurations:
  - secret-names.yaml
