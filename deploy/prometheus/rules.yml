# Alerts for any number of wardens, scraped as the job `session-warden`.
groups:
  - name: session-warden
    rules:
      - alert: WardenDown
        expr: up{job="session-warden"} == 0 or absent(up{job="session-warden"})
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The warden of {{ $labels.instance }} does not answer. Run `session-warden doctor` there."
      - alert: WardenNotScanning
        expr: time() - session_warden_last_scan_timestamp_seconds > 600
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The warden of {{ $labels.instance }} answers, and makes no passes."
      # The hosts share one plan, so give each the same burn_plan_budget and window.
      - alert: PlanBudgetNearlySpent
        expr: sum(session_warden_window_consumed_tokens) / (max(session_warden_plan_budget_tokens) > 0) > 0.7
        labels:
          severity: warning
        annotations:
          summary: "All hosts together have used {{ $value | humanizePercentage }} of the plan's budget."
      - alert: PlanBudgetSpent
        expr: sum(session_warden_window_consumed_tokens) / (max(session_warden_plan_budget_tokens) > 0) >= 1
        labels:
          severity: critical
        annotations:
          summary: "All hosts together are over the plan's budget."
      - alert: RotationStorm
        expr: >-
          sum by (instance) (session_warden_recent_actions{action="rotate"}) > 10
          and sum by (instance) (session_warden_recent_actions{action="rotate"})
          > sum by (instance) (session_warden_sessions) / 2
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has rotated {{ $value }} sessions in an hour. See `session-warden history`."
