apiVersion: 1
providers:
  - name: Dubio
    type: file
    options: {path: /etc/grafana/dashboards}
