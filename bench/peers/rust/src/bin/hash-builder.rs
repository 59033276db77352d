//! The storage root of a file of sorted leaf records, by alloy-trie's HashBuilder: hash-builder LEAVES
//! It times RLP-encoding each value, inserting it and hashing. Reading the file is left out.
use alloy_primitives::U256;
use alloy_trie::{HashBuilder, Nibbles};
use std::{env, fs, time::Instant};

const LEAF_BYTES: usize = 97;

fn main() {
    let leaves = fs::read(env::args().nth(1).expect("a file of leaves")).unwrap();
    let started = Instant::now();
    let mut builder = HashBuilder::default();
    for leaf in leaves.chunks_exact(LEAF_BYTES) {
        let value = alloy_rlp::encode_fixed_size(&U256::from_be_slice(&leaf[32..64]));
        builder.add_leaf(Nibbles::unpack(&leaf[..32]), &value);
    }
    let root = builder.root();
    let seconds = started.elapsed().as_secs_f64();
    println!(r#"{{"seconds":{seconds},"root":"{root}"}}"#);
}
