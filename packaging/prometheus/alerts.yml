groups:
  - name: tracer
    rules:
      - alert: TracerLongWait
        # The second half is for a group whose first scrape already has an incident. It looks back a
        # day, so that a gap in the scrapes does not make an old group seem new.
        expr: |
          increase(tracer_incidents_total{trigger="wakeup"}[10m]) > 0
          or (
            tracer_incidents_total{trigger="wakeup"} > 0
            unless last_over_time(tracer_incidents_total[1d] offset 10m)
          )
        labels:
          severity: warning
        annotations:
          summary: "A thread of {{ $labels.group }} on {{ $labels.instance }} waited too long for a CPU"
          description: >-
            Who was in the way has been saved. On that host, run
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

      - alert: TracerReloadFailed
        expr: tracer_config_last_reload_successful == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "tracer on {{ $labels.instance }} is running on its old configuration"
          description: "On that host, `sudo journalctl -u tracer -p err` gives the reason."
