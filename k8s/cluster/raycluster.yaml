apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: hct-ray
spec:
  rayVersion: 2.61.0
  upgradeStrategy:
    type: Recreate  # a change to this spec, such as a new image, replaces the head as well as the workers
  authOptions:
    mode: token
    secretName: hct-ray-token
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 120
    securityContext: &container-security
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
    volumeMounts:
      - {name: tmp, mountPath: /tmp}
  headGroupSpec:
    rayStartParams:
      num-cpus: "0"  # the head reads, gathers and publishes; it trains nothing
    template:
      metadata: &metadata
        labels:
          app.kubernetes.io/part-of: hct-job
      spec:
        enableServiceLinks: false
        securityContext: &pod-security
          runAsNonRoot: true
          runAsUser: 10001
          runAsGroup: 10001
          seccompProfile: {type: RuntimeDefault}
        containers:
          - name: ray-head
            image: hct-job:cpu
            env:
              # Only the head touches storage. Each run reads the mounted secret, which follows every rotation.
              - {name: HCT_SECRETS_DIR, value: /etc/hct-storage}
            resources:
              requests: {cpu: "2", memory: 8Gi, ephemeral-storage: 2Gi}
              limits: {cpu: "2", memory: 8Gi}
            securityContext: *container-security
            volumeMounts:
              - &tmp-mount {name: tmp, mountPath: /tmp}
              - &shm-mount {name: shm, mountPath: /dev/shm}
              - {name: storage, mountPath: /etc/hct-storage, readOnly: true}
        volumes:
          - &tmp {name: tmp, emptyDir: {}}
          - &shm {name: shm, emptyDir: {medium: Memory, sizeLimit: 4Gi}}
          - name: storage
            secret: {secretName: hct-storage, optional: true}  # not needed with a workload identity
  workerGroupSpecs:
    - groupName: cpu
      minReplicas: 0
      maxReplicas: 8
      template:
        metadata: *metadata
        spec:
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: *pod-security
          containers:
            - name: ray-worker
              image: hct-job:cpu
              resources:
                requests: {cpu: "4", memory: 12Gi, ephemeral-storage: 2Gi}
                limits: {cpu: "4", memory: 12Gi}
              securityContext: *container-security
              volumeMounts: [*tmp-mount, *shm-mount]
          volumes: [*tmp, *shm]
    - groupName: gpu
      labels:
        hct-job/gpu-only: "true"  # CPU actors stay away, so only `device = "gpu"` starts this worker
      minReplicas: 0
      maxReplicas: 1
      template:
        metadata: *metadata
        spec:
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: *pod-security
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray-worker
              image: hct-job-gpu:gpu  # a name of its own, so that a new tag for hct-job leaves it alone
              resources:
                requests: {cpu: "4", memory: 12Gi, ephemeral-storage: 2Gi, nvidia.com/gpu: "1"}
                limits: {cpu: "4", memory: 12Gi, nvidia.com/gpu: "1"}
              securityContext: *container-security
              volumeMounts: [*tmp-mount, *shm-mount]
          volumes: [*tmp, *shm]
