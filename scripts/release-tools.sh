# shellcheck shell=bash disable=SC2034
# What the cross builds need. Each function installs into target/release-tools, once.

GLIBC=2.28 # RHEL 8's
TOOLS=$PWD/target/release-tools

fail() {
    echo "$1" >&2
    exit 1
}

# zig compiles C for any target, and links against an old glibc's symbols.
install_zig() {
    if ! cmp -s scripts/release-requirements.txt "$TOOLS/zig/installed"; then
        "${PYTHON:-python3}" -m venv "$TOOLS/zig"
        "$TOOLS/zig/bin/pip" install -q --disable-pip-version-check -r scripts/release-requirements.txt
        cp scripts/release-requirements.txt "$TOOLS/zig/installed"
    fi
    PATH=$TOOLS/zig/bin:$PATH
}

# Sets `build_std` to cargo's flags. Where rustup cannot add the target, cargo builds the library from its source.
find_standard_library() {
    build_std=()
    if [ -d "$(rustc --print target-libdir --target "$1")" ] || rustup target add "$1" 2>/dev/null; then
        return
    fi
    scripts/conda-tools "$TOOLS/rust-src" --no-deps "rust-src=$(rustc --version | cut -d' ' -f2)"
    export RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$TOOLS/rust-src/lib/rustlib/src/rust/library
    build_std=("-Zbuild-std=std,panic_abort")
}

install_qemu() {
    scripts/debian-tools "$TOOLS/qemu" qemu-user-static
}

qemu_for() {
    find "$TOOLS/qemu/usr/bin" -name "qemu-$1-static"
}

# Debian's, for a machine such as aarch64.
install_glibc() {
    local architecture=amd64
    [ "$1" = x86_64 ] || architecture=arm64
    ARCHITECTURE=$architecture scripts/debian-tools "$TOOLS/glibc-$1" libc6
}

# Sets `runner` to the words that go before a binary for this machine.
find_runner() {
    runner=(env)
    if [ "$1" != "$(uname -m | sed s/arm64/aarch64/)" ]; then
        install_qemu
        install_glibc "$1"
        runner=("$(qemu_for "$1")" -L "$TOOLS/glibc-$1")
    fi
}
