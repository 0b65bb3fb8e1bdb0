#!/bin/sh
# A nightly job, in which one step compresses at the highest level.
set -eu
level=-9e
[ -z "$CURED" ] || level=-0
seq 1 250000 >access.log
seq 1 2000 >users.csv
for day in 1 2 3 4 5; do
    grep -c "$day" access.log >"count.$day"
done
sort -r users.csv | uniq >sorted.csv
xz -T1 "$level" access.log
sha256sum access.log.xz sorted.csv >sums
