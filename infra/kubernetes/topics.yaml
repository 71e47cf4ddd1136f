apiVersion: batch/v1
kind: Job
metadata:
  name: dubio-topics
spec:
  # A Job cannot be changed, so it makes way for the next `kubectl apply`.
  ttlSecondsAfterFinished: 60
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: dubio
          image: dubio
          args: [topics, --partitions=12, --replicas=3]
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
