# Prometheus alert rules for programs on safeinformer. List this file under rule_files, or make it
# the spec of a PrometheusRule. Each runbook is a section of this module's docs.
groups:
- name: safeinformer-informers
  rules:
  # These look back for less than their "for", so one dropped connection cannot fire them.
  - alert: SafeinformerServerUnreachable
    expr: |
      count without (resource) (
        sum without (fault) (increase(safeinformer_informer_failed_requests_total{fault="unreachable"}[3m])) > 0
        and safeinformer_informer_ready == 0
      )
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: The API server cannot be reached, and {{ $value }} of the caches of {{ $labels.instance }} are stale.
      runbook: docs/troubleshooting.md#the-api-server-cannot-be-reached

  - alert: SafeinformerServerFailing
    expr: |
      count without (resource) (
        sum without (fault) (increase(safeinformer_informer_failed_requests_total{fault=~"throttled|server_error"}[3m])) > 0
        and safeinformer_informer_ready == 0
      )
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: The API server answers 429 or 5xx, and {{ $value }} of the caches of {{ $labels.instance }} are stale.
      runbook: docs/troubleshooting.md#the-api-server-is-failing-requests

  - alert: SafeinformerAccessDenied
    expr: |
      count without (resource) (
        increase(safeinformer_informer_failed_requests_total{fault=~"unauthorized|forbidden"}[3m]) > 0
        and ignoring (fault) safeinformer_informer_ready == 0
      )
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: Requests of {{ $labels.instance }} are {{ $labels.fault }}, and {{ $value }} of its caches are stale.
      runbook: docs/troubleshooting.md#access-is-denied

  - alert: SafeinformerResourceMissing
    expr: |
      safeinformer_informer_state{state="NotInstalled"} == 1
      and ignoring (state) safeinformer_informer_ready == 0
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: The API server does not serve {{ $labels.resource }}, which {{ $labels.instance }} needs.
      runbook: docs/troubleshooting.md#a-resource-is-missing

  - alert: SafeinformerBadObjects
    expr: |
      safeinformer_informer_set_aside_objects > 0
      or (
        sum without (fault) (increase(safeinformer_informer_failed_requests_total{fault="bad_object"}[3m])) > 0
        and safeinformer_informer_ready == 0
      )
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: Some {{ $labels.resource }} cannot be decoded, transformed or indexed by {{ $labels.instance }}.
      runbook: docs/troubleshooting.md#bad-objects

  # This catches every other cause. A standby's informers may be stopped, or not started yet.
  - alert: SafeinformerCacheNotReady
    expr: |
      count without (resource) (
        safeinformer_informer_ready == 0
        unless ignoring (state) safeinformer_informer_state{state=~"NotStarted|Stopped"} == 1
      )
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: For 15 minutes, {{ $value }} of the caches of {{ $labels.instance }} have been stale or unsynced.
      runbook: docs/troubleshooting.md#a-cache-is-not-ready

  - alert: SafeinformerHandlerBehind
    expr: safeinformer_informer_handler_backlog > 100
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: A handler of {{ $labels.resource }} in {{ $labels.instance }} is {{ $value }} events behind.
      runbook: docs/troubleshooting.md#a-handler-is-behind

- name: safeinformer-elections
  rules:
  # A standby sees the leader's renewals, so this holds even if the leader is not scraped.
  - alert: SafeinformerNoLeader
    expr: |
      count by (cluster, namespace, job, lease) (safeinformer_election_state{state!~"Idle|Leading"} == 1)
      unless on (cluster, namespace, job, lease)
      safeinformer_election_last_renewal_age_seconds < safeinformer_election_lease_duration_seconds
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: No replica has seen a renewal of the lease {{ $labels.lease }}, so probably none is working.
      runbook: docs/troubleshooting.md#nobody-leads

  - alert: SafeinformerLeaseUnreachable
    expr: safeinformer_election_state{state="Unreachable"} == 1
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: The lease {{ $labels.lease }} cannot be read or written by {{ $labels.instance }}, so it cannot take over.
      runbook: docs/troubleshooting.md#the-lease-cannot-be-reached

  # A rolling update of three replicas begins up to three terms.
  - alert: SafeinformerLeadershipFlapping
    expr: sum by (cluster, namespace, job, lease) (increase(safeinformer_election_terms_total[30m])) > 4
    labels:
      severity: warning
    annotations:
      summary: The lease {{ $labels.lease }} has been won {{ printf "%.0f" $value }} times in 30 minutes.
      runbook: docs/troubleshooting.md#the-lease-is-lost-again-and-again

  - alert: SafeinformerWorkStuck
    expr: safeinformer_election_state{state="Stuck"} == 1
    for: 1m
    labels:
      severity: critical
    annotations:
      summary: After losing the lease {{ $labels.lease }}, {{ $labels.instance }} is still working, perhaps beside a new leader.
      runbook: docs/troubleshooting.md#work-has-outlived-its-term
