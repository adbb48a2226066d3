# promtool test rules. The clock starts at 0, and two replicas export each series.
rule_files: [../charts/polexc/files/alerts.yaml]
tests:
  - name: a line moves through the three expiry alerts, and replicas do not double it
    interval: 1m
    input_series:
      - {series: 'polexc_exception_expiry_timestamp_seconds{pod="1", namespace="n", workload="past", owner="a"}', values: 60x10}
      - {series: 'polexc_exception_expiry_timestamp_seconds{pod="2", namespace="n", workload="past", owner="a"}', values: 60x10}
      - {series: 'polexc_exception_expiry_timestamp_seconds{pod="1", namespace="n", workload="day7", owner="a"}', values: 691200x10}
      - {series: 'polexc_exception_expiry_timestamp_seconds{pod="1", namespace="n", workload="day30", owner="b"}', values: 2678400x10}
      - {series: 'polexc_exception_expiry_timestamp_seconds{pod="2", namespace="n", workload="day30", owner="b"}', values: 2678400x10}
      - {series: 'polexc_exception_expiry_timestamp_seconds{pod="1", namespace="n", workload="day31", owner="b"}', values: 2764800x10}
    alert_rule_test:
      - {eval_time: 0m, alertname: PolexcExceptionsExpired}
      - eval_time: 0m
        alertname: PolexcExceptionsDueIn7Days
        exp_alerts:
          - exp_labels: {owner: a, severity: warning}
            exp_annotations: {summary: a has 2 image exception(s) that expire within 7 days}
      - eval_time: 0m
        alertname: PolexcExceptionsDueIn30Days
        exp_alerts:
          - exp_labels: {owner: b, severity: info}
            exp_annotations: {summary: b has 1 image exception(s) that expire within 30 days}
      - eval_time: 1m
        alertname: PolexcExceptionsExpired
        exp_alerts:
          - exp_labels: {owner: a, severity: warning}
            exp_annotations: {summary: a has 1 expired image exception(s); changes to those workloads are refused}

  - name: each expiry alert reaches the line's team
    interval: 1m
    input_series:
      - {series: 'polexc_exception_expiry_timestamp_seconds{namespace="n", workload="past", owner="a", team="shop"}', values: 0x10}
      - {series: 'polexc_exception_expiry_timestamp_seconds{namespace="n", workload="day7", owner="a", team="shop"}', values: 691200x10}
      - {series: 'polexc_exception_expiry_timestamp_seconds{namespace="m", workload="day30", owner="a", team="pay"}', values: 2678400x10}
    promql_expr_test:
      - expr: count by (alertname, team) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="PolexcExceptionsExpired", team="shop"}', value: 1}
          - {labels: '{alertname="PolexcExceptionsDueIn7Days", team="shop"}', value: 1}
          - {labels: '{alertname="PolexcExceptionsDueIn30Days", team="pay"}', value: 1}

  - name: debt, mixed builds and thaws reach their team, and replicas do not double them
    interval: 1m
    input_series:
      - {series: 'polexc_violations{pod="1", namespace="n", status="unmanaged", team="shop"}', values: 2x70}
      - {series: 'polexc_violations{pod="2", namespace="n", status="unmanaged", team="shop"}', values: 2x70}
      - {series: 'polexc_violations{pod="1", namespace="m", status="unmanaged", team="shop"}', values: 1x70}
      - {series: 'polexc_violations{pod="1", namespace="of-no-team", status="unmanaged"}', values: 1x70}
      - {series: 'polexc_team_debt{pod="1", team="shop"}', values: 3x70}
      - {series: 'polexc_team_debt{pod="2", team="shop"}', values: 3x70}
      - {series: 'polexc_team_debt_limit{pod="1", team="shop"}', values: 2x70}
      - {series: 'polexc_team_debt{pod="1", team="with-no-limit"}', values: 9x70}
      - {series: 'polexc_mixed_workload{pod="1", namespace="n", workload="deployment/web", team="shop"}', values: 1x70}
      - {series: 'polexc_mixed_workload{pod="2", namespace="n", workload="deployment/web", team="shop"}', values: 1x70}
      - {series: 'polexc_thaw_end_timestamp_seconds{pod="1", namespace="n", workload="deployment/web", team="shop"}', values: 1800x70}
      - {series: 'polexc_thaw_end_timestamp_seconds{pod="2", namespace="n", workload="deployment/web", team="shop"}', values: 1800x70}
    alert_rule_test:
      - eval_time: 60m
        alertname: PolexcUnmanagedViolations
        exp_alerts:
          - exp_labels: {team: shop, severity: warning}
            exp_annotations: {summary: "3 workload(s) have a floating image and no exception; `polexc scan --details` lists them"}
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "1 workload(s) have a floating image and no exception; `polexc scan --details` lists them"}
      - eval_time: 15m
        alertname: PolexcTeamDebtOverLimit
        exp_alerts:
          - exp_labels: {team: shop, severity: warning}
            exp_annotations: {summary: "shop has a floating-image debt of 3, which is over its limit"}
      - {eval_time: 29m, alertname: PolexcMixedWorkload}
      - eval_time: 30m
        alertname: PolexcMixedWorkload
        exp_alerts:
          - exp_labels: {namespace: n, workload: deployment/web, team: shop, severity: warning}
            exp_annotations: {summary: The Pods of n/deployment/web run different builds of one image}
      - eval_time: 10m
        alertname: PolexcWorkloadThawed
        exp_alerts:
          - exp_labels: {namespace: n, workload: deployment/web, team: shop, severity: info}
            exp_annotations: {summary: "n/deployment/web is thawed for another 20m 0s"}
      - {eval_time: 30m, alertname: PolexcWorkloadThawed}

  - name: a healthy pair is quiet, although the follower never syncs
    interval: 1m
    input_series:
      - {series: 'polexc_debt{pod="1"}', values: 5x30}
      - {series: 'polexc_debt{pod="2"}', values: 5x30}
      - {series: 'polexc_debt_limit{pod="1"}', values: 5x30}
      - {series: 'polexc_team_debt{pod="1", team="shop"}', values: 5x30}
      - {series: 'polexc_team_debt_limit{pod="1", team="shop"}', values: 5x30}
      - {series: 'polexc_violations{pod="1", namespace="n", status="unmanaged"}', values: 0x30}
      - {series: 'polexc_violations{pod="1", namespace="n", status="exempt"}', values: 5x30}
      - {series: 'polexc_ledger_valid{pod="1"}', values: 1x30}
      - {series: 'polexc_last_sync_timestamp_seconds{pod="1"}', values: 0+60x30}
      - {series: 'polexc_last_sync_timestamp_seconds{pod="2"}', values: 0x30}
      - {series: 'polexc_watch_age_seconds{pod="1", resource="pods"}', values: 44x30}
      - {series: 'polexc_certificate_expiry_timestamp_seconds{pod="1"}', values: 9000000x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 25m, exp_samples: []}

  - name: each fault fires once
    interval: 1m
    input_series:
      - {series: 'polexc_debt{pod="1"}', values: 6x30}
      - {series: 'polexc_debt{pod="2"}', values: 6x30}
      - {series: 'polexc_debt_limit{pod="1"}', values: 5x30}
      - {series: 'polexc_ledger_valid{pod="1"}', values: 0x30}
      - {series: 'polexc_ledger_valid{pod="2"}', values: 1x30}
      - {series: 'polexc_last_sync_timestamp_seconds{pod="1"}', values: 60x30}
      - {series: 'polexc_watch_age_seconds{pod="1", resource="pods"}', values: 0+60x30}
      - {series: 'polexc_certificate_expiry_timestamp_seconds{pod="1"}', values: 86400x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="PolexcDebtOverLimit"}', value: 1}
          - {labels: '{alertname="PolexcLedgerInvalid"}', value: 1}
          - {labels: '{alertname="PolexcSyncStalled"}', value: 1}
          - {labels: '{alertname="PolexcViewStale"}', value: 1}
          - {labels: '{alertname="PolexcCertificateExpiring"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="PolexcDown"}', value: 1}
