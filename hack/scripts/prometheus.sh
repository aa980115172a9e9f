#!/usr/bin/env bash
# Prints the directory that holds promtool and prometheus: one in PATH, or else Debian's
# package, unpacked under .tools. Fails, saying how to get them, if it cannot.
# conda-forge's package has no promtool.
set -euo pipefail

tools=$(cd "$(dirname "$0")/../.." && pwd)/.tools
prefix=$tools/prometheus

offer() {
	if [[ -x "$1/promtool" && -x "$1/prometheus" ]]; then
		(cd "$1" && pwd)
		exit 0
	fi
}

# unpack needs no root, since apt gets lists of its own. The rename lets two run at once.
unpack() (
	mkdir -p "$tools" && work=$(mktemp -d "$prefix.XXXXXX") && cd "$work" || exit
	trap 'rm -rf "$work"' EXIT
	apt=(apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache")
	mkdir -p lists/partial cache && "${apt[@]}" update && "${apt[@]}" download prometheus || exit
	"${apt[@]}" download promtool 2>/dev/null || true # From Debian 13 it is a package of its own.
	for package in ./*.deb; do
		dpkg-deb --extract "$package" root || exit
	done
	mv -T root/usr/bin "$prefix"
)

offer "$prefix"
if found=$(command -v promtool); then
	offer "$(dirname "$found")"
fi
if command -v apt-get >/dev/null; then
	echo "Unpacking Debian's prometheus in $prefix" >&2
	unpack >&2 || true
	offer "$prefix"
fi

echo "promtool and prometheus were not found: install Prometheus 2.42 or later, with both in one directory of PATH" >&2
exit 1
