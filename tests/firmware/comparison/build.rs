//! Only the image that runs on the board takes its linker scripts.

fn main() {
    println!("cargo::rustc-link-arg-bin=count=-Tlink.x");
    println!("cargo::rustc-link-arg-bin=count=-Tdefmt.x");
}
