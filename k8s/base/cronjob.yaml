apiVersion: batch/v1
kind: CronJob
metadata:
  name: hct-job
spec:
  schedule: "0 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  successfulJobsHistoryLimit: 3
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      activeDeadlineSeconds: 21600
      # A retry resumes from the stored fits. After kills for memory, the pods have 4, 2, 1, 1 and 1 actors, and the
      # sixth says that memory cannot suffice. Add one for each doubling of the CPUs.
      backoffLimit: 5
      podFailurePolicy:
        rules:
          - action: Ignore  # preemption and eviction use up no retry
            onPodConditions:
              - type: DisruptionTarget
                status: "True"
          - action: FailJob  # bad input, or a run that is complete but held: a retry would end the same way
            onExitCodes:
              containerName: hct-job
              operator: In
              values: [2, 3]
      template:
        metadata:
          labels:
            app.kubernetes.io/part-of: hct-job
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
            - name: hct-job
              image: hct-job:cpu
              command: [hct-job, run, --local, --config, /etc/hct/hct.toml]
              env:
                - {name: HCT_LOG_FORMAT, value: json}
              envFrom:
                - secretRef: {name: hct-storage, optional: true}  # not needed with a workload identity
              resources:
                requests: {cpu: "4", memory: 12Gi, ephemeral-storage: 2Gi}
                limits: {cpu: "4", memory: 12Gi}  # the job starts one actor for each CPU of this limit
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: settings, mountPath: /etc/hct, readOnly: true}
                - {name: tmp, mountPath: /tmp}
                - {name: shm, mountPath: /dev/shm}
          volumes:
            - name: settings
              configMap: {name: hct-settings}
            - name: tmp
              emptyDir: {}
            - name: shm  # Ray's object store; a container's default is 64 MB
              emptyDir: {medium: Memory, sizeLimit: 4Gi}
