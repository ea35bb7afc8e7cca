apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tritone-jobs
spec:
  accessModes: [ReadWriteMany] # set storageClassName if the default class cannot
  resources:
    requests: {storage: 110Gi}
