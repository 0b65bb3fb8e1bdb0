#!/bin/sh
# A deployment, in which one step waits for a fixed time.
set -eu
mkdir release
for name in app worker assets; do
    seq 1 5000 >"release/$name"
    gzip "release/$name"
done
python3 "$SET/migrate.py"
tar cf release.tar release
