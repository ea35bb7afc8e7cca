# promtool test rules alerts.test.yaml
# Each alert is silent while things are well or only briefly wrong, and then fires.
rule_files: [alerts.yaml]

tests:
  - interval: 1m
    input_series:
      - series: tritone_build_info{job="t", instance="a", version="1"}
        values: 1x10 stale
    alert_rule_test:
      - {alertname: TritoneAbsent, eval_time: 14m}
      - alertname: TritoneAbsent
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No gateway answers Prometheus.

  - interval: 1m
    input_series:
      - series: tritone_build_info{job="t", instance="a", version="1"}
        values: 1x10 stale
      - series: up{job="t", instance="a"}
        values: 1x10 0x20
      - series: up{job="other", instance="a"}
        values: 0x30
    alert_rule_test:
      - {alertname: TritoneGatewayDown, eval_time: 12m}
      - alertname: TritoneGatewayDown
        eval_time: 14m
        exp_alerts:
          - exp_labels: {job: t, instance: a, severity: warning}
            exp_annotations:
              summary: a does not answer.

  - interval: 1m
    input_series:
      - series: tritone_build_info{job="t", instance="a", version="1"}
        values: 1x30
      - series: tritone_node_ready{job="t", instance="a", node="0"}
        values: 0x30
      - series: tritone_node_ready{job="t", instance="a", node="1"}
        values: 1x10 0x20
      - series: tritone_build_info{job="t", instance="b", version="1"}
        values: _x11 1x20
    alert_rule_test:
      - {alertname: TritoneNoNodeReady, eval_time: 12m}
      - alertname: TritoneNoNodeReady
        eval_time: 14m
        exp_alerts:
          - exp_labels: {job: t, instance: a, severity: critical}
            exp_annotations:
              summary: a has no node that is ready.
          - exp_labels: {job: t, instance: b, severity: critical}
            exp_annotations:
              summary: b has no node that is ready.

  - interval: 1m
    input_series:
      - series: tritone_node_ready{job="t", instance="a", node="0"}
        values: 1x5 0x2 1 1 0x20
      - series: tritone_node_ready{job="t", instance="a", node="1"}
        values: 1x30
    alert_rule_test:
      - {alertname: TritoneNodeDown, eval_time: 14m}
      - alertname: TritoneNodeDown
        eval_time: 17m
        exp_alerts:
          - exp_labels: {job: t, node: "0", severity: warning}
            exp_annotations:
              summary: Node 0 is not ready. See `node down` in a gateway's log.

  - interval: 1m
    input_series:
      - series: tritone_node_delay_seconds{job="t", instance="a", node="0"}
        values: 0.5x10 2x20
      - series: tritone_node_delay_seconds{job="t", instance="a", node="1"}
        values: 0.5x30
    alert_rule_test:
      - {alertname: TritoneNodeBehind, eval_time: 14m}
      - alertname: TritoneNodeBehind
        eval_time: 19m
        exp_alerts:
          - exp_labels: {job: t, node: "0", severity: warning}
            exp_annotations:
              summary: Node 0 is over 1 s behind. Add a node, or lower --max-streams.

  - interval: 1m
    input_series:
      - series: tritone_node_ready{job="t", instance="a", node="0"}
        values: 1x30
      - series: tritone_node_ready{job="t", instance="a", node="1"}
        values: 0x30
      - series: tritone_node_slots{job="t", instance="a", node="0"}
        values: 20x30
      - series: tritone_node_slots{job="t", instance="a", node="1"}
        values: 20x30
      - series: tritone_node_slots_taken{job="t", instance="a", node="0"}
        values: 15x10 19x20
    alert_rule_test:
      - {alertname: TritoneSlotsNearlyFull, eval_time: 14m}
      - alertname: TritoneSlotsNearlyFull
        eval_time: 17m
        exp_alerts:
          - exp_labels: {job: t, severity: warning}
            exp_annotations:
              summary: Over 90% of the stream slots are taken. Add a node.

  - interval: 1m
    input_series:
      - series: tritone_refusals_total{job="t", instance="a", code="overloaded"}
        values: 0 9x10 10+1x30
      - series: tritone_refusals_total{job="t", instance="a", code="unauthenticated"}
        values: 0+9x40
    alert_rule_test:
      - {alertname: TritoneRefusingCallers, eval_time: 20m}
      - alertname: TritoneRefusingCallers
        eval_time: 24m
        exp_alerts:
          - exp_labels: {job: t, severity: warning}
            exp_annotations:
              summary: Callers keep getting `overloaded`. The log's `refused` lines say why.

  - interval: 1m
    input_series:
      - series: tritone_streams_total{job="t", instance="a", outcome="done"}
        values: 0+100x40
      - series: tritone_streams_total{job="t", instance="a", outcome="dropped"}
        values: 0+50x40
      - series: tritone_streams_total{job="t", instance="a", outcome="internal"}
        values: 0+1x10 20+10x30
    alert_rule_test:
      - {alertname: TritoneStreamsFailing, eval_time: 14m}
      - alertname: TritoneStreamsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: t, severity: critical}
            exp_annotations:
              summary: Over 1% of streams end through a fault of the server.

  - interval: 1m
    input_series:
      - series: tritone_model_latency_seconds_bucket{job="t", instance="a", model="m", event="final", le="2.0"}
        values: 0+10x10 105+5x30
      - series: tritone_model_latency_seconds_bucket{job="t", instance="a", model="m", event="final", le="5.0"}
        values: 0+10x40
      - series: tritone_model_latency_seconds_bucket{job="t", instance="a", model="m", event="final", le="+Inf"}
        values: 0+10x40
    alert_rule_test:
      - {alertname: TritoneFinalsSlow, eval_time: 19m}
      - alertname: TritoneFinalsSlow
        eval_time: 26m
        exp_alerts:
          - exp_labels: {job: t, model: m, severity: warning}
            exp_annotations:
              summary: Over 5% of the live finals of m take more than 2 s.

  - interval: 1m
    input_series:
      - series: tritone_failovers_total{job="t", instance="a"}
        values: 0 40x20 41+1x40
    alert_rule_test:
      - {alertname: TritoneFailoversKeepComing, eval_time: 45m}
      - alertname: TritoneFailoversKeepComing
        eval_time: 55m
        exp_alerts:
          - exp_labels: {job: t, severity: warning}
            exp_annotations:
              summary: Streams keep losing their node. Check the nodes' logs, memory and /dev/shm.

  - interval: 1m
    input_series:
      - series: tritone_default_models{job="t", instance="a"}
        values: 1x10 2x40
    alert_rule_test:
      - {alertname: TritoneDefaultModelsDiffer, eval_time: 39m}
      - alertname: TritoneDefaultModelsDiffer
        eval_time: 42m
        exp_alerts:
          - exp_labels: {job: t, severity: warning}
            exp_annotations:
              summary: The nodes' default models differ, so a stream's text depends on its node.

  - interval: 1m
    input_series:
      - series: tritone_callback_events_total{job="t", instance="a", outcome="lost"}
        values: 0x10 1x10
      - series: tritone_callback_events_total{job="t", instance="a", outcome="delivered"}
        values: 0+9x20
      - series: tritone_job_callbacks_total{job="u", instance="a", outcome="lost"}
        values: 0x10 1x10
    alert_rule_test:
      - {alertname: TritoneCallbacksLost, eval_time: 10m}
      - alertname: TritoneCallbacksLost
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: t, severity: critical}
            exp_annotations:
              summary: A callback was given up. The gateway's log names the stream or the job.
          - exp_labels: {job: u, severity: critical}
            exp_annotations:
              summary: A callback was given up. The gateway's log names the stream or the job.

  - interval: 1m
    input_series:
      - series: tritone_callback_failures_total{job="t", instance="a"}
        values: 0 3x10 4+9x20
      - series: tritone_job_callbacks_total{job="u", instance="a", outcome="retried"}
        values: 0 1x10 5 6 6 7 7 7 7 8 8 8
    alert_rule_test:
      - {alertname: TritoneCallbacksFailing, eval_time: 15m}
      - alertname: TritoneCallbacksFailing
        eval_time: 19m
        exp_alerts:
          - exp_labels: {job: t, severity: warning}
            exp_annotations:
              summary: A callback's receiver keeps failing. The gateway's log names the stream or the job.
          - exp_labels: {job: u, severity: warning}
            exp_annotations:
              summary: A callback's receiver keeps failing. The gateway's log names the stream or the job.

  - interval: 1m
    input_series:
      - series: tritone_jobs_oldest_queued_seconds{job="t", instance="a"}
        values: 0+60x80
    alert_rule_test:
      - {alertname: TritoneJobsWaiting, eval_time: 63m}
      - alertname: TritoneJobsWaiting
        eval_time: 67m
        exp_alerts:
          - exp_labels: {job: t, severity: warning}
            exp_annotations:
              summary: A job has been queued for over an hour.

  - interval: 1m
    input_series:
      - series: tritone_jobs_finished_total{job="t", instance="a", outcome="done"}
        values: 0+20x80
      - series: tritone_jobs_finished_total{job="t", instance="a", outcome="failed"}
        values: 0+1x30 50+20x50
    alert_rule_test:
      - {alertname: TritoneJobsFailing, eval_time: 40m}
      - alertname: TritoneJobsFailing
        eval_time: 55m
        exp_alerts:
          - exp_labels: {job: t, severity: warning}
            exp_annotations:
              summary: Over 10% of jobs fail. Each one's `error` says why.

  - interval: 1m
    input_series:
      - series: tritone_jobs_bytes{job="t", instance="a"}
        values: 80x10 95x20
      - series: tritone_jobs_max_bytes{job="t", instance="a"}
        values: 100x30
      - series: tritone_jobs_free_bytes{job="u", instance="a"}
        values: 3e9x10 1e9x20
    alert_rule_test:
      - {alertname: TritoneJobsSpaceLow, eval_time: 14m}
      - alertname: TritoneJobsSpaceLow
        eval_time: 17m
        exp_alerts:
          - exp_labels: {job: t, severity: warning}
            exp_annotations:
              summary: Jobs are near --jobs-max-gib, or their disk has under 2 GiB free.
          - exp_labels: {job: u, severity: warning}
            exp_annotations:
              summary: Jobs are near --jobs-max-gib, or their disk has under 2 GiB free.

  - interval: 1m
    input_series:
      - series: tritone_jobs_store_up{job="t", instance="a"}
        values: 1x10 0x20
    alert_rule_test:
      - {alertname: TritoneJobsDatabaseDown, eval_time: 12m}
      - alertname: TritoneJobsDatabaseDown
        eval_time: 14m
        exp_alerts:
          - exp_labels: {job: t, instance: a, severity: critical}
            exp_annotations:
              summary: a cannot write to the jobs' database.
