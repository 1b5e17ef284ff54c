# The RayCluster only lends its spec to the RayJob, and is left out of the result.
- op: add
  path: /metadata/annotations
  value: {config.kubernetes.io/local-config: "true"}
# KubeRay refuses this field in the cluster of a RayJob, which is new for every run anyway.
- op: remove
  path: /spec/upgradeStrategy
# The entrypoint runs on the head, so the settings go there.
- op: add
  path: /spec/headGroupSpec/template/spec/containers/0/volumeMounts/-
  value: {name: settings, mountPath: /etc/hct, readOnly: true}
- op: add
  path: /spec/headGroupSpec/template/spec/volumes/-
  value: {name: settings, configMap: {name: hct-settings}}
