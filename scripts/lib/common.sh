# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# What scripts/test, scripts/demo and scripts/bench share. Sourcing it moves to the checkout's root.

cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit
export PATH=$PATH:/usr/sbin:/sbin
VNFKIT_BUILD=$(realpath -m "${VNFKIT_BUILD:-build}")
export VNFKIT_BUILD VNFKIT_SANITISED=$VNFKIT_BUILD/sanitised

heading() {
	printf '\n== %s\n' "$*" >&2
}

# misuse MESSAGE: the caller defines `usage`.
misuse() {
	echo "$0: $1" >&2
	usage >&2
	exit 2
}

need_root() {
	if ((EUID != 0)); then
		echo "$0: installing packages and making namespaces need root: run it with sudo" >&2
		exit 1
	fi
}

# configure FOLDER [CMAKE_OPTION...]: keeps the generator of a folder that is already configured.
configure() {
	CMAKE_GENERATOR=Ninja cmake -S . -B "$@" --log-level=NOTICE >/dev/null
}

# configure_whole FOLDER [CMAKE_OPTION...]: with the tests, and fails unless every program can be built.
configure_whole() {
	configure "$@" -U 'VNF_WITH_*' -DVNF_PROGRAMS=ON -DBUILD_TESTING=ON
}

# One build, by clang, serves the unit tests and the fuzzers.
configure_sanitised() {
	CC=clang configure_whole "$VNFKIT_SANITISED" -DVNF_SANITIZE=ON \
		-DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS=-O1
}

# compile FOLDER [TARGET...]
compile() {
	cmake --build "$1" --parallel "$(nproc)" ${2:+--target "${@:2}"}
}

# Under sudo, hands the build back, so that its owner can go on building without root.
return_build() {
	if [[ -n ${SUDO_UID:-} && -d $VNFKIT_BUILD && $(stat -c %u .) == "$SUDO_UID" ]]; then
		chown -hR --from=root --reference=. "$VNFKIT_BUILD"
	fi
}
