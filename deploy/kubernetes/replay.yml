# Headless, so that each shard has a name: replay-0.replay and replay-1.replay.
apiVersion: v1
kind: Service
metadata:
  name: replay
spec:
  clusterIP: None
  selector: { app: understudy, role: replay }
  ports:
    - { name: replay, port: 7450 }
    - { name: metrics, port: 9450 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: replay
spec:
  serviceName: replay
  # The learner and the actors list every shard.
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: understudy, role: replay }
  template:
    metadata:
      labels: { app: understudy, role: replay }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: replay
          image: understudy
          args: [replay, --listen, "0.0.0.0:7450", --metrics, "0.0.0.0:9450", --dir, /replay]
          ports:
            - { name: replay, containerPort: 7450 }
            - { name: metrics, containerPort: 9450 }
          envFrom: [{ configMapRef: { name: understudy } }]
          env:
            - { name: UNDERSTUDY_TOKEN_FILE, value: /secrets/token }
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: { cpu: "1", memory: 3Gi }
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
            - { name: replay, mountPath: /replay }
      volumes:
        - { name: token, secret: { secretName: understudy-token } }
        - { name: tmp, emptyDir: {} }
  volumeClaimTemplates:
    - metadata:
        name: replay
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 8Gi }
