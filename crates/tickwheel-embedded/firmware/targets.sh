# Sourced by the scripts that build the firmware.

targets=(thumbv7m-none-eabi thumbv6m-none-eabi)

has_target() {
    [[ -d $(rustc --print target-libdir --target "$1") ]]
}

# cargo_for TARGET COMMAND [ARGUMENT...]: without the target's own `core`, builds it from rust-src.
cargo_for() {
    local target=$1 command=$2
    shift 2
    if has_target "$target"; then
        cargo "$command" --target "$target" "$@"
    else
        RUSTC_BOOTSTRAP=1 cargo "$command" -Zbuild-std=core --target "$target" "$@"
    fi
}
