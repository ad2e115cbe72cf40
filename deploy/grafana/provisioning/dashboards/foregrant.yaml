apiVersion: 1
providers:
  - name: foregrant
    type: file
    options:
      path: /etc/grafana/dashboards
