# Prometheus rules for Guestyard. docs/reference/runbook.md has an entry for each, and the scrape settings that they need.
#
# The API replica that reports a deployment's metrics can change, with a gap or an overlap. So a gauge is read as
# max(last_over_time(...[4m])), which bridges the gap, with a longer `for`, which outlasts the old replica's last value.
# A counter is merged with max before its increase is taken, or a replica that reports twice would count its gap again.
groups:
  - name: guestyard
    rules:
      - alert: GuestyardNotReporting
        expr: |
          group by (namespace) (last_over_time(guestyard_workers[1d]) or guestyard_guests_reaped_total)
          unless on (namespace) guestyard_workers
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No API replica reports the deployment. The API or Redis is down.
          runbook: docs/reference/runbook.md#guestyardnotreporting

      - alert: GuestyardRedisFull
        expr: |
          max by (namespace) (last_over_time(guestyard_redis_used_bytes[4m]))
          / (max by (namespace) (last_over_time(guestyard_redis_max_bytes[4m])) > 0)
          > 0.95
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Redis is full, or nearly. A full one takes no job, and running jobs wait.
          runbook: docs/reference/runbook.md#guestyardredisfull

      - alert: GuestyardNoWorkers
        expr: max by (namespace) (last_over_time(guestyard_workers[4m])) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No worker is alive, so no job runs and no guest is stopped.
          runbook: docs/reference/runbook.md#guestyardnoworkers

      - alert: GuestyardInstanceDown
        expr: |
          max by (namespace, instance) (last_over_time(guestyard_instance_healthy[4m])) == 0
          and max by (namespace, instance) (last_over_time(guestyard_instance_drained[4m])) == 0
          and max by (namespace, instance) (last_over_time(guestyard_instance_max_guests[4m])) > 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: The instance {{ $labels.instance }} does not answer.
          runbook: docs/reference/runbook.md#guestyardinstancedown

      # Only the reasons that are the service's fault. Scripts fail and limits are reached on any good day.
      - alert: GuestyardJobsFailing
        expr: |
          (
            sum by (namespace) (increase(max by (namespace, reason) (
              guestyard_jobs_finished_total{reason=~"start_failed|save_failed|guest_lost|crashed|model_error"}
            )[30m:1m])) > 2.5
          )
          / sum by (namespace) (increase(max by (namespace, state, reason) (guestyard_jobs_finished_total)[30m:1m]))
          > 0.25
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Over a quarter of jobs fail because of a guest, a worker or a model server.
          runbook: docs/reference/runbook.md#guestyardjobsfailing

      - alert: GuestyardRedisFilling
        expr: |
          max by (namespace) (last_over_time(guestyard_redis_used_bytes[4m]))
          / (max by (namespace) (last_over_time(guestyard_redis_max_bytes[4m])) > 0)
          > 0.8
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Redis uses over 80% of its maxmemory.
          runbook: docs/reference/runbook.md#guestyardredisfilling

      - alert: GuestyardGuestStuck
        expr: max by (namespace) (last_over_time(guestyard_guest_oldest_stop_age_seconds[4m])) > 600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A guest was told to stop over 15 minutes ago, and may still be running.
          runbook: docs/reference/runbook.md#guestyardgueststuck

      # A slow model's step can take many minutes: by default it may be silent for 15, and be retried for 10.
      - alert: GuestyardJobStalled
        expr: max by (namespace) (last_over_time(guestyard_job_oldest_step_age_seconds[4m])) > 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A running job has had no step or result for over an hour.
          runbook: docs/reference/runbook.md#guestyardjobstalled

      - alert: GuestyardQueueSlow
        expr: |
          max by (namespace) (last_over_time(guestyard_queue_oldest_age_seconds[4m])) > 3600
          and max by (namespace) (last_over_time(guestyard_admission_paused[4m])) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A job has been queued for over an hour.
          runbook: docs/reference/runbook.md#guestyardqueueslow

      - alert: GuestyardWorkersFull
        expr: |
          max by (namespace) (last_over_time(guestyard_ready_jobs[4m]))
          > (max by (namespace) (last_over_time(guestyard_worker_slots[4m])) > 0)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Jobs hold a slot and wait for a worker.
          runbook: docs/reference/runbook.md#guestyardworkersfull

      - alert: GuestyardAdmissionPaused
        expr: max by (namespace) (last_over_time(guestyard_admission_paused[4m])) == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Admission has been paused for an hour.
          runbook: docs/reference/runbook.md#guestyardadmissionpaused

      - alert: GuestyardModelFailing
        expr: |
          (sum by (namespace, model) (increase(guestyard_model_calls_total{outcome="error"}[10m])) > 5)
          / sum by (namespace, model) (increase(guestyard_model_calls_total[10m]))
          > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Most calls to the model {{ $labels.model }} fail.
          runbook: docs/reference/runbook.md#guestyardmodelfailing

      - alert: GuestyardApiErrors
        expr: |
          (sum by (namespace) (increase(guestyard_http_requests_total{route=~"/(v1|vm|tools|mcp).*", status=~"5.."}[10m])) > 5)
          / sum by (namespace) (increase(guestyard_http_requests_total{route=~"/(v1|vm|tools|mcp).*"}[10m]))
          > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Over 5% of API requests get a server error.
          runbook: docs/reference/runbook.md#guestyardapierrors

      - alert: GuestyardSavesFailing
        expr: sum by (namespace) (increase(guestyard_failed_saves_total[30m])) > 2.5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Jobs' files are not being saved.
          runbook: docs/reference/runbook.md#guestyardsavesfailing

      # A failing one is tried at least every ten minutes.
      - alert: GuestyardFollowUpsFailing
        expr: |
          sum by (namespace, kind) (increase(max by (namespace, kind, result) (
            guestyard_follow_ups_total{result!="done"}
          )[20m:1m])) > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Tries at a {{ $labels.kind }} have been failing for an hour.
          runbook: docs/reference/runbook.md#guestyardfollowupsfailing

      - alert: GuestyardSettingsDiffer
        expr: max by (namespace) (last_over_time(guestyard_processes_with_other_settings[4m])) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Processes have had different settings for half an hour.
          runbook: docs/reference/runbook.md#guestyardsettingsdiffer

      - alert: GuestyardForeignGuests
        expr: max by (namespace, instance) (last_over_time(guestyard_instance_foreign_guests[4m])) > 0
        for: 6h
        labels:
          severity: info
        annotations:
          summary: Guests of another deployment take slots at {{ $labels.instance }}.
          runbook: docs/reference/runbook.md#guestyardforeignguests
