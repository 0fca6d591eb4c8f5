#!/bin/sh
# Usage: prepare-root.sh ROOT PUBLIC_KEY. Makes a new Debian root boot quickly and answer over SSH.
set -eu
root=$1
units=$root/etc/systemd/system

echo lab >"$root/etc/hostname"
echo '127.0.0.1 localhost lab' >"$root/etc/hosts"
: >"$root/etc/resolv.conf"
install -D -m 600 "$2" "$root/root/.ssh/authorized_keys"
echo 'UsePAM no' >"$root/etc/ssh/sshd_config.d/lab.conf"
chroot "$root" usermod --password '*' --shell /bin/sh root

cat >"$units/lab-network.service" <<'UNIT'
[Unit]
Before=ssh.service
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=ip address add 10.77.0.2/24 dev eth0
ExecStart=ip link set eth0 up
ExecStart=ip route add default via 10.77.0.1
ExecStart=sysctl -w net.ipv4.ip_forward=1
UNIT
ln -s ../lab-network.service "$units/multi-user.target.wants/"

# The lab starts containerd once it is configured. There is no udev to announce a terminal.
rm "$units/multi-user.target.wants/containerd.service"
for unit in getty.target timers.target systemd-logind.service ldconfig.service; do
    ln -s /dev/null "$units/$unit"
done
