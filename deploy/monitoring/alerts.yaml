# Prometheus alert rules. docs/operating.md says what to do about each.
# Every replica reports the same figures, so each rule takes one `by (job)`: give each installation its own job.
groups:
  - name: berth
    rules:
      - alert: BerthAbsent
        expr: absent(berth_redis_up)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Berth replica is being scraped.

      - alert: BerthRedisUnreachable
        expr: max by (job) (berth_redis_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica can reach Redis, so nothing is placed or granted.

      - alert: BerthGateShut
        expr: max by (job) (berth_gate_open) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Berth hands out no room. /readyz says what it waits for.

      - alert: BerthLeaseLost
        expr: max by (job) (berth_lease_held) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Berth cannot renew its Lease, so it writes nothing.

      - alert: BerthWatchDown
        expr: max by (job, kind) (berth_watch_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Berth cannot follow {{ $labels.kind }}.

      - alert: BerthLagging # a watcher waits at 32 batches, so the lag never passes that
        expr: max by (job, kind) (berth_stream_lag) > 16
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} batches of changes to {{ $labels.kind }} wait to be applied."

      - alert: BerthLaneStalled
        expr: max by (job, lane) (berth_lane_still_seconds) > 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The {{ $labels.lane }} lane has work, and no worker does any.

      - alert: BerthQueueStalled
        expr: |
          max by (job, queue) (berth_queue_items{state=~"active|taken"}) > 0
            and max by (job, queue) (increase(berth_attempts_total[2m])) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Work waits in the queue {{ $labels.queue }}, and no worker finishes any.

      - alert: BerthBindingSlow
        expr: histogram_quantile(0.9, max by (job, le) (rate(berth_pod_binding_seconds_bucket[5m]))) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One pod in ten takes over 10 s from the choice of its node to being bound.

      - alert: BerthWritesFailing
        expr: max by (job, result) (rate(berth_writes_total{result=~"refused|throttled|unknown"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Writes to the API server keep ending as {{ $labels.result }}.

      - alert: BerthGangRunsInPart
        expr: max by (job) (berth_gangs_waiting{state="partial"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} gangs hold room while they are below their minimum."

      - alert: BerthGangMemberNotBound
        expr: max by (job) (rate(berth_gang_binding_failures_total[15m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: A gang's member cannot be bound, while its other members hold their room.

      - alert: BerthUnreadableObjects
        expr: max by (job) (berth_unreadable_objects) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Berth cannot read {{ $value }} objects. Its log names them.

      - alert: BerthMissedWakeUp
        expr: max by (job) (increase(berth_sweep_rescues_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: A pod that fitted stayed waiting until the safety sweep. This is a bug in Berth.
