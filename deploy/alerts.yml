groups:
  - name: ysearch
    rules:
      - alert: CallsFail
        expr: >-
          sum(rate(ysearch_requests_total{code=~"unavailable|timeout|internal"}[5m]))
          / sum(rate(ysearch_requests_total[5m])) > 0.01
        for: 5m
        labels: { severity: page }
        annotations:
          summary: Over 1% of calls fail on the servers' side
          runbook: docs/alerts.md#callsfail
      - alert: DataDamaged
        expr: >-
          sum(ysearch_requests_total{code="damaged"} unless ysearch_requests_total offset 15m) > 0
          or sum(increase(ysearch_requests_total{code="damaged"}[15m])) > 0
        for: 0m
        labels: { severity: page }
        annotations:
          summary: A stored object is missing or damaged
          runbook: docs/alerts.md#datadamaged
      - alert: SearchesSlow
        expr: >-
          histogram_quantile(0.99, sum by (le) (rate(ysearch_request_seconds_bucket{rpc="Search.search"}[5m]))) > 1
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: One search in a hundred takes over a second
          runbook: docs/alerts.md#searchesslow
      - alert: LoadShed
        expr: >-
          sum(rate(ysearch_requests_total{code="overloaded"}[5m])) > 1
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: Calls are refused for load
          runbook: docs/alerts.md#loadshed
      - alert: BucketFails
        expr: >-
          sum(rate(ysearch_bucket_requests_total{outcome="failed"}[5m]))
          / sum(rate(ysearch_bucket_requests_total[5m])) > 0.05
        for: 5m
        labels: { severity: page }
        annotations:
          summary: Over 5% of requests to the bucket fail
          runbook: docs/alerts.md#bucketfails
      - alert: ControlMemberDown
        expr: >-
          max(ysearch_control_members_down) > 0
        for: 5m
        labels: { severity: page }
        annotations:
          summary: A control member cannot be reached
          runbook: docs/alerts.md#controlmemberdown
      - alert: PublicationsFail
        expr: >-
          sum(rate(ysearch_publications_failed_total[5m])) > 0
        for: 15m
        labels: { severity: page }
        annotations:
          summary: Builders keep failing to publish
          runbook: docs/alerts.md#publicationsfail
      - alert: MaintenanceFails
        expr: >-
          sum(increase(ysearch_maintenance_failures_total[30m])) > 0
        for: 1h
        labels: { severity: ticket }
        annotations:
          summary: Merges or garbage collection keep failing
          runbook: docs/alerts.md#maintenancefails
      - alert: MatchingFails
        expr: >-
          sum(increase(ysearch_matching_failures_total[10m])) > 0
        for: 30m
        labels: { severity: ticket }
        annotations:
          summary: A matcher keeps failing
          runbook: docs/alerts.md#matchingfails
      - alert: CredentialsNotReloaded
        expr: >-
          sum by (instance) (increase(ysearch_reload_failures_total[10m])) > 0
        for: 0m
        labels: { severity: ticket }
        annotations:
          summary: Changed keys or certificates cannot be used
          runbook: docs/alerts.md#credentialsnotreloaded
