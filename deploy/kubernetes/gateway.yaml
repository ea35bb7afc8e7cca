apiVersion: v1
kind: Service
metadata:
  name: tritone
spec:
  selector:
    app.kubernetes.io/name: tritone-gateway
  ports:
    - name: http
      port: 6006
      targetPort: http
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tritone-gateway
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: tritone-gateway
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tritone-gateway
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "6006"
    spec:
      # Service links would set TRITONE_PORT to a URL, and that is the variable of --port.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 3660 # preStop, the drain, the last finals and the callbacks
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: gateway
          image: tritone-gateway
          # A call cannot move to another gateway. The pod ends as soon as its last stream has.
          args: [gateway, "--triton=tritone-nodes:8001", --drain-seconds=3600]
          env:
            - name: TRITONE_API_KEY
              valueFrom:
                secretKeyRef:
                  name: tritone
                  key: api-keys
            - name: TRITONE_METRICS_KEY # without it, /metrics gives nodes numbers and not addresses
              valueFrom:
                secretKeyRef:
                  name: tritone
                  key: metrics-key
                  optional: true
            - name: TRITONE_WEBHOOK_SECRET
              valueFrom:
                secretKeyRef:
                  name: tritone
                  key: webhook-secret
                  optional: true
          ports:
            - name: http
              containerPort: 6006
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 30
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          lifecycle:
            preStop: # callers keep arriving until the Service has dropped this pod
              exec:
                command: [sleep, "5"]
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp # files that cannot be decoded until all of them has come
          emptyDir: {}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: tritone-gateway
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: tritone-gateway
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu # a gateway's loop runs on one core
        target: {type: Utilization, averageUtilization: 60}
  behavior:
    scaleDown: # a pod may then drain for an hour, so do it seldom
      stabilizationWindowSeconds: 1800
      policies:
        - {type: Pods, value: 1, periodSeconds: 300}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tritone-gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: tritone-gateway
