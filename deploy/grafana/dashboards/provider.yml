apiVersion: 1

providers:
  - name: unlearnd
    type: file
    options:
      path: /etc/grafana/provisioning/dashboards
