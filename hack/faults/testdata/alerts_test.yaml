# For "promtool test rules". Samples are a minute apart. Each test has series that must fire its alert
# and, on other instances or leases, near misses that must not.
rule_files:
- ../../../docs/monitoring/alerts.yaml
tests:
- name: SafeinformerServerUnreachable
  interval: 1m
  input_series:
  - series: safeinformer_informer_failed_requests_total{instance="a", resource="pods", fault="unreachable"}
    values: 0+2x20
  - series: safeinformer_informer_ready{instance="a", resource="pods"}
    values: 0x9 1x10
  - series: safeinformer_informer_failed_requests_total{instance="a", resource="nodes", fault="unreachable"}
    values: 0+2x20
  - series: safeinformer_informer_ready{instance="a", resource="nodes"}
    values: 0x9 1x10
  # A load balancer drops its watches, which resume.
  - series: safeinformer_informer_failed_requests_total{instance="b", resource="pods", fault="unreachable"}
    values: 0+2x20
  - series: safeinformer_informer_ready{instance="b", resource="pods"}
    values: 1x20
  # One dropped connection, and then a lost role.
  - series: safeinformer_informer_failed_requests_total{instance="c", resource="pods", fault="unreachable"}
    values: 0 1x20
  - series: safeinformer_informer_failed_requests_total{instance="c", resource="pods", fault="forbidden"}
    values: 0+2x20
  - series: safeinformer_informer_ready{instance="c", resource="pods"}
    values: 0x20
  alert_rule_test:
  - {alertname: SafeinformerServerUnreachable, eval_time: 5m}
  - alertname: SafeinformerServerUnreachable
    eval_time: 6m
    exp_alerts:
    - exp_labels: {instance: a, severity: critical}
      exp_annotations:
        summary: The API server cannot be reached, and 2 of the caches of a are stale.
        runbook: docs/troubleshooting.md#the-api-server-cannot-be-reached
  - {alertname: SafeinformerServerUnreachable, eval_time: 10m}

- name: SafeinformerServerFailing
  interval: 1m
  input_series:
  - series: safeinformer_informer_failed_requests_total{instance="a", resource="pods", fault="throttled"}
    values: 0+2x20
  - series: safeinformer_informer_failed_requests_total{instance="a", resource="pods", fault="server_error"}
    values: 0+2x20
  - series: safeinformer_informer_ready{instance="a", resource="pods"}
    values: 0x9 1x10
  - series: safeinformer_informer_failed_requests_total{instance="a", resource="nodes", fault="server_error"}
    values: 0+2x20
  - series: safeinformer_informer_ready{instance="a", resource="nodes"}
    values: 0x9 1x10
  # Its retries get through.
  - series: safeinformer_informer_failed_requests_total{instance="b", resource="pods", fault="throttled"}
    values: 0+2x20
  - series: safeinformer_informer_ready{instance="b", resource="pods"}
    values: 1x20
  # It is down for another reason.
  - series: safeinformer_informer_failed_requests_total{instance="c", resource="pods", fault="unreachable"}
    values: 0+2x20
  - series: safeinformer_informer_ready{instance="c", resource="pods"}
    values: 0x20
  alert_rule_test:
  - {alertname: SafeinformerServerFailing, eval_time: 5m}
  - alertname: SafeinformerServerFailing
    eval_time: 6m
    exp_alerts:
    - exp_labels: {instance: a, severity: critical}
      exp_annotations:
        summary: The API server answers 429 or 5xx, and 2 of the caches of a are stale.
        runbook: docs/troubleshooting.md#the-api-server-is-failing-requests
  - {alertname: SafeinformerServerFailing, eval_time: 10m}

- name: SafeinformerAccessDenied
  interval: 1m
  input_series:
  - series: safeinformer_informer_failed_requests_total{instance="a", resource="pods", fault="forbidden"}
    values: 0+2x20
  - series: safeinformer_informer_ready{instance="a", resource="pods"}
    values: 0x9 1x10
  - series: safeinformer_informer_failed_requests_total{instance="b", resource="pods", fault="unauthorized"}
    values: 0+2x20
  - series: safeinformer_informer_ready{instance="b", resource="pods"}
    values: 0x9 1x10
  # A server that is starting refuses it once.
  - series: safeinformer_informer_failed_requests_total{instance="c", resource="pods", fault="forbidden"}
    values: 0 1x20
  - series: safeinformer_informer_ready{instance="c", resource="pods"}
    values: 0x20
  alert_rule_test:
  - {alertname: SafeinformerAccessDenied, eval_time: 5m}
  - alertname: SafeinformerAccessDenied
    eval_time: 6m
    exp_alerts:
    - exp_labels: {instance: a, fault: forbidden, severity: critical}
      exp_annotations:
        summary: Requests of a are forbidden, and 1 of its caches are stale.
        runbook: docs/troubleshooting.md#access-is-denied
    - exp_labels: {instance: b, fault: unauthorized, severity: critical}
      exp_annotations:
        summary: Requests of b are unauthorized, and 1 of its caches are stale.
        runbook: docs/troubleshooting.md#access-is-denied
  - {alertname: SafeinformerAccessDenied, eval_time: 10m}

