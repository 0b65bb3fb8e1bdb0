#!/bin/sh
# An exporter for the benchmark, scraped every second, which is 15 times the usual rate.
# `tracer` has the process $PID as its one group, and any further arguments as lines of its settings.
address=127.0.0.1:46380
(
    while kill -0 $$ 2>/dev/null; do
        sleep 1
        curl -s --compressed -o /dev/null "http://$address/metrics"
    done &
)
if [ "$1" = tracer ]; then
    shift
    printf '%s\n' "listen = '$address'" "state_dir = 'state'" "$@" \
        '[[group]]' "name = 'target'" "pid = $PID" >tracer.toml
    exec tracer daemon --config tracer.toml
fi
exec prometheus-node-exporter --web.listen-address="$address"
