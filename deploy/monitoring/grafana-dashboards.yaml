apiVersion: 1
providers:
  - {name: Tritone, type: file, options: {path: /etc/grafana/dashboards}}
