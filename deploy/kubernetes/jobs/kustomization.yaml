# Jobs. The gateways share a volume, and the PostgreSQL that the secret's jobs-database names.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - volume.yaml

patches:
  - patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: tritone-gateway
      spec:
        template:
          spec:
            securityContext:
              fsGroup: 1000
              fsGroupChangePolicy: OnRootMismatch
            containers:
              - name: gateway
                env:
                  - {name: TRITONE_JOBS_DIR, value: /jobs/store}
                  - {name: TRITONE_JOBS_MAX_GIB, value: "100"} # keep it below the volume's size
                  - name: TRITONE_JOBS_DATABASE
                    valueFrom:
                      secretKeyRef: {name: tritone, key: jobs-database}
                readinessProbe: # jobs can be submitted and collected while no node is ready
                  httpGet: {path: /healthz, port: http}
                  initialDelaySeconds: 5 # to find the nodes
                volumeMounts:
                  - {name: jobs, mountPath: /jobs}
            volumes:
              - name: jobs
                persistentVolumeClaim: {claimName: tritone-jobs}
