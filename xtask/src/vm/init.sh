#!/bin/busybox sh
# A guest's first process: makes the host's files the root, and hands over to the agent.
# If it fails, the kernel panics and QEMU exits.
set -e
/bin/busybox --install -s /bin
for module in /modules/*; do insmod "$module"; done

options=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o $options,ro,cache=loose root /host
mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mount -t devtmpfs devtmpfs /host/dev
mount -t tmpfs tmpfs /host/run
mkdir /host/dev/shm /host/run/tmp /host/run/common
mount -t tmpfs tmpfs /host/dev/shm
# Not cached, so that each guest sees at once what the other writes.
mount -t 9p -o $options common /host/run/common
ln -s /proc/self/fd /host/dev/fd
ln -s fd/0 /host/dev/stdin
ln -s fd/1 /host/dev/stdout
ln -s fd/2 /host/dev/stderr

cp /agent /host/run/agent
exec switch_root /host /bin/bash /run/agent
