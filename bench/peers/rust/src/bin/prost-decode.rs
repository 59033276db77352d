//! A full prost decode of bare Firehose blocks: prost-decode PASSES ACCOUNTS FILE...
//! It times decoding alone, in the median pass. Freeing a block is left out, as a Substreams module never does it.
use alloy_primitives::hex;
use peers::Block;
use prost::Message;
use std::{collections::BTreeMap, env, fs, hint::black_box, time::Instant};

const SUCCEEDED: i32 = 1;

/// Each written slot of the accounts with its last value, as sorted hex records of address, slot and value.
fn net_storage(block: &Block, accounts: &[Vec<u8>]) -> String {
    let succeeded = block.transaction_traces.iter().filter(|trace| trace.status == SUCCEEDED);
    let calls = succeeded.flat_map(|trace| &trace.calls).filter(|call| !call.state_reverted);
    let mut changes: Vec<_> = calls.flat_map(|call| &call.storage_changes).collect();
    changes.retain(|change| accounts.contains(&change.address));
    changes.sort_by_key(|change| change.ordinal);
    let mut last = BTreeMap::new();
    for change in changes {
        last.insert(hex::encode(&change.address) + &hex::encode(&change.key), hex::encode(&change.new_value));
    }
    last.into_iter().map(|(key, value)| key + &value).collect()
}

fn decode_seconds(bytes: &[u8]) -> f64 {
    let started = Instant::now();
    let _block = black_box(Block::decode(black_box(bytes)).unwrap());
    started.elapsed().as_secs_f64()
}

fn main() {
    let args: Vec<_> = env::args().collect();
    let passes: usize = args[1].parse().unwrap();
    let accounts: Vec<_> = args[2].split(',').map(|account| hex::decode(account).unwrap()).collect();
    let files: Vec<_> = args[3..].iter().map(|path| fs::read(path).unwrap()).collect();

    let mut storage = Vec::new();
    for bytes in &files {
        let block = Block::decode(bytes.as_slice()).unwrap();
        // prost skips fields that it does not know, so an equal length shows that the decode is full.
        assert_eq!(block.encoded_len(), bytes.len(), "block {} has fields that were not decoded", block.number);
        storage.push(net_storage(&block, &accounts));
    }
    let pass = |_| files.iter().map(|bytes| decode_seconds(bytes)).sum();
    let mut times: Vec<f64> = (0..passes).map(pass).collect();
    times.sort_by(f64::total_cmp);
    println!(r#"{{"seconds":{},"storage":{storage:?}}}"#, times[passes / 2]);
}
