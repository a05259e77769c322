groups:
  - name: stavos
    rules:
      - alert: StavosServiceDown
        # By what a target has exported, so that the name of its scrape job does not matter.
        expr: >
          up == 0 and on (job, instance)
          (up{job=~".*stavos.*"} or count by (job, instance) (last_over_time(stavos_queue_depth[1d])))
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
      - alert: StavosAllDown
        expr: absent(stavos_oldest_job_age_seconds)
        for: 5m
        labels: {severity: page}
        annotations:
          summary: No stavos process is being scraped.
      - alert: StavosQueueStuck
        # A long queue that moves is a busy day, not a fault.
        expr: max(stavos_oldest_job_age_seconds) > 600 and sum(increase(stavos_jobs_ended_total[10m])) == 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Jobs are waiting, and none has ended for ten minutes.
      - alert: StavosErrorRate
        # A client's own bad input is no error of ours.
        expr: >
          sum(rate(stavos_requests_total{code=~"INTERNAL|UNKNOWN|UNAVAILABLE|DEADLINE_EXCEEDED"}[5m]))
          / sum(rate(stavos_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: page}
        annotations:
          summary: More than 5 % of calls fail.
      - alert: StavosUnreliableWells
        expr: >
          sum(increase(stavos_verdicts_total{status=~"unreliable|failed"}[30m]))
          / sum(increase(stavos_verdicts_total[30m])) > 0.2
          and sum(increase(stavos_verdicts_total[30m])) >= 20
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: More than a fifth of wells are unreliable or failed. Check the focus, lamp and stage.
