rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: an incident fires the alert for ten minutes, and an old one does not
    interval: 1m
    input_series:
      - series: 'tracer_incidents_total{group="shop/web-0/nginx", trigger="wakeup", instance="a:9977"}'
        values: "3x20 4x20"
    alert_rule_test:
      - { eval_time: 19m, alertname: TracerLongWait }
      - eval_time: 22m
        alertname: TracerLongWait
        exp_alerts:
          - exp_labels: { group: shop/web-0/nginx, trigger: wakeup, instance: "a:9977", severity: warning }
            exp_annotations:
              summary: "A thread of shop/web-0/nginx on a:9977 waited too long for a CPU"
              description: >-
                Who was in the way has been saved. On that host, run
                `sudo tracer incidents latest --group shop/web-0/nginx`.
              runbook_url: "http://a:9977/?group=shop%2Fweb-0%2Fnginx"
      - { eval_time: 35m, alertname: TracerLongWait }

  - name: so does a new group's, whose name never becomes shell code
    interval: 1m
    input_series:
      - series: 'tracer_incidents_total{group="$(x).service", trigger="wakeup", instance="a:9977"}'
        values: "_x15 1x5"
    alert_rule_test:
      - eval_time: 17m
        alertname: TracerLongWait
        exp_alerts:
          - exp_labels: { group: "$(x).service", trigger: wakeup, instance: "a:9977", severity: warning }
            exp_annotations:
              summary: "A thread of $(x).service on a:9977 waited too long for a CPU"
              description: >-
                Who was in the way has been saved. On that host, run
                `sudo tracer incidents latest --group ??x?.service`.
              runbook_url: "http://a:9977/?group=%24%28x%29.service"

  - name: a gap in the scrapes is no new incident
    interval: 1m
    input_series:
      - series: 'tracer_incidents_total{group="web", trigger="wakeup", instance="a:9977"}'
        values: "3x15 _x20 3x10"
    alert_rule_test:
      - { eval_time: 38m, alertname: TracerLongWait }

  - name: each of the other triggers fires its own alert, and not that of a long wait
    interval: 1m
    input_series:
      - series: 'tracer_incidents_total{group="web", trigger="wakeup", instance="a:9977"}'
        values: "3x40"
      - series: 'tracer_incidents_total{group="web", trigger="request", instance="a:9977"}'
        values: "0x20 1x20"
      - series: 'tracer_incidents_total{group="web", trigger="stall", instance="a:9977"}'
        values: "2x20 3x20"
      # A new series of an old group.
      - series: 'tracer_incidents_total{group="web", trigger="oom", instance="a:9977"}'
        values: "_x21 1x20"
    alert_rule_test:
      - { eval_time: 22m, alertname: TracerLongWait }
      - { eval_time: 19m, alertname: TracerSlowRequest }
      - eval_time: 22m
        alertname: TracerSlowRequest
        exp_alerts:
          - exp_labels: { group: web, trigger: request, instance: "a:9977", severity: warning }
            exp_annotations:
              summary: "A request of web on a:9977 was too slow"
              description: >-
                Where its time went has been saved. On that host, run
                `sudo tracer incidents latest --group web`.
              runbook_url: "http://a:9977/?group=web"
      - { eval_time: 35m, alertname: TracerSlowRequest }
      - { eval_time: 19m, alertname: TracerStall }
      - eval_time: 22m
        alertname: TracerStall
        exp_alerts:
          - exp_labels: { group: web, trigger: stall, instance: "a:9977", severity: warning }
            exp_annotations:
              summary: "A thread of web on a:9977 has stalled"
              description: >-
                What it waits for has been saved. On that host, run
                `sudo tracer incidents latest --group web`.
              runbook_url: "http://a:9977/?group=web"
      - { eval_time: 35m, alertname: TracerStall }
      - { eval_time: 19m, alertname: TracerOomKill }
      - eval_time: 22m
        alertname: TracerOomKill
        exp_alerts:
          - exp_labels: { group: web, trigger: oom, instance: "a:9977", severity: warning }
            exp_annotations:
              summary: "A process of web on a:9977 was killed for lack of memory"
              description: >-
                What it had been doing has been saved. On that host, run
                `sudo tracer incidents latest --group web`.
              runbook_url: "http://a:9977/?group=web"
      - { eval_time: 35m, alertname: TracerOomKill }

  - name: shedding that lasts fires although it is tried again, and a short spell does not
    interval: 1m
    input_series:
      - series: 'tracer_collector_shed{group="cache", collector="requests", instance="a:9977"}'
        values: "0x4 1x14 0 1x14 0 1x14"
      - series: 'tracer_collector_shed{group="web", collector="requests", instance="a:9977"}'
        values: "0x24 1x14 0x11"
    alert_rule_test:
      - { eval_time: 30m, alertname: TracerSheds }
      - eval_time: 42m
        alertname: TracerSheds
        exp_alerts:
          - exp_labels: { group: cache, collector: requests, instance: "a:9977", severity: info }
            exp_annotations:
              summary: "tracer on a:9977 keeps shedding requests for cache"
              description: >-
                It costs more than `max_overhead` allows, so the group's metrics and history have gaps.
                Raise that, or take the collector out of the group's `collect`.

  - name: a daemon that is down, an empty group, and too few CPUs
    interval: 1m
    input_series:
      - series: 'up{job="tracer", instance="b:9977"}'
        values: "1x9 0x20"
      - series: 'up{job="other", instance="b:80"}'
        values: "0x30"
      - series: 'tracer_build_info{job="tracer", instance="b:9977"}'
        values: "1x9"
      - series: 'tracer_threads{group="mail", instance="a:9977"}'
        values: "0x30"
      - series: 'tracer_runnable_seconds_total{group="web", instance="a:9977"}'
        values: "0+45x30"
      - series: 'tracer_throttled_seconds_total{group="web", instance="a:9977"}'
        values: "0x30"
    alert_rule_test:
      - eval_time: 25m
        alertname: TracerDown
        exp_alerts:
          - exp_labels: { job: tracer, instance: "b:9977", severity: warning }
            exp_annotations:
              summary: "tracer on b:9977 does not answer"
              description: "On that host, `sudo journalctl -u tracer` gives the reason."
      - eval_time: 25m
        alertname: TracerGroupEmpty
        exp_alerts:
          - exp_labels: { group: mail, instance: "a:9977", severity: info }
            exp_annotations:
              summary: "mail on a:9977 has no threads"
              description: "Its service is down, or its selectors match nothing."
      - eval_time: 25m
        alertname: TracerWaitsForCpu
        exp_alerts:
          - exp_labels: { group: web, instance: "a:9977", severity: warning }
            exp_annotations:
              summary: "web on a:9977 keeps waiting for a CPU"
              description: >-
                Its threads wait for 750ms in each second.
                The host has too few CPUs for what it runs.

  - name: throttling, loss and a refused reload
    interval: 1m
    input_series:
      - series: 'tracer_throttled_seconds_total{group="web", instance="a:9977"}'
        values: "0+30x30"
      - series: 'tracer_lost_events_total{reason="thread_table_full", instance="a:9977"}'
        values: "0+1x30"
      - series: 'tracer_lost_events_total{reason="uncounted_io", instance="a:9977"}'
        values: "0+1x30"
      - series: 'tracer_config_last_reload_successful{instance="a:9977"}'
        values: "1x10 0x20"
    alert_rule_test:
      - eval_time: 25m
        alertname: TracerThrottled
        exp_alerts:
          - exp_labels: { group: web, instance: "a:9977", severity: warning }
            exp_annotations:
              summary: "web on a:9977 is held back by its CPU quota"
              description: >-
                Its threads are throttled for 500ms in each second.
                Raise the quota, or find what uses it with a profile.
      - eval_time: 25m
        alertname: TracerLosesEvents
        exp_alerts:
          - exp_labels: { reason: thread_table_full, instance: "a:9977", severity: info }
            exp_annotations:
              summary: "The metrics of a:9977 are incomplete: thread_table_full"
              description: "/usr/share/doc/tracer/daemon.md gives the cure for each reason."
      - { eval_time: 12m, alertname: TracerReloadFailed }
      - eval_time: 25m
        alertname: TracerReloadFailed
        exp_alerts:
          - exp_labels: { instance: "a:9977", severity: warning }
            exp_annotations:
              summary: "tracer on a:9977 is running on its old configuration"
              description: "On that host, `sudo journalctl -u tracer -p err` gives the reason."
