# Every replica exports the same ledger, so each expression first aggregates the replicas into one series.
# The team label exists only if the settings list teams.
# A line's timestamp is the end of its last day: "within 30 days" is less than 31 days from now.
groups:
  - name: polexc
    rules:
      - alert: PolexcExceptionsDueIn30Days
        expr: |
          count by (owner, team) (
            max by (namespace, workload, owner, team) (polexc_exception_expiry_timestamp_seconds) - time() <= 31 * 86400 > 8 * 86400
          )
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.owner }} has {{ $value }} image exception(s) that expire within 30 days"
      - alert: PolexcExceptionsDueIn7Days
        expr: |
          count by (owner, team) (
            max by (namespace, workload, owner, team) (polexc_exception_expiry_timestamp_seconds) - time() <= 8 * 86400 > 0
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.owner }} has {{ $value }} image exception(s) that expire within 7 days"
      - alert: PolexcExceptionsExpired
        expr: count by (owner, team) (max by (namespace, workload, owner, team) (polexc_exception_expiry_timestamp_seconds) <= time())
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.owner }} has {{ $value }} expired image exception(s); changes to those workloads are refused"
      - alert: PolexcDebtOverLimit
        expr: max(polexc_debt) > max(polexc_debt_limit)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The floating-image debt of {{ $value }} is over its limit"
      - alert: PolexcTeamDebtOverLimit
        expr: max by (team) (polexc_team_debt) > max by (team) (polexc_team_debt_limit)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.team }} has a floating-image debt of {{ $value }}, which is over its limit"
      - alert: PolexcUnmanagedViolations
        expr: sum by (team) (max by (namespace, team) (polexc_violations{status="unmanaged"})) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} workload(s) have a floating image and no exception; `polexc scan --details` lists them"
      - alert: PolexcMixedWorkload
        expr: max by (namespace, workload, team) (polexc_mixed_workload) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The Pods of {{ $labels.namespace }}/{{ $labels.workload }} run different builds of one image"
      - alert: PolexcWorkloadThawed
        expr: max by (namespace, workload, team) (polexc_thaw_end_timestamp_seconds) - time() > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.namespace }}{{ with $labels.workload }}/{{ . }}{{ end }} is thawed for another {{ $value | humanizeDuration }}"
      - alert: PolexcLedgerInvalid
        expr: min(polexc_ledger_valid) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The ledger is invalid; the last good one is in force, and a replica that restarts will not get ready
      - alert: PolexcSyncStalled
        expr: time() - max(polexc_last_sync_timestamp_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Namespace labels have not been seen equal to the ledger for over 10 minutes
      - alert: PolexcViewStale
        expr: max by (resource) (polexc_watch_age_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "polexc cannot watch {{ $labels.resource }}, so its reports answer 503"
      - alert: PolexcCertificateExpiring
        expr: min(polexc_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        labels: {severity: critical}
        annotations:
          summary: The webhook's certificate ends within 14 days
      - alert: PolexcDown
        expr: absent(polexc_ledger_valid)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No polexc replica answers; pinned images are admitted, and exempt ones are not
