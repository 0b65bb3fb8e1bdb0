#!/bin/sh
# A workload for the benchmark: Postgres on CPU 1. Each line on standard input has 4 clients on CPU 0
# send it 5,000 queries each, and gets the nanoseconds for each. The clients are not its descendants.
# If they fail, the answer is an empty line, so that the benchmark does not wait for ever.
port=46389
programs=${TRACER_POSTGRES:-/usr/lib/postgresql/15/bin}
serve=$PWD/tests/services/serve.sh
folder=$(mktemp -d)
chmod 777 "$folder"
cd "$folder" || exit
printf '\\set id random(1, 200)\nSELECT total FROM orders WHERE id = :id;\n' >query
exec 3<&0
(
    {
        until "$programs/pg_isready" -q -h 127.0.0.1 -p "$port"; do sleep 0.1; done
        while read -r _; do
            taskset 1 "$programs/pgbench" -n -h 127.0.0.1 -p "$port" -U postgres \
                -c 4 -t 5000 -f query postgres |
                awk '$1 == "tps" { time = 1e9 / $3 } END { print time }'
        done
        rm -r "$folder"
    } <&3 &
)
exec taskset 2 sh "$serve" postgres "$port" >/dev/null 2>&1
