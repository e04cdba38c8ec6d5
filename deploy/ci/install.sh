#!/usr/bin/env bash
# usage: install.sh VERSION DIR
# Unpacks a release of Sluice into DIR, if it matches the release's checksums. SLUICE_RELEASES names a mirror.
set -euo pipefail

version=$1
dir=$2
releases=${SLUICE_RELEASES:-https://github.com/sluice-gitops/sluice/releases/download}
if [[ ! $version =~ ^v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$ ]]; then
	echo "install.sh: want the version of a release, such as v1.0.0, but got \"$version\"" >&2
	exit 2
fi

system=$(uname -s | tr '[:upper:]' '[:lower:]')
machine=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
archive=sluice_${version#v}_${system}_$machine.tar.gz
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

for file in "$archive" "sluice_${version#v}_checksums.txt"; do
	curl --fail --silent --show-error --location --retry 3 --output "$scratch/$file" "$releases/$version/$file"
done
digest=$(openssl dgst -sha256 -r "$scratch/$archive" | cut -d' ' -f1)
if ! grep --quiet --fixed-strings --line-regexp "$digest  $archive" "$scratch"/*_checksums.txt; then
	echo "install.sh: $archive does not match its checksum" >&2
	exit 1
fi
mkdir -p "$dir"
tar -xzf "$scratch/$archive" -C "$dir"
