# A StatefulSet for its disks: while Kafka is away, a replica's spool is the only record of its answers.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: dubio-serve
spec:
  serviceName: dubio-serve
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: dubio-serve}
  template:
    metadata:
      labels: {app.kubernetes.io/name: dubio-serve}
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: dubio-serve}
      containers:
        - name: dubio
          image: dubio
          args:
            - serve
            - --host=0.0.0.0
            - --tls-certificate=/etc/dubio/tls.crt
            - --tls-key=/etc/dubio/tls.key
            - --metrics-host=0.0.0.0
            - --metrics-port=8401
            - --log-format=json
          # No limit on the CPU: throttling would stop a replica for longer than a deadline.
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 4Gi}
          volumeMounts:
            # Put DUBIO_PREFIX before the folder's name, if you set one.
            - {name: spool, mountPath: /var/lib/dubio/spool}
          ports:
            - {name: https, containerPort: 8500}
            - {name: metrics, containerPort: 8401}
          # Requests go on coming until every node has heard that this pod is leaving.
          lifecycle:
            preStop:
              exec: {command: [sleep, "10"]}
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
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 2
  volumeClaimTemplates:
    - metadata: {name: spool}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: dubio-serve
spec:
  selector: {app.kubernetes.io/name: dubio-serve}
  ports:
    - {name: https, port: 8500, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: dubio-serve
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: dubio-serve}
