apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: runs
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 4Gi }
---
apiVersion: batch/v1
kind: Job
metadata:
  name: learner
spec:
  backoffLimit: 20
  # The run folder is locked until the old pod has gone.
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      # Evictions do not count as failures.
      - action: Ignore
        onPodConditions: [{ type: DisruptionTarget, status: "True" }]
      # No restart mends these: a failed run, and a malformed command line.
      - action: FailJob
        onExitCodes: { containerName: learner, operator: In, values: [1, 2] }
  template:
    metadata:
      labels: { app: understudy, role: learner }
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: learner
          image: understudy
          command: [until-done, understudy]
          args:
            - learner
            - /config/pendulum.toml
            - --out=/runs/pendulum
            - --restart
            # The other pods may have to wait for new nodes and for the image.
            - --give-up-after=1800
            - --replay=replay-0.replay:7450,replay-1.replay:7450
          envFrom: [{ configMapRef: { name: understudy } }]
          env:
            - { name: UNDERSTUDY_TOKEN_FILE, value: /secrets/token }
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: { cpu: "1", memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          startupProbe:
            exec: { command: [understudy, health] }
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 300
          livenessProbe:
            exec: { command: [understudy, health] }
            timeoutSeconds: 10
          volumeMounts:
            - { name: token, mountPath: /secrets, readOnly: true }
            - { name: tmp, mountPath: /tmp }
            - { name: runs, mountPath: /runs }
      volumes:
        - { name: token, secret: { secretName: understudy-token } }
        - { name: tmp, emptyDir: {} }
        - { name: runs, persistentVolumeClaim: { claimName: runs } }
