# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# Packages of any Debian suite and CPU, from the archive that the host's apt already uses. Each
# pair has an apt state of its own in the cache folder, so the host's packages stay as they are.

VNFKIT_CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/vnfkit

host_suite() {
	sed -n 's/^VERSION_CODENAME=//p' /etc/os-release
}

# archive_address LABEL: where the host gets the archive Debian, or Debian-Security.
archive_address() {
	# shellcheck disable=SC2016 # apt expands it
	apt-get indextargets --format '$(REPO_URI)' "Label: $1" 'Identifier: Packages' | sed -n 1p
}

# suite_sources SUITE: prints its sources.list, which mmdebstrap takes too.
suite_sources() {
	local deb='deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]'
	local base=${1%-backports} archive security
	archive=$(archive_address Debian)
	security=$(archive_address Debian-Security)
	if [[ -z $archive ]]; then
		echo "$0: apt knows no Debian archive; on Debian, run apt-get update" >&2
		return 1
	fi
	echo "$deb $archive $base main"
	[[ $1 == "$base" ]] || echo "$deb $archive $1 main"
	[[ -z $security ]] || echo "$deb $security $base-security main"
}

# suite_apt SUITE ARCHITECTURE apt-get|apt-cache ARGUMENT...: as on a host with nothing installed.
suite_apt() (
	local state=$VNFKIT_CACHE/apt-$1-$2
	mkdir -p "$state"/{lists/partial,archives/partial,empty} || exit
	exec 8>"$state/update.lock"
	flock 8
	# The archive drops a package soon after it is superseded.
	if [[ -z $(find "$state" -maxdepth 1 -name updated -mmin -180) ]]; then
		suite_sources "$1" >"$state/sources.list" || exit
		write_apt_config "$state" "$1" "$2"
		apt-get -c "$state/apt.conf" -qq --error-on=any update >&2 && touch "$state/updated" || exit
	fi
	"$3" -c "$state/apt.conf" "${@:4}"
)

# write_apt_config STATE SUITE ARCHITECTURE: keeps the host's way to the archive, but not its hooks.
write_apt_config() {
	: >"$1/status"
	cat >"$1/apt.conf" <<-END
		#clear APT::Update;
		#clear APT::Default-Release;
		#clear APT::Architectures;
		#clear Acquire::IndexTargets::deb::DEP-11;
		Dir::Etc { Preferences "$1/preferences"; PreferencesParts "$1/empty"; };
		Dir::Etc { SourceList "$1/sources.list"; SourceParts "$1/empty"; };
		Dir::State "$1"; Dir::State::status "$1/status";
		Dir::Cache "$1"; Dir::Cache::pkgcache "pkgcache.bin";
		APT { Architecture "$3"; Architectures "$3"; Install-Recommends "false"; };
		APT::Sandbox::User "$(id -un)";
		Acquire::Languages "none"; Acquire::Retries "3";
	END
	printf 'Package: *\nPin: release n=%s\nPin-Priority: 500\n' "$2" >"$1/preferences"
}

# suite_closure SUITE ARCHITECTURE PACKAGE...: prints their names, and those of all that they need.
suite_closure() {
	suite_apt "$1" "$2" apt-get -qq --simulate install "${@:3}" | awk '$1 == "Inst" { print $2 }'
}

# suite_unpack SUITE ARCHITECTURE FOLDER PACKAGE...: runs none of the packages' scripts.
suite_unpack() (
	mkdir -p "$3/debs" && cd "$3/debs" || exit
	suite_apt "$1" "$2" apt-get -qq download "${@:4}" >&2 || exit
	for package in *.deb; do
		dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C .. \
			--exclude=./usr/share/{doc,man,locale} || exit
	done
	rm -r "$PWD"
)
