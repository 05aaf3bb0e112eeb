use std::path::PathBuf;
use std::{env, fs};

/// Both boards start their flash and RAM at these addresses; `run` gives the micro:bit this much.
const MEMORY: &str = "MEMORY {
    FLASH : ORIGIN = 0x00000000, LENGTH = 256K
    RAM : ORIGIN = 0x20000000, LENGTH = 128K
}";

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap());
    fs::write(out.join("memory.x"), MEMORY).unwrap();
    println!("cargo::rustc-link-search={}", out.display());
    println!("cargo::rustc-link-arg-bins=-Tlink.x");
    println!("cargo::rerun-if-changed=build.rs");

    println!("cargo::rustc-check-cfg=cfg(microbit)");
    if env::var("TARGET").unwrap().starts_with("thumbv6m") {
        println!("cargo::rustc-cfg=microbit");
    }
}
