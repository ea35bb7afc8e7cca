# Nodes on the CPU. The 16 streams are for Whisper base on four cores: measure your own.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: tritone-node
      spec:
        strategy:
          rollingUpdate: {maxUnavailable: 0}
        template:
          spec:
            tolerations: null
            nodeSelector:
              kubernetes.io/arch: amd64
            containers:
              - name: node
                image: tritone
                env:
                  - {name: TRITONE_MAX_STREAMS, value: "16"}
                resources: # a node chooses its threads and instances by the CPU limit
                  requests: {cpu: "4", memory: 4Gi}
                  limits: {cpu: "4", memory: 8Gi, nvidia.com/gpu: null}
  - target: {kind: HorizontalPodAutoscaler, name: tritone-node}
    patch: |-
      - {op: replace, path: /spec/metrics/0/pods/target/averageValue, value: "8"}
