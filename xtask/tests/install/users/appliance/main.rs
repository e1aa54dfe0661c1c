//! The appliance's logic, on the host.

fn main() {
    println!("{:?}", appliance::transfer(Box::leak(Box::new(appliance::Memory::new()))));
}
