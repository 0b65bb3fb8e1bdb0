#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process: set up what the tests expect, run them, and power off.
# With `systemd` among the kernel's arguments it hands over to that, which runs it again.
# FILTERS, also from there, has parts of the names of the tests to run, with commas between them.
# With `scripts`, it scores D scripts in place of the tests, and FILTERS has the scorer's arguments.
run_last() {
    "$@"
    echo "guest tests exited with $?"
    poweroff -f
}

run_tests() {
    run_last "$@" --include-ignored --test-threads=1 --color=never --nocapture
}

export PATH=/usr/bin:/bin:/sbin:/usr/sbin CI=true TRACER_TEST_GUEST=1
[ $$ = 1 ] || run_tests xargs /e2e </filters
/bin/busybox --install -s /bin
[ -e /usr/bin/env ] || ln -s /bin/env /usr/bin/env
mkdir -p /proc /sys /dev /tmp /etc
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t securityfs securityfs /sys/kernel/security
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mkdir /dev/pts
mount -t devpts devpts /dev/pts
mkdir -p /var/tmp
mke2fs /dev/nvme0n1 >/dev/null && mount -t ext4 /dev/nvme0n1 /var/tmp
chmod 1777 /tmp
chmod 755 /
ip link set lo up
printf 'root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/nonexistent:/bin/sh\n' >/etc/passwd
echo "${FILTERS:-}" | tr , ' ' >/filters

uname -sr
if [ "$1" = systemd ]; then
    printf 'root:x:0:\nnogroup:x:65534:\n' >/etc/group
    exec /lib/systemd/systemd --unit=tests.service --show-status=no
fi
if [ "$1" = scripts ]; then
    mount -t tracefs tracefs /sys/kernel/tracing
    run_last xargs python3 /scoring/score.py </filters
fi
if [ -f /etc/runtimes ]; then
    # shellcheck source=/dev/null
    . /etc/runtimes
else
    echo --skip go:: --skip java:: --skip node:: >>/filters
fi
grep -q stress /filters || echo --skip stress:: >>/filters
# Nothing can be traced after the test of lockdown, and tests run in the order of their names.
run_tests xargs /e2e --skip host_only --skip systemd_only </filters
