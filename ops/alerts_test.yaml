# promtool test rules ops/alerts_test.yaml
#
# One sample a minute. Where there are several namespaces, only those in exp_alerts may fire.
rule_files: [alerts.yaml]
tests:
  - name: One of several deployments falls silent, and a change of replica is no silence
    interval: 1m
    input_series:
      - series: guestyard_workers{namespace="a"}
        values: 1x10 stale
      - series: guestyard_workers{pod="api-1"}
        values: 1x10 stale
      - series: guestyard_workers{namespace="handed-over", pod="api-1"}
        values: 1x10 stale
      - series: guestyard_workers{namespace="handed-over", pod="api-2"}
        values: _x14 1x30
      - series: guestyard_guests_reaped_total{namespace="only-workers"}
        values: _x11 0x30
    alert_rule_test:
      - eval_time: 15m
        alertname: GuestyardNotReporting
        exp_alerts: []
      - eval_time: 17m
        alertname: GuestyardNotReporting
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a}
            exp_annotations:
              summary: No API replica reports the deployment. The API or Redis is down.
              runbook: docs/reference/runbook.md#guestyardnotreporting
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No API replica reports the deployment. The API or Redis is down.
              runbook: docs/reference/runbook.md#guestyardnotreporting
          - exp_labels: {severity: critical, namespace: only-workers}
            exp_annotations:
              summary: No API replica reports the deployment. The API or Redis is down.
              runbook: docs/reference/runbook.md#guestyardnotreporting

  - name: Redis fills up, unlike one with room or with no limit
    interval: 1m
    input_series:
      - series: guestyard_redis_used_bytes{namespace="a"}
        values: 85x20 100x10
      - series: guestyard_redis_max_bytes{namespace="a"}
        values: 100x31
      - series: guestyard_redis_used_bytes{namespace="room"}
        values: 75x31
      - series: guestyard_redis_max_bytes{namespace="room"}
        values: 100x31
      - series: guestyard_redis_used_bytes{namespace="no-limit"}
        values: 100x31
      - series: guestyard_redis_max_bytes{namespace="no-limit"}
        values: 0x31
    alert_rule_test:
      - eval_time: 10m
        alertname: GuestyardRedisFilling
        exp_alerts: []
      - eval_time: 20m
        alertname: GuestyardRedisFilling
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a}
            exp_annotations:
              summary: Redis uses over 80% of its maxmemory.
              runbook: docs/reference/runbook.md#guestyardredisfilling
      - eval_time: 20m
        alertname: GuestyardRedisFull
        exp_alerts: []
      - eval_time: 30m
        alertname: GuestyardRedisFull
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a}
            exp_annotations:
              summary: Redis is full, or nearly. A full one takes no job, and running jobs wait.
              runbook: docs/reference/runbook.md#guestyardredisfull

  - name: The last worker is gone, unlike one that restarts
    interval: 1m
    input_series:
      - series: guestyard_workers{namespace="a"}
        values: 1x4 0x20
      - series: guestyard_workers
        values: 1x4 0x20
      - series: guestyard_workers{namespace="restarts"}
        values: 1x4 0x2 1x20
    alert_rule_test:
      - eval_time: 9m
        alertname: GuestyardNoWorkers
        exp_alerts: []
      - eval_time: 11m
        alertname: GuestyardNoWorkers
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a}
            exp_annotations:
              summary: No worker is alive, so no job runs and no guest is stopped.
              runbook: docs/reference/runbook.md#guestyardnoworkers
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No worker is alive, so no job runs and no guest is stopped.
              runbook: docs/reference/runbook.md#guestyardnoworkers

  - name: An instance is down, and was neither drained nor emptied
    interval: 1m
    input_series:
      - series: guestyard_instance_healthy{namespace="a", instance="pve"}
        values: 0x20
      - series: guestyard_instance_drained{namespace="a", instance="pve"}
        values: 0x20
      - series: guestyard_instance_max_guests{namespace="a", instance="pve"}
        values: 4x20
      - series: guestyard_instance_healthy{namespace="drained", instance="pve"}
        values: 0x20
      - series: guestyard_instance_drained{namespace="drained", instance="pve"}
        values: 1x20
      - series: guestyard_instance_max_guests{namespace="drained", instance="pve"}
        values: 4x20
      - series: guestyard_instance_healthy{namespace="emptied", instance="pve"}
        values: 0x20
      - series: guestyard_instance_drained{namespace="emptied", instance="pve"}
        values: 0x20
      - series: guestyard_instance_max_guests{namespace="emptied", instance="pve"}
        values: 0x20
      - series: guestyard_instance_healthy{namespace="healthy", instance="pve"}
        values: 1x20
      - series: guestyard_instance_drained{namespace="healthy", instance="pve"}
        values: 0x20
      - series: guestyard_instance_max_guests{namespace="healthy", instance="pve"}
        values: 4x20
    alert_rule_test:
      - eval_time: 9m
        alertname: GuestyardInstanceDown
        exp_alerts: []
      - eval_time: 11m
        alertname: GuestyardInstanceDown
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a, instance: pve}
            exp_annotations:
              summary: The instance pve does not answer.
              runbook: docs/reference/runbook.md#guestyardinstancedown

  - name: Many jobs fail through no fault of their own
    interval: 1m
    input_series:
      - series: guestyard_jobs_finished_total{namespace="a", reason="guest_lost"}
        values: 0+1x30
      - series: guestyard_jobs_finished_total{namespace="a", reason="completed"}
        values: 0+2x30
      - series: guestyard_jobs_finished_total{namespace="scripts", reason="script_failed"}
        values: 0+9x30
      - series: guestyard_jobs_finished_total{namespace="scripts", reason="crashed"}
        values: 0x30
      - series: guestyard_jobs_finished_total{namespace="busy", reason="guest_lost"}
        values: 0+1x30
      - series: guestyard_jobs_finished_total{namespace="busy", reason="completed"}
        values: 0+9x30
    alert_rule_test:
      - eval_time: 4m
        alertname: GuestyardJobsFailing
        exp_alerts: []
      - eval_time: 30m
        alertname: GuestyardJobsFailing
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a}
            exp_annotations:
              summary: Over a quarter of jobs fail because of a guest, a worker or a model server.
              runbook: docs/reference/runbook.md#guestyardjobsfailing

  - name: Two failures count as two when the reporting replica changes and changes back
    interval: 1m
    input_series:
      - series: guestyard_jobs_finished_total{namespace="a", reason="crashed", pod="api-1"}
        values: 50x9 stale _x9 52x20
      - series: guestyard_jobs_finished_total{namespace="a", reason="crashed", pod="api-2"}
        values: _x10 50x3 52x5 stale
    alert_rule_test:
      - eval_time: 30m
        alertname: GuestyardJobsFailing
        exp_alerts: []
      - eval_time: 38m
        alertname: GuestyardJobsFailing
        exp_alerts: []

  - name: A guest does not stop, while the reporting replica changes with a gap
    interval: 1m
    input_series:
      - series: guestyard_guest_oldest_stop_age_seconds{pod="api-1"}
        values: 0+60x12 stale
      - series: guestyard_guest_oldest_stop_age_seconds{pod="api-2"}
        values: _x16 960+60x10
      - series: guestyard_guest_oldest_stop_age_seconds{namespace="stops"}
        values: 0+60x9 0x20
    alert_rule_test:
      - eval_time: 10m
        alertname: GuestyardGuestStuck
        exp_alerts: []
      - eval_time: 17m
        alertname: GuestyardGuestStuck
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A guest was told to stop over 15 minutes ago, and may still be running.
              runbook: docs/reference/runbook.md#guestyardgueststuck

  - name: The last value of a replica that has gone does not fire
    interval: 1m
    input_series:
      - series: guestyard_guest_oldest_stop_age_seconds{pod="api-1"}
        values: 0+60x11 stale
      - series: guestyard_guest_oldest_stop_age_seconds{pod="api-2"}
        values: _x12 0x20
    alert_rule_test:
      - eval_time: 16m
        alertname: GuestyardGuestStuck
        exp_alerts: []
      - eval_time: 17m
        alertname: GuestyardGuestStuck
        exp_alerts: []

  - name: A job stalls, unlike one whose steps take 45 minutes
    interval: 1m
    input_series:
      - series: guestyard_job_oldest_step_age_seconds{namespace="a"}
        values: 0+60x90
      - series: guestyard_job_oldest_step_age_seconds{namespace="slow-model"}
        values: 0+60x45 0+60x45
    alert_rule_test:
      - eval_time: 55m
        alertname: GuestyardJobStalled
        exp_alerts: []
      - eval_time: 70m
        alertname: GuestyardJobStalled
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a}
            exp_annotations:
              summary: A running job has had no step or result for over an hour.
              runbook: docs/reference/runbook.md#guestyardjobstalled

  - name: A job waits long, and no pause explains it
    interval: 1m
    input_series:
      - series: guestyard_queue_oldest_age_seconds
        values: 0+60x90
      - series: guestyard_admission_paused
        values: 0x90
      - series: guestyard_queue_oldest_age_seconds{namespace="paused"}
        values: 0+60x90
      - series: guestyard_admission_paused{namespace="paused"}
        values: 1x90
    alert_rule_test:
      - eval_time: 60m
        alertname: GuestyardQueueSlow
        exp_alerts: []
      - eval_time: 80m
        alertname: GuestyardQueueSlow
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A job has been queued for over an hour.
              runbook: docs/reference/runbook.md#guestyardqueueslow

  - name: There are more ready jobs than the workers can take
    interval: 1m
    input_series:
      - series: guestyard_ready_jobs{namespace="a"}
        values: 11x20
      - series: guestyard_worker_slots{namespace="a"}
        values: 10x20
      - series: guestyard_ready_jobs{namespace="just-fits"}
        values: 10x20
      - series: guestyard_worker_slots{namespace="just-fits"}
        values: 10x20
      - series: guestyard_ready_jobs{namespace="no-workers"}
        values: 3x20
      - series: guestyard_worker_slots{namespace="no-workers"}
        values: 0x20
    alert_rule_test:
      - eval_time: 10m
        alertname: GuestyardWorkersFull
        exp_alerts: []
      - eval_time: 16m
        alertname: GuestyardWorkersFull
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a}
            exp_annotations:
              summary: Jobs hold a slot and wait for a worker.
              runbook: docs/reference/runbook.md#guestyardworkersfull

  - name: A pause is forgotten
    interval: 1m
    input_series:
      - series: guestyard_admission_paused{namespace="a"}
        values: 1x70
      - series: guestyard_admission_paused{namespace="resumed"}
        values: 1x40 0x30
    alert_rule_test:
      - eval_time: 50m
        alertname: GuestyardAdmissionPaused
        exp_alerts: []
      - eval_time: 65m
        alertname: GuestyardAdmissionPaused
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a}
            exp_annotations:
              summary: Admission has been paused for an hour.
              runbook: docs/reference/runbook.md#guestyardadmissionpaused

  - name: A model has never answered, while another needs a retry now and then
    interval: 1m
    input_series:
      - series: guestyard_model_calls_total{model="down", outcome="error", pod="worker-1"}
        values: 0+2x30
      - series: guestyard_model_calls_total{model="flaky", outcome="error", pod="worker-1"}
        values: 0+1x30
      - series: guestyard_model_calls_total{model="flaky", outcome="ok", pod="worker-2"}
        values: 0+3x30
      - series: guestyard_model_calls_total{model="one-error", outcome="error", pod="worker-1"}
        values: 0x15 1x15
    alert_rule_test:
      - eval_time: 5m
        alertname: GuestyardModelFailing
        exp_alerts: []
      - eval_time: 20m
        alertname: GuestyardModelFailing
        exp_alerts:
          - exp_labels: {severity: warning, model: down}
            exp_annotations:
              summary: Most calls to the model down fail.
              runbook: docs/reference/runbook.md#guestyardmodelfailing

  - name: Requests fail, and probes do not count
    interval: 1m
    input_series:
      - series: guestyard_http_requests_total{namespace="a", route="/tools/vm_agent", status="500"}
        values: 0+2x30
      - series: guestyard_http_requests_total{namespace="a", route="/v1/jobs", status="200"}
        values: 0+10x30
      - series: guestyard_http_requests_total{namespace="a", route="/healthz", status="200"}
        values: 0+100x30
      - series: guestyard_http_requests_total{namespace="mcp", route="/mcp", status="500"}
        values: 0+2x30
      - series: guestyard_http_requests_total{namespace="probes", route="/readyz", status="503"}
        values: 0+10x30
      - series: guestyard_http_requests_total{namespace="busy", route="/v1/jobs", status="500"}
        values: 0+2x30
      - series: guestyard_http_requests_total{namespace="busy", route="/v1/jobs", status="200"}
        values: 0+100x30
    alert_rule_test:
      - eval_time: 5m
        alertname: GuestyardApiErrors
        exp_alerts: []
      - eval_time: 20m
        alertname: GuestyardApiErrors
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a}
            exp_annotations:
              summary: Over 5% of API requests get a server error.
              runbook: docs/reference/runbook.md#guestyardapierrors
          - exp_labels: {severity: warning, namespace: mcp}
            exp_annotations:
              summary: Over 5% of API requests get a server error.
              runbook: docs/reference/runbook.md#guestyardapierrors

  - name: Saves keep failing, unlike one save
    interval: 1m
    input_series:
      - series: guestyard_failed_saves_total{namespace="a"}
        values: 0+1x20
      - series: guestyard_failed_saves_total{namespace="once"}
        values: 0x5 1x15
    alert_rule_test:
      - eval_time: 4m
        alertname: GuestyardSavesFailing
        exp_alerts: []
      - eval_time: 15m
        alertname: GuestyardSavesFailing
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a}
            exp_annotations:
              summary: Jobs' files are not being saved.
              runbook: docs/reference/runbook.md#guestyardsavesfailing

  - name: One webhook is retried for an hour, unlike a release that got through
    interval: 1m
    input_series:
      - series: guestyard_follow_ups_total{kind="webhook", result="retried"}
        values: 0 9x9 10x9 11x9 12x9 13x9 14x9 15x9
      - series: guestyard_follow_ups_total{kind="release", result="retried"}
        values: 0 9x70
      - series: guestyard_follow_ups_total{kind="release", result="done"}
        values: 0+1x70
    alert_rule_test:
      - eval_time: 50m
        alertname: GuestyardFollowUpsFailing
        exp_alerts: []
      - eval_time: 65m
        alertname: GuestyardFollowUpsFailing
        exp_alerts:
          - exp_labels: {severity: warning, kind: webhook}
            exp_annotations:
              summary: Tries at a webhook have been failing for an hour.
              runbook: docs/reference/runbook.md#guestyardfollowupsfailing

  - name: A rolling change never ends
    interval: 1m
    input_series:
      - series: guestyard_processes_with_other_settings
        values: 2x40
    alert_rule_test:
      - eval_time: 20m
        alertname: GuestyardSettingsDiffer
        exp_alerts: []
      - eval_time: 35m
        alertname: GuestyardSettingsDiffer
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Processes have had different settings for half an hour.
              runbook: docs/reference/runbook.md#guestyardsettingsdiffer

  - name: Foreign guests stay, unlike the doctor's
    interval: 1m
    input_series:
      - series: guestyard_instance_foreign_guests{instance="pve"}
        values: 2x370
      - series: guestyard_instance_foreign_guests{instance="local"}
        values: 0x350 1x20
    alert_rule_test:
      - eval_time: 5h
        alertname: GuestyardForeignGuests
        exp_alerts: []
      - eval_time: 365m
        alertname: GuestyardForeignGuests
        exp_alerts:
          - exp_labels: {severity: info, instance: pve}
            exp_annotations:
              summary: Guests of another deployment take slots at pve.
              runbook: docs/reference/runbook.md#guestyardforeignguests
