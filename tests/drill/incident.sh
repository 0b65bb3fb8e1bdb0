#!/bin/sh
# Plants an incident in the drill's stack, or mends what that has left: incident.sh plant|mend NAME
# What it plants goes on until the drill ends its process group, and for a minute at most.
set -eu
here=$(dirname "$(realpath "$0")")
longest=60

traffic() {
    exec python3 "$here/traffic.py" "$longest" "$@"
}

# Without --foreground, the command would leave the process group that the drill ends.
for_a_while() {
    exec timeout --foreground "$longest" "$@"
}

restart_shop() {
    kill -HUP "$SHOP_PID"
}

deploy() {
    cp "$here/releases/$1/pricing.py" "$SHOP_FOLDER"
    restart_shop
}

case "$1 $2" in
'plant lock')
    # A stocktaking job keeps each of its transactions open, with the lock of a row.
    for _ in $(seq "$((longest / 2))"); do
        echo 'BEGIN; UPDATE stock SET units = units + 1 WHERE id = 1;'
        printf '%s\n' '\! sleep 2' 'COMMIT;' '\! sleep 0.05'
    done >stocktaking.sql
    exec psql -qX -h 127.0.0.1 -p "$POSTGRES" -U postgres -f stocktaking.sql
    ;;
'plant disk')
    # A backup writes over four files of 128 MiB, past the page cache, on the journal's disk.
    # It keeps off the shop's CPU, so that the disk is the only cause.
    end=$(($(date +%s) + longest))
    for part in 1 2 3 4; do
        while [ "$(date +%s)" -lt "$end" ]; do
            taskset -c "$REDIS_CPU" nice -n 19 \
                dd if=/dev/zero of="backup$part" bs=32M count=4 oflag=direct,dsync status=none
        done &
    done
    wait
    ;;
'plant deploy')
    deploy 2
    exec sleep "$longest"
    ;;
'mend deploy') deploy 1 ;;
'plant deadlock') traffic "$NGINX:1:/move/{n}" "$NGINX:1:/audit/{n}" ;;
'plant growth') traffic "$NGINX:36:/preview/{n}" ;;
'mend deadlock' | 'mend growth') restart_shop ;;
'plant neighbour')
    # The shop still gets its fair share of the CPU, but that is less than it is used to.
    for_a_while taskset -c "$SHOP_CPU" nice -n -5 xz -1 -T 4 </dev/urandom >/dev/null
    ;;
'plant starvation')
    # Redis gets next to nothing. A real-time hog would do that to the rest of the machine too.
    chrt --all-tasks --idle --pid 0 "$REDIS_PID"
    for_a_while taskset -c "$REDIS_CPU" nice -n -15 sha256sum /dev/zero
    ;;
'mend starvation') chrt --all-tasks --other --pid 0 "$REDIS_PID" ;;
'mend lock' | 'mend disk' | 'mend neighbour') ;;
*)
    echo "cannot $1 $2" >&2
    exit 2
    ;;
esac
