apiVersion: apps/v1
kind: Deployment
metadata:
  name: dubio-console
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: dubio-console}
  template:
    metadata:
      labels: {app.kubernetes.io/name: dubio-console}
    spec:
      containers:
        - name: dubio
          image: dubio
          args: [console, --host=0.0.0.0, --log-format=json]
          env:
            - name: OMP_NUM_THREADS
              valueFrom:
                resourceFieldRef: {resource: requests.cpu}
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 8Gi}
          ports:
            - {name: http, containerPort: 8400}
          startupProbe:
            tcpSocket: {port: http}
            periodSeconds: 2
            failureThreshold: 150
          # Not /health: a restart does not bring the database back.
          livenessProbe:
            tcpSocket: {port: http}
          readinessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
---
apiVersion: v1
kind: Service
metadata:
  name: dubio-console
spec:
  selector: {app.kubernetes.io/name: dubio-console}
  ports:
    - {name: http, port: 8400, targetPort: http}
