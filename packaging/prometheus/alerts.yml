groups:
  - name: tracer
    rules:
      - record: tracer:incidents:recent
        # The second half is for a series whose first scrape already has an incident. It looks back
        # a day, so that a gap in the scrapes does not make an old series seem new.
        expr: |
          increase(tracer_incidents_total[10m]) > 0
          or (
            tracer_incidents_total > 0
            unless last_over_time(tracer_incidents_total[1d] offset 10m)
          )

      - alert: TracerLongWait
        expr: tracer:incidents:recent{trigger="wakeup"}
        labels:
          severity: warning
        annotations:
          summary: "A thread of {{ $labels.group }} on {{ $labels.instance }} waited too long for a CPU"
          description: >-
            Who was in the way has been saved. On that host, run
            `sudo tracer incidents latest --group {{ $labels.group | reReplaceAll "[^\\w@.:/+-]" "?" }}`.
          runbook_url: "http://{{ $labels.instance }}/?group={{ $labels.group | urlquery }}"

      - alert: TracerSlowRequest
        expr: tracer:incidents:recent{trigger="request"}
        labels:
          severity: warning
        annotations:
          summary: "A request of {{ $labels.group }} on {{ $labels.instance }} was too slow"
          description: >-
            Where its time went has been saved. On that host, run
            `sudo tracer incidents latest --group {{ $labels.group | reReplaceAll "[^\\w@.:/+-]" "?" }}`.
          runbook_url: "http://{{ $labels.instance }}/?group={{ $labels.group | urlquery }}"

      - alert: TracerStall
        expr: tracer:incidents:recent{trigger="stall"}
        labels:
          severity: warning
        annotations:
          summary: "A thread of {{ $labels.group }} on {{ $labels.instance }} has stalled"
          description: >-
            What it waits for has been saved. On that host, run
            `sudo tracer incidents latest --group {{ $labels.group | reReplaceAll "[^\\w@.:/+-]" "?" }}`.
          runbook_url: "http://{{ $labels.instance }}/?group={{ $labels.group | urlquery }}"

      - alert: TracerOomKill
        expr: tracer:incidents:recent{trigger="oom"}
        labels:
          severity: warning
        annotations:
          summary: "A process of {{ $labels.group }} on {{ $labels.instance }} was killed for lack of memory"
          description: >-
            What it had been doing has been saved. On that host, run
            `sudo tracer incidents latest --group {{ $labels.group | reReplaceAll "[^\\w@.:/+-]" "?" }}`.
          runbook_url: "http://{{ $labels.instance }}/?group={{ $labels.group | urlquery }}"

      - alert: TracerThrottled
        expr: rate(tracer_throttled_seconds_total[5m]) > 0.1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.group }} on {{ $labels.instance }} is held back by its CPU quota"
          description: >-
            Its threads are throttled for {{ $value | humanizeDuration }} in each second.
            Raise the quota, or find what uses it with a profile.

      - alert: TracerWaitsForCpu
        expr: rate(tracer_runnable_seconds_total[5m]) - rate(tracer_throttled_seconds_total[5m]) > 0.5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.group }} on {{ $labels.instance }} keeps waiting for a CPU"
          description: >-
            Its threads wait for {{ $value | humanizeDuration }} in each second.
            The host has too few CPUs for what it runs.

      - alert: TracerGroupEmpty
        # A group that is not configured has expired by then.
        expr: tracer_threads{group!="other"} == 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.group }} on {{ $labels.instance }} has no threads"
          description: "Its service is down, or its selectors match nothing."

      - alert: TracerDown
        expr: up == 0 and on (job, instance) last_over_time(tracer_build_info[1d])
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "tracer on {{ $labels.instance }} does not answer"
          description: "On that host, `sudo journalctl -u tracer` gives the reason."

      - alert: TracerLosesEvents
        # A host whose programs use io_uring always has bytes that go uncounted.
        expr: increase(tracer_lost_events_total{reason!="uncounted_io"}[10m]) > 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "The metrics of {{ $labels.instance }} are incomplete: {{ $labels.reason }}"
          description: "/usr/share/doc/tracer/daemon.md gives the cure for each reason."

      - alert: TracerSheds
        # The daemon tries what it has shed again from time to time, which must not reset the alert.
        expr: avg_over_time(tracer_collector_shed[10m]) > 0.5
        for: 30m
        labels:
          severity: info
        annotations:
          summary: "tracer on {{ $labels.instance }} keeps shedding {{ $labels.collector }} for {{ $labels.group }}"
          description: >-
            It costs more than `max_overhead` allows, so the group's metrics and history have gaps.
            Raise that, or take the collector out of the group's `collect`.

      - alert: TracerReloadFailed
        expr: tracer_config_last_reload_successful == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "tracer on {{ $labels.instance }} is running on its old configuration"
          description: "On that host, `sudo journalctl -u tracer -p err` gives the reason."
