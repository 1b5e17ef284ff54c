apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: hct-once
spec:
  entrypoint: hct-job run --config /etc/hct/hct.toml --log-format json
  activeDeadlineSeconds: 21600
  backoffLimit: 0  # KubeRay cannot tell exit 1 from 2 and 3, which a retry would only repeat
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec: {}  # filled in from ../../cluster
  submitterPodTemplate:
    metadata:
      labels:
        app.kubernetes.io/part-of: hct-job
        app.kubernetes.io/component: submitter
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: ray-job-submitter
          image: hct-job:cpu
          resources:
            requests: {cpu: 200m, memory: 512Mi, ephemeral-storage: 100Mi}
            limits: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {}
