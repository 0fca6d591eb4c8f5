#!/bin/sh
# Usage: build-kernel.sh OPTIONS_FILE WORK_DIR OUTPUT. Run it again to resume a build that was cut short.
set -eu
options=$1 work=$2 output=$3

mkdir -p "$work"
cd "$work"
if [ ! -e unpacked ]; then
    tar -xf /usr/src/linux-source-6.12.tar.xz --strip-components=1
    touch unpacked
fi
if [ ! -e configured ]; then
    make -s tinyconfig
    scripts/kconfig/merge_config.sh -m .config "$options" >/dev/null
    make -s olddefconfig
    # Kconfig silently drops an option whose dependencies are not met.
    if grep '^CONFIG_.*=[^n]' "$options" | grep -vxFf .config; then
        echo "The kernel's configuration lacks the options above." >&2
        exit 1
    fi
    touch configured
fi
make -j"$(nproc)" bzImage
cp arch/x86/boot/bzImage "$output"
