# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# Bash completion for vnfkit's programs, installed under the name of each. It learns commands,
# options and the kinds of their values from the program's --help.

# Offers the lines of standard input that fit. compgen -W would run a $(...) in a guest's name.
_vnfkit_offer() {
	local word
	while IFS= read -r word; do
		[[ $word ]] || continue
		[[ $word == "$cur"* ]] && printf -v word %q "$word" && COMPREPLY+=("$word")
	done
}

_vnfkit_value() {
	case $1 in
	FILE | PATH | CAPTURE | SCENARIO | *.json) _filedir ;;
	DIR | FOLDER) _filedir -d ;;
	IFACE) _available_interfaces ;;
	USER) _vnfkit_offer < <(compgen -u) ;;
	DOMAIN)
		_vnfkit_offer < <(virsh -r -c "${LIBVIRT_DEFAULT_URI:-qemu:///system}" \
			list --all --name 2>/dev/null)
		;;
	*'|'*) _vnfkit_offer <<<"${1//|/$'\n'}" ;;
	esac
}

# Reads the help of a program, or of one of its commands. Fills `commands`, `wanted` with the
# arguments, and `long` and `value` by each spelling of an option.
_vnfkit_learn() {
	local line name
	local usage='^Usage: .*\[OPTION\.\.\.\](.*)' command='^  ([a-z]+) '
	local option='^  ((-[a-zA-Z]),|   ) (--[a-z0-9-]+)(=([^ ]+))?'

	wanted=() long=([--help]=--help [--version]=--version)
	while IFS= read -r line; do
		if [[ $line =~ $option ]]; then
			for name in ${BASH_REMATCH[2]} "${BASH_REMATCH[3]}"; do
				long[$name]=${BASH_REMATCH[3]}
				value[$name]=${BASH_REMATCH[5]}
			done
		elif [[ $line =~ $command ]]; then
			commands+=("${BASH_REMATCH[1]}")
		elif [[ $line =~ $usage ]]; then
			read -ra wanted <<<"${BASH_REMATCH[1]}"
		fi
	done < <(ARGP_HELP_FMT='' "$@" --help 2>/dev/null)
}

_vnfkit() {
	# shellcheck disable=SC2034 # _init_completion sets them all
	local cur prev words cword split
	local -A long=() value=()
	local -a commands=() given=() wanted=()
	local i name program=${1/#\~/$HOME}

	_init_completion -s -n : || return
	_vnfkit_learn "$program"
	if [[ $prev == -* && ${value[$prev]-} ]]; then
		_vnfkit_value "${value[$prev]}"
		return
	fi
	for ((i = 1; i < cword; i++)); do
		if [[ ${words[i]} != -?* ]]; then
			given+=("${words[i]}")
		elif [[ ${value[${words[i]}]-} ]]; then
			((i++))
		fi
	done
	if [[ $cur != -* ]] && ((${#given[@]} == 0)); then
		_vnfkit_offer < <(printf '%s\n' "${commands[@]}")
		return
	fi

	# The empty word names what the program does without a command.
	_vnfkit_learn "$program" "${given[0]-}"
	if [[ $cur != -* ]] && ((${#given[@]} <= ${#wanted[@]})); then
		name=${wanted[${#given[@]} - 1]}
		_vnfkit_value "${name//[][]/}"
	else
		_vnfkit_offer < <(printf '%s\n' "${long[@]}" | sort -u)
	fi
}

complete -F _vnfkit dpid halobench lbd tcshape virtbench vnuioad
