#!/bin/sh
# Process 1 of a test server. It builds the server's private view of the machine,
# then reaps orphans until its standard input closes. The arguments are pairs of
# a directory and the size of a tmpfs for it; jail.go sets the variables.
# shellcheck disable=SC2154
set -eu
[ $$ = 1 ] || { echo "this script runs only as the init of new namespaces"; exit 1; }
umask 022

tmpfs() { mount -n -t tmpfs -o "$2" tmpfs "$1"; }

# $dir may lie under a directory that is about to be covered.
cd "$dir"
tmpfs /run mode=755
mkdir /run/dir /run/etc /run/etc.work /run/sshd /run/bin
mount -n --no-canonicalize --bind . /run/dir
cd /
mount -n -t overlay -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/etc.work overlay /etc
for path in /home /root /opt /srv /usr/local /var/log /var/lib/sudo; do
	[ ! -d $path ] || tmpfs $path mode=755
done
temps="/tmp /var/tmp /dev/shm"
for path in $temps; do tmpfs "$path" mode=1777; done
chmod 700 /root
touch /var/log/lastlog /var/log/wtmp
mkdir -p "$dir" /usr/local/bin
mount -n --bind /run/dir "$dir"
mount -n -o remount,bind,ro /
cat /proc/sys/kernel/random/uuid >/run/boot_id
mount -n --bind /run/boot_id /proc/sys/kernel/random/boot_id

home=$dir/home root_home=/root root_shell=/bin/sh
[ "$account" != root ] || root_home=$home root_shell=$shell
rm -rf /etc/profile.d/* /etc/sudoers.d/* /etc/pam.d/* /etc/ssh/ssh_host_* /etc/ssh/sshrc /etc/environment /etc/motd
cat >/etc/passwd <<END
root:x:0:0::$root_home:$root_shell
tester:x:$uid:$uid::$home:$shell
other:x:$other:$other::/nonexistent:/bin/sh
sshd:x:100:65534::/run/sshd:/usr/sbin/nologin
nobody:x:65534:65534::/nonexistent:/usr/sbin/nologin
END
printf '%s\n' root:x:0: tty:x:5: shadow:x:42: "tester:x:$uid:" "team:x:$team:tester" "other:x:$other:" nogroup:x:65534: >/etc/group
printf '%s:*:20000::::::\n' root tester other sshd nobody >/etc/shadow
[ -z "$password" ] || printf '%s:%s\n' "$account" "$password" | chpasswd -c SHA512
printf '%s\n' /bin/sh "$shell" >/etc/shells
printf '127.0.0.1 localhost %s\n' "$(uname -n)" >/etc/hosts
printf '%s required pam_unix.so nodelay\n' auth account password session >/etc/pam.d/other
printf '%s\n' 'Defaults env_reset, use_pty, !fqdn' "Defaults secure_path=\"$PATH\"" 'root ALL=(ALL:ALL) ALL' "$sudoers" >/etc/sudoers
chmod 440 /etc/sudoers

while [ $# -gt 0 ]; do
	case $1 in
	"$home")
		tmpfs "$home" "size=$2,mode=755"
		cp -a /run/dir/home/. "$home"
		;;
	/tmp | /var/tmp | /dev/shm) mount -n -o "remount,size=$2" "$1" ;;
	*)
		mkdir -p "$1"
		tmpfs "$1" "size=$2,mode=755"
		chown "$account:" "$1"
		;;
	esac
	shift 2
done
if [ -n "$mount_flag" ]; then
	mount -n --rbind "$home" "$home"
	for path in "$home" $temps; do mount -n -o "remount,bind,$mount_flag" "$path"; done
fi

[ -z "${hidden-}" ] || mount -n --bind /dev/null "$hidden"
if [ -n "$bash_as_sh" ]; then
	# shellcheck disable=SC2016 # The new script expands it.
	printf '#!/bin/bash\nBASH_COMPAT=%s exec -a sh /bin/bash "$@"\n' "$bash_as_sh" >/run/bin/sh
	chmod 755 /run/bin/sh
	mount -n --bind /run/bin/sh /bin/sh
fi
if [ -n "${busybox-}" ]; then
	cp "$busybox" /run/bin/busybox
	/run/bin/busybox --install -s /run/bin
	[ -L /bin ] || mount -n --bind /run/bin /bin
	mount -n --bind /run/bin /usr/bin
fi

# While it waits for one child, a shell reaps all the others.
exec 3<&0
read -r _ <&3 &
echo ready
wait $!
