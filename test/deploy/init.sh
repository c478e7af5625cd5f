#!/bin/bash
# The virtual machine's first process. It runs as root whatever script is sent to port 23.
set -eu
[ $$ = 1 ] && [ "$0" = /init ] || { echo "This is only for the virtual machine." >&2; exit 1; }
export PATH=/usr/bin:/usr/sbin HOME=/root
mount -t devtmpfs none /dev
mkdir -p /dev/{pts,shm}
for each in proc:/proc sysfs:/sys cgroup2:/sys/fs/cgroup securityfs:/sys/kernel/security tmpfs:/run tmpfs:/dev/shm devpts:/dev/pts; do
  mount -t "${each%:*}" none "${each#*:}"
done
mount --make-rshared /
ln -s /proc/self/fd /dev/fd
echo root:x:0:0::/root:/bin/bash >/etc/passwd
echo root:x:0: >/etc/group
echo 127.0.0.1 localhost >/etc/hosts
: >/etc/resolv.conf
tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id

modprobe -a virtio_net overlay nf_conntrack
echo 1 >/proc/sys/net/ipv4/ip_forward
ip link set lo up
ip link set eth0 up
ip address add 10.0.2.15/24 dev eth0
ip route add default via 10.0.2.2
echo The network is up.
exec catatonit -- socat -t 3600 TCP-LISTEN:23,fork,reuseaddr EXEC:bash,stderr
