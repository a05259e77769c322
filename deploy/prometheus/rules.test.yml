rule_files: [rules.yml]
tests:
  - name: a queue is stuck only once jobs stop ending
    interval: 1m
    input_series:
      - {series: stavos_oldest_job_age_seconds, values: 0+60x60}
      - {series: stavos_jobs_ended_total, values: 0+5x30 150x30}
    alert_rule_test:
      - {eval_time: 30m, alertname: StavosQueueStuck}
      - eval_time: 50m
        alertname: StavosQueueStuck
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "Jobs are waiting, and none has ended for ten minutes."}
  - name: our errors count, and bad input does not
    interval: 1m
    input_series:
      - {series: 'stavos_requests_total{code="OK"}', values: 0+100x60}
      - {series: 'stavos_requests_total{code="INVALID_ARGUMENT"}', values: 0+50x60}
      - {series: 'stavos_requests_total{code="INTERNAL"}', values: 0x30 0+20x30}
    alert_rule_test:
      - {eval_time: 30m, alertname: StavosErrorRate}
      - eval_time: 50m
        alertname: StavosErrorRate
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: More than 5 % of calls fail.}
  - name: unreliable wells count, and dead embryos do not
    interval: 1m
    input_series:
      - {series: 'stavos_verdicts_total{status="beating"}', values: 0+5x70}
      - {series: 'stavos_verdicts_total{status="no_beat"}', values: 0+5x70}
      - {series: 'stavos_verdicts_total{status="unreliable"}', values: 0x35 0+6x35}
    alert_rule_test:
      - {eval_time: 35m, alertname: StavosUnreliableWells}
      - eval_time: 65m
        alertname: StavosUnreliableWells
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations:
              summary: More than a fifth of wells are unreliable or failed. Check the focus, lamp and stage.
  - name: a service that stops answering
    interval: 1m
    input_series:
      - {series: 'up{job="stavos", instance="sta"}', values: 1x10 0x10}
      - {series: 'up{job="pods", instance="gateway"}', values: 1x10 0x10}
      - {series: 'stavos_queue_depth{job="pods", instance="gateway"}', values: 0x10}
      - {series: 'up{job="pods", instance="not ours"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: StavosServiceDown}
      - eval_time: 18m
        alertname: StavosServiceDown
        exp_alerts:
          - exp_labels: {severity: page, job: stavos, instance: sta}
            exp_annotations: {summary: sta does not answer.}
          - exp_labels: {severity: page, job: pods, instance: gateway}
            exp_annotations: {summary: gateway does not answer.}
  - name: every process is gone
    interval: 1m
    input_series:
      - {series: stavos_oldest_job_age_seconds, values: 0x10}
    alert_rule_test:
      - {eval_time: 9m, alertname: StavosAllDown}
      - eval_time: 30m
        alertname: StavosAllDown
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: No stavos process is being scraped.}