- name: SafeinformerResourceMissing
  interval: 1m
  input_series:
  - series: safeinformer_informer_state{instance="a", resource="cacti", state="NotInstalled"}
    values: 1x9 0x10
  - series: safeinformer_informer_ready{instance="a", resource="cacti"}
    values: 0x9 1x10
  # The kind is optional.
  - series: safeinformer_informer_state{instance="b", resource="cacti", state="NotInstalled"}
    values: 1x20
  - series: safeinformer_informer_ready{instance="b", resource="cacti"}
    values: 1x20
  alert_rule_test:
  - {alertname: SafeinformerResourceMissing, eval_time: 4m}
  - alertname: SafeinformerResourceMissing
    eval_time: 5m
    exp_alerts:
    - exp_labels: {instance: a, resource: cacti, state: NotInstalled, severity: critical}
      exp_annotations:
        summary: The API server does not serve cacti, which a needs.
        runbook: docs/troubleshooting.md#a-resource-is-missing
  - {alertname: SafeinformerResourceMissing, eval_time: 10m}

- name: SafeinformerBadObjects
  interval: 1m
  input_series:
  - series: safeinformer_informer_failed_requests_total{instance="a", resource="cacti", fault="bad_object"}
    values: 0+2x20
  - series: safeinformer_informer_ready{instance="a", resource="cacti"}
    values: 0x9 1x10
  - series: safeinformer_informer_set_aside_objects{instance="a", resource="cacti"}
    values: 0x20
  - series: safeinformer_informer_set_aside_objects{instance="b", resource="cacti"}
    values: 1x9 0x10
  # The object was repaired at once.
  - series: safeinformer_informer_failed_requests_total{instance="c", resource="cacti", fault="bad_object"}
    values: 0 1x20
  - series: safeinformer_informer_ready{instance="c", resource="cacti"}
    values: 1x20
  alert_rule_test:
  - {alertname: SafeinformerBadObjects, eval_time: 4m}
  - alertname: SafeinformerBadObjects
    eval_time: 6m
    exp_alerts:
    - exp_labels: {instance: a, resource: cacti, severity: warning}
      exp_annotations:
        summary: Some cacti cannot be decoded, transformed or indexed by a.
        runbook: docs/troubleshooting.md#bad-objects
    - exp_labels: {instance: b, resource: cacti, severity: warning}
      exp_annotations:
        summary: Some cacti cannot be decoded, transformed or indexed by b.
        runbook: docs/troubleshooting.md#bad-objects
  - {alertname: SafeinformerBadObjects, eval_time: 10m}

- name: SafeinformerCacheNotReady
  interval: 1m
  input_series:
  - series: safeinformer_informer_ready{instance="a", resource="pods"}
    values: 0x17 1x3
  - series: safeinformer_informer_state{instance="a", resource="pods", state="Syncing"}
    values: 1x17 0x3
  - series: safeinformer_informer_state{instance="a", resource="pods", state="Stopped"}
    values: 0x20
  # A standby.
  - series: safeinformer_informer_ready{instance="b", resource="pods"}
    values: 0x20
  - series: safeinformer_informer_state{instance="b", resource="pods", state="Stopped"}
    values: 1x20
  - series: safeinformer_informer_ready{instance="b", resource="nodes"}
    values: 0x20
  - series: safeinformer_informer_state{instance="b", resource="nodes", state="NotStarted"}
    values: 1x20
  alert_rule_test:
  - {alertname: SafeinformerCacheNotReady, eval_time: 14m}
  - alertname: SafeinformerCacheNotReady
    eval_time: 15m
    exp_alerts:
    - exp_labels: {instance: a, severity: warning}
      exp_annotations:
        summary: For 15 minutes, 1 of the caches of a have been stale or unsynced.
        runbook: docs/troubleshooting.md#a-cache-is-not-ready
  - {alertname: SafeinformerCacheNotReady, eval_time: 18m}

- name: SafeinformerHandlerBehind
  interval: 1m
  input_series:
  - series: safeinformer_informer_handler_backlog{instance="a", resource="pods"}
    values: 200+10x17 0x3
  # It works off a first sync.
  - series: safeinformer_informer_handler_backlog{instance="b", resource="pods"}
    values: 5000-500x10 3x10
  alert_rule_test:
  - {alertname: SafeinformerHandlerBehind, eval_time: 14m}
  - alertname: SafeinformerHandlerBehind
    eval_time: 15m
    exp_alerts:
    - exp_labels: {instance: a, resource: pods, severity: warning}
      exp_annotations:
        summary: A handler of pods in a is 350 events behind.
        runbook: docs/troubleshooting.md#a-handler-is-behind
  - {alertname: SafeinformerHandlerBehind, eval_time: 18m}

