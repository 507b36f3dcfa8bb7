# An actor exits when its run ends. Kubernetes starts it again, and it waits for the next.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: actor
spec:
  replicas: 8
  selector:
    matchLabels: { app: understudy, role: actor }
  template:
    metadata:
      labels: { app: understudy, role: actor }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: actor
          image: understudy
          args: [actor, --restart, --replay, "replay-0.replay:7450,replay-1.replay:7450"]
          envFrom: [{ configMapRef: { name: understudy } }]
          env:
            - { name: UNDERSTUDY_TOKEN_FILE, value: /secrets/token }
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: { cpu: "1", memory: 128Mi }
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
      volumes:
        - { name: token, secret: { secretName: understudy-actor-token } }
        - { name: tmp, emptyDir: {} }
