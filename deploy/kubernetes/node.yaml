# Headless, so that its name gives every node's address: a stream must stay on one node.
apiVersion: v1
kind: Service
metadata:
  name: tritone-nodes
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: tritone-node
  ports:
    - name: grpc
      port: 8001
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tritone-node
spec:
  strategy: # an update goes ahead even where no GPU is spare
    rollingUpdate: {maxSurge: 1, maxUnavailable: 1}
  progressDeadlineSeconds: 6000 # an old pod's drain may hold the GPU, and then the new one starts
  selector:
    matchLabels:
      app.kubernetes.io/name: tritone-node
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tritone-node
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8002"
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 3620 # the drain and Triton's exit
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: node
          image: tritone-gpu
          # Only calls for which no other node has room stay so long.
          args: [node, --drain-seconds=3600]
          env:
            - name: TRITONE_MAX_STREAMS # keep the autoscaler's target, below, at half of it
              value: "64"
          envFrom:
            - configMapRef:
                name: tritone-node
          ports:
            - name: grpc
              containerPort: 8001
            - name: metrics
              containerPort: 8002
          # Triton's own health routes answer "ready" with a dead model, so these run an inference.
          startupProbe: # the first start downloads and prepares the model
            exec:
              command: [tritone, probe]
            timeoutSeconds: 15
            failureThreshold: 180
          readinessProbe:
            exec:
              command: [tritone, probe]
            periodSeconds: 15
            timeoutSeconds: 15
          livenessProbe: # a last resort: the node restarts Triton by itself
            exec:
              command: [tritone, probe, --timeout=50]
            periodSeconds: 60
            timeoutSeconds: 55
            failureThreshold: 5
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {memory: 16Gi, nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: shared-memory # Triton's stages pass audio through it
          emptyDir: {medium: Memory, sizeLimit: 2Gi}
---
# It needs an adapter for custom metrics (see docs/guides/deployment.md), or else stays at the minimum.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: tritone-node
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: tritone-node
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Pods
      pods:
        metric:
          name: tritone_node_streams
        # Half of the limit, so that one node of two can take the other's streams.
        target: {type: AverageValue, averageValue: "32"}
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 600
      policies:
        - {type: Pods, value: 1, periodSeconds: 300}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tritone-node
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: tritone-node
---
# Triton asks for no key, so only gateways may call it. Its metrics stay open to scrapers.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tritone-node
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: tritone-node
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: tritone-gateway
      ports:
        - port: 8001
    - ports:
        - port: 8002
