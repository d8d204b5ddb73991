# A whole Prometheus config for one host, at the ports of the example configs. To use your own, copy
# the rule file's path and the job into it, and leave out the programs that you do not run.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: vnfkit
    static_configs:
      - targets:
          - 127.0.0.1:9401 # lbd
          - 127.0.0.1:9102 # dpid
          - 127.0.0.1:9633 # tcshape
          - 127.0.0.1:9477 # vnuioad
