#!/bin/sh
# A workload for the benchmark: nginx on CPU 1. Each line on standard input has 50 clients on CPU 0
# send it requests for a second, and gets the nanoseconds for each. The clients are not its descendants.
port=46385
serve=$PWD/tests/services/serve.sh
folder=$(mktemp -d)
chmod 777 "$folder"
cd "$folder" || exit
exec 3<&0
(
    {
        until curl -s -o /dev/null "http://127.0.0.1:$port/"; do sleep 0.1; done
        worker=$(pgrep -P $$)
        while read -r _; do
            taskset 1 wrk -t 1 -c 50 -d 1s "http://127.0.0.1:$port/" |
                awk '$1 == "Requests/sec:" { time = 1e9 / $2 } END { print time }'
        done
        # It would outlive its parent.
        kill "$worker"
        rm -r "$folder"
    } <&3 &
)
exec taskset 2 sh "$serve" nginx "$port" >/dev/null 2>&1
