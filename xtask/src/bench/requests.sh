#!/bin/sh
# A workload for the benchmark: a server that only answers. Its client, `workload $1 PORT $2...`,
# has the standard input and output, and is not its descendant.
client=$1
shift
folder=$(mktemp -d)
mkfifo "$folder/port"
exec 3<&0
(
    {
        read -r port <"$folder/port"
        rm -r "$folder"
        exec workload "$client" "$port" "$@"
    } <&3 &
)
exec workload answer >"$folder/port"
