#!/bin/sh
# A workload for the benchmark: Redis on CPU 1. Each line on standard input has 50 clients on
# CPU 0 send it $1 requests, and gets the nanoseconds for each. The clients are not its descendants.
port=46379
exec 3<&0
(
    while read -r _; do
        until redis-cli -h 127.0.0.1 -p "$port" ping >/dev/null 2>&1; do sleep 0.1; done
        taskset 1 redis-benchmark -h 127.0.0.1 -p "$port" -t get -n "${1:-15000}" --csv |
            awk -F '"' '$2 == "GET" { print 1e9 / $4 }'
    done <&3 &
)
exec taskset 2 redis-server --bind 127.0.0.1 --port "$port" --save '' >/dev/null
