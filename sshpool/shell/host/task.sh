# shellcheck shell=sh
# Tells what became of the tasks in the stores.
# shellcheck disable=SC2034,SC2154 # Variables cross between the joined files.

# Numbers in the names of pieces start here, so that names sort as numbers do.
origin=1000000000000000
piece_size=4194304
kept_size=67108864

find_boot() {
	boot=-
	[ ! -r /proc/sys/kernel/random/boot_id ] || read -r boot </proc/sys/kernel/random/boot_id
}

is_alive() { birth "$1" && [ "$born" != - ] && [ "$born" = "$2" ]; }

# judge sets state to that of the task in directory $1.
judge() {
	node=- its_boot=- its_pid=0 its_born=- its_tag=-
	read -r node its_boot keeper keeper_born its_pid its_born its_tag <"$1/process"
	if [ -e "$1/running" ]; then
		find_boot
		state=running
		if [ "$its_boot" = "$boot" ] && { is_alive "$keeper" "$keeper_born" || is_alive "$its_pid" "$its_born"; }; then
			return
		fi
		# Machines may share a home directory.
		state=elsewhere
		[ "$node" = "$(uname -n)" ] || return 0
		state=killed
		[ "$its_boot" = "$boot" ] || state=rebooted
		mv "$1/running" "$1/exit.$state"
	fi
	for file in "$1"/exit.*; do
		[ ! -e "$file" ] || state=${file##*.}
	done
} 2>/dev/null

# report sends one task's record, as parseTask reads it.
report() {
	state=killed flags=, before='0 0 unknown'
	judge "$1"
	for flag in cancelled disk-full; do
		[ ! -e "$1/$flag" ] || flags=$flags$flag,
	done
	[ ! -s "$1/before" ] || read -r before <"$1/before"
	read -r facts <"$1/task.json" && mark "task $state $flags $node $its_pid $its_born $its_tag $before $facts"
} 2>/dev/null

# survey removes what ended a week ago, then reports the tasks of this store
# that have file $1. It fails, so that each_store goes on to the next.
survey() {
	own_store || return
	find "$store" -mindepth 1 -maxdepth 1 -mtime +6 | while IFS= read -r old; do
		[ -e "$old/running" ] || rm -rf "$old"
	done
	for file in "$store"/*/"$1"; do
		[ ! -e "$file" ] || [ -L "${file%/*}" ] || report "${file%/*}"
	done
	return 1
} 2>/dev/null
