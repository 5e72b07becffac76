#!/usr/bin/env bash
# Builds libfettle and installs it with its header, for pkg-config and CMake.
set -euo pipefail

usage() {
    cat <<'END'
usage: install.sh [--prefix DIR] [--libdir DIR] [-- CARGO-ARGS...]

  --prefix DIR   where to install [default: /usr/local]
  --libdir DIR   the libraries' folder, relative to the prefix [default: lib]
  CARGO-ARGS     for the build, such as --no-default-features or --target TRIPLE

DESTDIR, if set, goes before every path that is written. STRIP names the strip program.
END
}

fail() {
    echo "install.sh: $1" >&2
    exit "${2:-1}"
}

prefix=/usr/local libdir=lib
while (($#)); do
    case $1 in
    --prefix=* | --libdir=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
    --prefix) prefix=${2:?--prefix needs a folder} ;;
    --libdir) libdir=${2:?--libdir needs a folder} ;;
    -h | --help) usage && exit ;;
    --) shift && break ;;
    *) fail "unknown argument $1; try --help" 2 ;;
    esac
    shift 2
done
[[ $libdir != /* ]] || fail "--libdir is relative to the prefix" 2
prefix=$(realpath --canonicalize-missing --no-symlinks "$prefix")

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
number=$(sed -n 's/^#define FETTLE_VERSION //p' "$here/fettle.h")
version=$((number / 1000000)).$((number / 1000 % 1000)).$((number % 1000))
soname=libfettle.so.$(sed -n 's/^# soversion //p' "$here/abi.txt")
file=$soname.${version#*.}

# Only the installed library has a soname, so that one in cargo's folder works under its own name.
built=$(cargo rustc --manifest-path "$here/../libfettle/Cargo.toml" --release --lib \
    --message-format json-render-diagnostics "$@" -- -C "link-arg=-Wl,-soname,$soname" |
    sed -n 's|.*"\([^"]*\)/libfettle\.so".*|\1|p')
[[ -d $built ]] || fail "cargo made no libfettle.so"

lib=${DESTDIR-}$prefix/$libdir
install -D -m 644 "$here/fettle.h" "${DESTDIR-}$prefix/include/fettle.h"
install -D -m 644 "$built/libfettle.a" "$lib/libfettle.a"
install -m 755 --strip --strip-program "${STRIP:-strip}" "$built/libfettle.so" "$lib/$file"
ln -sf "$file" "$lib/$soname"
ln -sf "$soname" "$lib/libfettle.so"

# fill TEMPLATE FOLDER
fill() {
    local text
    text=$(<"$here/packaging/$1.in")
    text=${text//@VERSION@/"$version"}
    text=${text//@SONAME@/"$soname"}
    text=${text//@FILE@/"$file"}
    text=${text//@LIBDIR@/"${libdir// /\\ }"}
    text=${text//@UP@/"$(realpath --canonicalize-missing --no-symlinks --relative-to "/$libdir" /)"}
    text=${text//@PREFIX@/"${prefix// /\\ }"}
    install -D -m 644 /dev/stdin "$lib/$2/$1" <<<"$text"
}
fill fettle.pc pkgconfig
fill fettle-static.pc pkgconfig
fill fettle-config.cmake cmake/fettle
fill fettle-config-version.cmake cmake/fettle
echo "installed Fettle $version in ${DESTDIR-}$prefix" >&2
