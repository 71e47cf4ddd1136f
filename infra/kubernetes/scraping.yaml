apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: dubio
spec:
  # The alerts and the dashboard know the services by these names of jobs.
  jobLabel: app.kubernetes.io/name
  selector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [dubio-scorer, dubio-serve, dubio-feedback]}
  podMetricsEndpoints:
    - {port: metrics, interval: 15s}
