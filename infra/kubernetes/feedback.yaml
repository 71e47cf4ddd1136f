apiVersion: apps/v1
kind: Deployment
metadata:
  name: dubio-feedback
spec:
  # The ledger has one writer, so the old pod ends before the new one starts.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: dubio-feedback}
  template:
    metadata:
      labels: {app.kubernetes.io/name: dubio-feedback}
    spec:
      containers:
        - name: dubio
          image: dubio
          args: [feedback, --metrics-host=0.0.0.0, --metrics-port=8401, --log-format=json]
          env:
            - name: OMP_NUM_THREADS
              valueFrom:
                resourceFieldRef: {resource: requests.cpu}
          # Retraining runs in this container too.
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 12Gi}
          ports:
            - {name: metrics, containerPort: 8401}
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
