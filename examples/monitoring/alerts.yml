groups:
  - name: caravan
    rules:
      - alert: CaravanAgentDown
        expr: up{job="caravan"} == 0
        for: 2m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} does not answer." }
      - alert: CaravanNoLeader
        expr: nomad_raft_has_leader == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.host }} knows no leader. See: nomad server members" }
      - alert: CaravanServerUnhealthy
        expr: nomad_nomad_autopilot_healthy == 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "A server is down or behind. See: nomad operator raft list-peers" }
      - alert: CaravanNodesDown
        expr: sum by (node_pool) (nomad_nomad_nodes{status=~"down|disconnected"}) / sum by (node_pool) (nomad_nomad_nodes) > 0.1
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $value | humanizePercentage }} of the pool {{ $labels.node_pool }} is down." }
      - alert: CaravanSchedulerSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(nomad_scheduler_cycle_seconds_bucket[5m]))) > 1
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "Scheduling cycles take {{ $value | humanizeDuration }}. See: nomad operator debug" }
      - alert: CaravanQueueInactive
        expr: nomad_queue_active == 0 and on (queue) nomad_queue_workloads{phase="queued"} > 0
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "Work waits in a queue that admits nothing. See: nomad queue status {{ $labels.queue }}" }
      - alert: CaravanLongWait
        expr: nomad_queue_longest_wait_seconds > 24 * 3600
        labels: { severity: info }
        annotations: { summary: "A job has waited {{ $value | humanizeDuration }}. See: nomad queue pending {{ $labels.queue }}" }
      - alert: CaravanManyEvictions
        expr: sum by (queue) (increase(nomad_queue_evictions_total[1h])) > 50
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.queue }} had {{ $value | humanize }} evictions in an hour." }
      - alert: CaravanGangsResetting
        expr: sum(increase(nomad_gang_resets_total[1h])) > 10
        labels: { severity: warning }
        annotations: { summary: "Gangs were reset {{ $value | humanize }} times in an hour. Look for a bad node." }
      - alert: CaravanDiskFilling
        expr: nomad_client_host_disk_used_percent > 90
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.disk }} of {{ $labels.host }} is {{ $value | humanize }}% full." }
