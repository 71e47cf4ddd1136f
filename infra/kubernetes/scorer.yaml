# A StatefulSet for its stable names: a scorer that comes back aborts its predecessor's open transaction at once.
# It has no `replicas`, which each `kubectl apply` would take back from KEDA.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: dubio-scorer
spec:
  serviceName: dubio-scorer
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: dubio-scorer}
  template:
    metadata:
      labels: {app.kubernetes.io/name: dubio-scorer}
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: dubio-scorer}
      containers:
        - name: dubio
          image: dubio
          args: [score, --metrics-host=0.0.0.0, --metrics-port=8401, --log-format=json]
          env:
            - name: DUBIO_INSTANCE
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            # PyTorch would start a thread for each of the node's cores.
            - name: OMP_NUM_THREADS
              valueFrom:
                resourceFieldRef: {resource: requests.cpu}
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 4Gi}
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
---
apiVersion: v1
kind: Service
metadata:
  name: dubio-scorer
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: dubio-scorer}
  ports:
    - {name: metrics, port: 8401, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: dubio-scorer
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: dubio-scorer}
