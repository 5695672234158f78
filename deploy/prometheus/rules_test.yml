# promtool test rules deploy/prometheus/rules_test.yml
rule_files: [rules.yml]
tests:
  - name: one warden goes down, and another stands still
    interval: 1m
    input_series:
      - { series: 'up{job="session-warden",instance="a"}', values: 1x10 0x20 }
      - { series: 'up{job="session-warden",instance="b"}', values: 1x31 }
      - { series: 'session_warden_last_scan_timestamp_seconds{instance="b"}', values: 0+60x10 600x20 }
    promql_expr_test:
      - { expr: 'ALERTS{alertstate="firing"}', eval_time: 14m, exp_samples: [] }
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="WardenDown",instance="a"}', value: 1 }
          - { labels: '{alertname="WardenNotScanning",instance="b"}', value: 1 }

  - name: no host is over the budget by itself, and together they are
    interval: 1m
    input_series:
      - { series: 'up{job="session-warden",instance="a"}', values: 1x2 }
      - { series: 'session_warden_window_consumed_tokens{instance="a"}', values: 300 400 600 }
      - { series: 'session_warden_window_consumed_tokens{instance="b"}', values: 300 400 500 }
      - { series: 'session_warden_plan_budget_tokens{instance="a"}', values: 1000x2 }
      - { series: 'session_warden_plan_budget_tokens{instance="b"}', values: 1000x2 }
    alert_rule_test:
      - { alertname: PlanBudgetNearlySpent, eval_time: 0m, exp_alerts: [] }
      - alertname: PlanBudgetNearlySpent
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "All hosts together have used 80% of the plan's budget." }
      - { alertname: PlanBudgetSpent, eval_time: 1m, exp_alerts: [] }
      - alertname: PlanBudgetSpent
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "All hosts together are over the plan's budget." }

  - name: without a budget there is no alarm, and a storm is judged by the size of its fleet
    interval: 1m
    input_series:
      - { series: 'up{job="session-warden",instance="small"}', values: 1 }
      - { series: 'session_warden_window_consumed_tokens{instance="small"}', values: 500 }
      - { series: 'session_warden_plan_budget_tokens{instance="small"}', values: 0 }
      - { series: 'session_warden_recent_actions{action="rotate",instance="small"}', values: 12 }
      - { series: 'session_warden_sessions{level="green",instance="small"}', values: 8 }
      - { series: 'session_warden_recent_actions{action="rotate",instance="large"}', values: 12 }
      - { series: 'session_warden_sessions{level="green",instance="large"}', values: 500 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS)
        eval_time: 0m
        exp_samples:
          - { labels: '{alertname="RotationStorm",instance="small"}', value: 1 }
