# Prometheus rules for Tritone's gateways, under any job name. alerts.test.yaml tests each.
groups:
  - name: tritone
    rules:
      - alert: TritoneAbsent
        expr: absent(tritone_build_info)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No gateway answers Prometheus.
      - alert: TritoneGatewayDown
        expr: up == 0 and on (job, instance) last_over_time(tritone_build_info[1d])
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
      - alert: TritoneNoNodeReady
        # A gateway that has found no node has no tritone_node_ready at all.
        expr: >-
          max by (job, instance) (tritone_build_info)
          unless on (job, instance) tritone_node_ready == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has no node that is ready."
      - alert: TritoneNodeDown
        expr: max by (job, node) (tritone_node_ready) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} is not ready. See `node down` in a gateway's log.
      - alert: TritoneNodeBehind
        expr: max by (job, node) (avg_over_time(tritone_node_delay_seconds[2m])) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} is over 1 s behind. Add a node, or lower --max-streams.
      - alert: TritoneSlotsNearlyFull
        # Recordings and jobs stop at 75%.
        expr: >-
          max by (job) (
            sum by (job, instance) (tritone_node_slots_taken and tritone_node_ready == 1)
            / sum by (job, instance) (tritone_node_slots and tritone_node_ready == 1)
          ) > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 90% of the stream slots are taken. Add a node.
      - alert: TritoneRefusingCallers
        expr: sum by (job) (rate(tritone_refusals_total{code="overloaded"}[2m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Callers keep getting `overloaded`. The log's `refused` lines say why.
      - alert: TritoneStreamsFailing
        expr: >-
          sum by (job) (rate(tritone_streams_total{outcome=~"internal|unavailable|expired"}[5m]))
          / sum by (job) (rate(tritone_streams_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of streams end through a fault of the server.
      - alert: TritoneFinalsSlow
        expr: >-
          histogram_quantile(0.95, sum by (job, model, le) (
            rate(tritone_model_latency_seconds_bucket{event="final"}[5m])
          )) > 2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of the live finals of {{ $labels.model }} take more than 2 s.
      - alert: TritoneFailoversKeepComing
        # One lost node, or one rollout, is over sooner.
        expr: sum by (job) (rate(tritone_failovers_total[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Streams keep losing their node. Check the nodes' logs, memory and /dev/shm.
      - alert: TritoneDefaultModelsDiffer
        expr: max by (job) (tritone_default_models) > 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The nodes' default models differ, so a stream's text depends on its node.
      - alert: TritoneCallbacksLost
        expr: >-
          sum by (job) (increase(tritone_callback_events_total{outcome="lost"}[15m])) > 0
          or sum by (job) (increase(tritone_job_callbacks_total{outcome="lost"}[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: A callback was given up. The gateway's log names the stream or the job.
      - alert: TritoneCallbacksFailing
        # It warns before the ten minutes after which a stream's event is lost. A job's tries are further apart.
        expr: >-
          sum by (job) (rate(tritone_callback_failures_total[2m])) > 0
          or sum by (job) (rate(tritone_job_callbacks_total{outcome="retried"}[4m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A callback's receiver keeps failing. The gateway's log names the stream or the job.
      - alert: TritoneJobsWaiting
        expr: max by (job) (tritone_jobs_oldest_queued_seconds) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A job has been queued for over an hour.
      - alert: TritoneJobsFailing
        expr: >-
          sum by (job) (rate(tritone_jobs_finished_total{outcome="failed"}[30m]))
          / sum by (job) (rate(tritone_jobs_finished_total[30m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 10% of jobs fail. Each one's `error` says why.
      - alert: TritoneJobsSpaceLow
        expr: >-
          max by (job) (tritone_jobs_bytes / tritone_jobs_max_bytes) > 0.9
          or min by (job) (tritone_jobs_free_bytes) < 2 * 1024 ^ 3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Jobs are near --jobs-max-gib, or their disk has under 2 GiB free.
      - alert: TritoneJobsDatabaseDown
        expr: tritone_jobs_store_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write to the jobs' database."
