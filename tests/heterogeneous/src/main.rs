//! One end of a story between two machines, which checks what it sees in its own native types.
//!
//! `machine STORY target` and `machine STORY initiator` find each other on loopback.

mod end;
mod stories;

use end::End;

fn main() {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [story, role] = arguments.as_slice() else { panic!("give a story and a role") };
    let story = match story.as_str() {
        "messages" => stories::messages,
        "longs" => stories::longs,
        "floats" => stories::floats,
        "records" => stories::records,
        "strides" => stories::strides,
        "misfits" => stories::misfits,
        "atomics" => stories::atomics,
        "completions" => stories::completions,
        _ => panic!("there is no story {story:?}"),
    };
    println!("{}-bit {}", usize::BITS, muslin_hosted::element::ByteOrder::NATIVE);
    story(&End::new(role == "target"));
}
