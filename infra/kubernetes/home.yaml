# The models and the ledger. Its storage class must let many nodes mount it, and support file locks.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: dubio-home
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 200Gi}
