#!/bin/sh
# Closes a month's books: exports them, lists what is still open, and archives the lot.
set -eu

seq -f 'INV-%06g' 1 13000 >invoices.txt
sed '0~40d' invoices.txt | sort -r >payments.txt
python3 "$SET/office.py" books invoices.txt payments.txt >open.txt
wc -l invoices.txt payments.txt open.txt >summary.txt
gzip -kf invoices.txt payments.txt
sha256sum ./*.gz >SHA256SUMS