- name: SafeinformerNoLeader
  interval: 1m
  input_series:
  - series: safeinformer_election_state{instance="a", lease="x/expired", state="Unreachable"}
    values: 1x4 0x5
  - series: safeinformer_election_last_renewal_age_seconds{instance="a", lease="x/expired"}
    values: 20+60x4 1x5
  - series: safeinformer_election_lease_duration_seconds{instance="a", lease="x/expired"}
    values: 15x10
  - series: safeinformer_election_state{instance="b", lease="x/never-read", state="Unreachable"}
    values: 1x4 0x5
  - series: safeinformer_election_lease_duration_seconds{instance="b", lease="x/never-read"}
    values: 15x10
  # A standby whose leader is not scraped, and one that is cut off.
  - series: safeinformer_election_state{instance="c", lease="x/held", state="Standby"}
    values: 1x10
  - series: safeinformer_election_last_renewal_age_seconds{instance="c", lease="x/held"}
    values: 3x10
  - series: safeinformer_election_lease_duration_seconds{instance="c", lease="x/held"}
    values: 15x10
  - series: safeinformer_election_state{instance="d", lease="x/held", state="Unreachable"}
    values: 1x10
  - series: safeinformer_election_last_renewal_age_seconds{instance="d", lease="x/held"}
    values: 20+60x10
  - series: safeinformer_election_lease_duration_seconds{instance="d", lease="x/held"}
    values: 15x10
  # Election is disabled.
  - series: safeinformer_election_state{instance="e", state="Leading"}
    values: 1x10
  alert_rule_test:
  - {alertname: SafeinformerNoLeader, eval_time: 1m}
  - alertname: SafeinformerNoLeader
    eval_time: 2m
    exp_alerts:
    - exp_labels: {lease: x/expired, severity: critical}
      exp_annotations:
        summary: No replica has seen a renewal of the lease x/expired, so probably none is working.
        runbook: docs/troubleshooting.md#nobody-leads
    - exp_labels: {lease: x/never-read, severity: critical}
      exp_annotations:
        summary: No replica has seen a renewal of the lease x/never-read, so probably none is working.
        runbook: docs/troubleshooting.md#nobody-leads
  - {alertname: SafeinformerNoLeader, eval_time: 5m}

- name: SafeinformerLeaseUnreachable
  interval: 1m
  input_series:
  - series: safeinformer_election_state{instance="a", lease="x/y", state="Unreachable"}
    values: 1x7 0x3
  # It is cut off for two minutes.
  - series: safeinformer_election_state{instance="b", lease="x/y", state="Unreachable"}
    values: 0x2 1 1 0x6
  alert_rule_test:
  - {alertname: SafeinformerLeaseUnreachable, eval_time: 4m}
  - alertname: SafeinformerLeaseUnreachable
    eval_time: 5m
    exp_alerts:
    - exp_labels: {instance: a, lease: x/y, state: Unreachable, severity: warning}
      exp_annotations:
        summary: The lease x/y cannot be read or written by a, so it cannot take over.
        runbook: docs/troubleshooting.md#the-lease-cannot-be-reached
  - {alertname: SafeinformerLeaseUnreachable, eval_time: 8m}

- name: SafeinformerLeadershipFlapping
  interval: 1m
  input_series:
  - series: safeinformer_election_terms_total{instance="a", lease="x/flaps"}
    values: 0x30 1 1 2 2 3x50
  - series: safeinformer_election_terms_total{instance="b", lease="x/flaps"}
    values: 0x30 0 1 1 2 2 3x50
  # A rolling update.
  - series: safeinformer_election_terms_total{instance="c", lease="x/rolls"}
    values: 0x30 1x50
  - series: safeinformer_election_terms_total{instance="d", lease="x/rolls"}
    values: 0x31 1x50
  - series: safeinformer_election_terms_total{instance="e", lease="x/rolls"}
    values: 0x32 1x50
  alert_rule_test:
  - {alertname: SafeinformerLeadershipFlapping, eval_time: 33m}
  - alertname: SafeinformerLeadershipFlapping
    eval_time: 40m
    exp_alerts:
    - exp_labels: {lease: x/flaps, severity: warning}
      exp_annotations:
        summary: The lease x/flaps has been won 6 times in 30 minutes.
        runbook: docs/troubleshooting.md#the-lease-is-lost-again-and-again
  - {alertname: SafeinformerLeadershipFlapping, eval_time: 70m}

- name: SafeinformerWorkStuck
  interval: 1m
  input_series:
  - series: safeinformer_election_state{instance="a", lease="x/y", state="Stuck"}
    values: 1x3 0x3
  # It returned in the end.
  - series: safeinformer_election_state{instance="b", lease="x/y", state="Stuck"}
    values: 1 0x6
  alert_rule_test:
  - {alertname: SafeinformerWorkStuck, eval_time: 0m}
  - alertname: SafeinformerWorkStuck
    eval_time: 1m
    exp_alerts:
    - exp_labels: {instance: a, lease: x/y, state: Stuck, severity: critical}
      exp_annotations:
        summary: After losing the lease x/y, a is still working, perhaps beside a new leader.
        runbook: docs/troubleshooting.md#work-has-outlived-its-term
  - {alertname: SafeinformerWorkStuck, eval_time: 4m}
