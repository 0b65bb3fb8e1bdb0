#!/bin/sh
# A workload for the benchmark: the server $1, nginx or postgres, on CPU 1. Each line on standard input
# has clients on CPU 0 saturate it for about a second, and gets the nanoseconds for each request. The
# clients are not its descendants. If they fail, the answer is an empty line, so that the benchmark does
# not wait for ever.
server=$1
case $server in
nginx) port=46385 ;;
postgres) port=46389 ;;
esac
serve=$PWD/tests/services/serve.sh

is_ready() {
    case $server in
    nginx) curl -s -o /dev/null "http://127.0.0.1:$port/" ;;
    postgres) "${TRACER_POSTGRES:?}/pg_isready" -q -h 127.0.0.1 -p "$port" ;;
    esac
}

run_clients() {
    case $server in
    nginx) taskset 1 wrk -t 1 -c 50 -d 1s "http://127.0.0.1:$port/" ;;
    postgres)
        taskset 1 "$TRACER_POSTGRES/pgbench" -n -h 127.0.0.1 -p "$port" -U postgres \
            -c 4 -t 5000 -f query postgres
        ;;
    esac
}

folder=$(mktemp -d)
chmod 777 "$folder"
cd "$folder" || exit
printf '\\set id random(1, 200)\nSELECT total FROM orders WHERE id = :id;\n' >query
exec 3<&0
(
    {
        until is_ready || ! kill -0 $$; do sleep 0.1; done
        worker=$(pgrep -P $$ nginx)
        while read -r _; do
            run_clients | awk '
                $1 == "Requests/sec:" { time = 1e9 / $2 }
                $1 == "tps" { time = 1e9 / $3 }
                END { print time }'
        done
        # nginx's worker would outlive its parent.
        [ -z "$worker" ] || kill "$worker"
        rm -r "$folder"
    } <&3 &
)
exec taskset 2 sh "$serve" "$server" "$port" >/dev/null 2>&1
