#!/bin/sh
# Usage: reload-on-change FILE COMMAND...
#
# Becomes COMMAND, and sends it SIGHUP whenever the text of FILE changes. The kubelet brings a
# mounted ConfigMap up to date, but tells nobody. A sidecar or `kill -HUP 1` would not do: the pod
# shares the node's pids, so only this shell knows which is the daemon's.
set -eu

file=$1
shift
# A signal must not end the daemon before it has set its handler. It reads the file after that.
trap '' HUP
loaded=$(cat "$file")
while sleep 5 && kill -0 $$; do
    if text=$(cat "$file") && [ "$text" != "$loaded" ]; then
        loaded=$text
        kill -HUP $$
    fi
done &
exec "$@"
