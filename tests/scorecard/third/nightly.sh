#!/bin/sh
# Exports the day's tables, compresses each for the archive, and writes a manifest.
set -eu

mkdir archive
seq -f 'customer,%.0f,active' 20000 >customers.csv
seq -f 'refund,%.0f,approved' 8000 >refunds.csv
seq 1000000 1400000 >clicks.csv

sort -t, -k2,2n -o refunds.csv refunds.csv
gzip -c customers.csv >archive/customers.csv.gz
gzip -c refunds.csv >archive/refunds.csv.gz
if [ -n "${CURED:-}" ]; then
    gzip -1 -c clicks.csv >archive/clicks.csv.gz
else
    xz -6e -T1 -c clicks.csv >archive/clicks.csv.xz
fi
wc -l ./*.csv >counts
sha256sum archive/* >manifest
