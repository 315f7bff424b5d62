#!/usr/bin/env bash
# Builds libtokenizers.a, which the build tag "hftokenizers" links. Needs Go and cargo.
#
#   scripts/build-hf-tokenizers.sh .tools/lib
#   CGO_LDFLAGS="-L$PWD/.tools/lib" go test -tags hftokenizers ./internal/tokenizer
set -euo pipefail

if [ $# -ne 1 ]; then
	echo "usage: $0 DIR" >&2
	exit 2
fi
mkdir -p "$1"
out=$(cd "$1" && pwd)
if [ -f "$out/libtokenizers.a" ]; then
	exit 0
fi
if ! command -v cargo >/dev/null; then
	echo "$0: cargo is not on PATH; install Rust, or build without the hftokenizers tag" >&2
	exit 1
fi

cd "$(dirname "$0")/.."
module=github.com/daulet/tokenizers
go mod download "$module"
work=$(mktemp -d)
trap 'rm -rf "$work" "$out/libtokenizers.a.$$"' EXIT
cp -R "$(go list -m -f '{{.Dir}}' "$module")" "$work/source"
chmod -R u+w "$work/source"
cd "$work/source"

# The module names a git fork of tiktoken-rs, which we never call. The released crate needs no git host.
sed -i.orig 's/^tiktoken-rs *=.*/tiktoken-rs = "0.7"/' Cargo.toml
rm -f Cargo.lock
cargo build --release --target-dir "$work/target"

# Renamed into place, so that an interrupted copy is not taken for a finished build.
cp "$work"/target/release/libtokenizers*.a "$out/libtokenizers.a.$$"
mv "$out/libtokenizers.a.$$" "$out/libtokenizers.a"
