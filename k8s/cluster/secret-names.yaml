# Where KubeRay's resources name a secret. Kustomize gives a generated secret a new name when its value changes, and
# with this the new name reaches the cluster, which then replaces its pods.
nameReference:
  - kind: Secret
    fieldSpecs:
      - {kind: RayCluster, path: spec/authOptions/secretName}
      - {kind: RayCluster, path: spec/headGroupSpec/template/spec/volumes/secret/secretName}
      - {kind: RayJob, path: spec/rayClusterSpec/authOptions/secretName}
      - {kind: RayJob, path: spec/rayClusterSpec/headGroupSpec/template/spec/volumes/secret/secretName}
