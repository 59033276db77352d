//! The messages of `sf.ethereum.type.v2`, in the types that prost generates by default. Enums are their `i32`.
use prost::Message;
use prost_types::Timestamp;
use std::collections::HashMap;

#[derive(Message)]
#[rustfmt::skip]
pub struct Block {
    #[prost(int32, tag = "1")] pub ver: i32,
    #[prost(bytes, tag = "2")] pub hash: Vec<u8>,
    #[prost(uint64, tag = "3")] pub number: u64,
    #[prost(uint64, tag = "4")] pub size: u64,
    #[prost(message, optional, tag = "5")] pub header: Option<BlockHeader>,
    #[prost(message, repeated, tag = "6")] pub uncles: Vec<BlockHeader>,
    #[prost(message, repeated, tag = "10")] pub transaction_traces: Vec<TransactionTrace>,
    #[prost(message, repeated, tag = "11")] pub balance_changes: Vec<BalanceChange>,
    #[prost(int32, tag = "12")] pub detail_level: i32,
    #[prost(message, repeated, tag = "20")] pub code_changes: Vec<CodeChange>,
    #[prost(message, repeated, tag = "21")] pub system_calls: Vec<Call>,
    #[prost(message, repeated, tag = "22")] pub withdrawals: Vec<Withdrawal>,
}

#[derive(Message)]
#[rustfmt::skip]
pub struct BlockHeader {
    #[prost(bytes, tag = "1")] pub parent_hash: Vec<u8>,
    #[prost(bytes, tag = "2")] pub uncle_hash: Vec<u8>,
    #[prost(bytes, tag = "3")] pub coinbase: Vec<u8>,
    #[prost(bytes, tag = "4")] pub state_root: Vec<u8>,
    #[prost(bytes, tag = "5")] pub transactions_root: Vec<u8>,
    #[prost(bytes, tag = "6")] pub receipt_root: Vec<u8>,
    #[prost(bytes, tag = "7")] pub logs_bloom: Vec<u8>,
    #[prost(message, optional, tag = "8")] pub difficulty: Option<BigInt>,
    #[prost(uint64, tag = "9")] pub number: u64,
    #[prost(uint64, tag = "10")] pub gas_limit: u64,
    #[prost(uint64, tag = "11")] pub gas_used: u64,
    #[prost(message, optional, tag = "12")] pub timestamp: Option<Timestamp>,
    #[prost(bytes, tag = "13")] pub extra_data: Vec<u8>,
    #[prost(bytes, tag = "14")] pub mix_hash: Vec<u8>,
    #[prost(uint64, tag = "15")] pub nonce: u64,
    #[prost(bytes, tag = "16")] pub hash: Vec<u8>,
    #[prost(message, optional, tag = "17")] pub total_difficulty: Option<BigInt>,
    #[prost(message, optional, tag = "18")] pub base_fee_per_gas: Option<BigInt>,
    #[prost(bytes, tag = "19")] pub withdrawals_root: Vec<u8>,
    #[prost(uint64, optional, tag = "22")] pub blob_gas_used: Option<u64>,
    #[prost(uint64, optional, tag = "23")] pub excess_blob_gas: Option<u64>,
    #[prost(bytes, tag = "24")] pub parent_beacon_root: Vec<u8>,
    #[prost(bytes, tag = "25")] pub requests_hash: Vec<u8>,
    #[prost(uint64, optional, tag = "26")] pub slot_number: Option<u64>,
}

#[derive(Message)]
#[rustfmt::skip]
pub struct TransactionTrace {
    #[prost(bytes, tag = "1")] pub to: Vec<u8>,
    #[prost(uint64, tag = "2")] pub nonce: u64,
    #[prost(message, optional, tag = "3")] pub gas_price: Option<BigInt>,
    #[prost(uint64, tag = "4")] pub gas_limit: u64,
    #[prost(message, optional, tag = "5")] pub value: Option<BigInt>,
    #[prost(bytes, tag = "6")] pub input: Vec<u8>,
    #[prost(bytes, tag = "7")] pub v: Vec<u8>,
    #[prost(bytes, tag = "8")] pub r: Vec<u8>,
    #[prost(bytes, tag = "9")] pub s: Vec<u8>,
    #[prost(uint64, tag = "10")] pub gas_used: u64,
    #[prost(message, optional, tag = "11")] pub max_fee_per_gas: Option<BigInt>,
    #[prost(int32, tag = "12")] pub kind: i32,
    #[prost(message, optional, tag = "13")] pub max_priority_fee_per_gas: Option<BigInt>,
    #[prost(message, repeated, tag = "14")] pub access_list: Vec<AccessTuple>,
    #[prost(uint32, tag = "20")] pub index: u32,
    #[prost(bytes, tag = "21")] pub hash: Vec<u8>,
    #[prost(bytes, tag = "22")] pub from: Vec<u8>,
    #[prost(bytes, tag = "23")] pub return_data: Vec<u8>,
    #[prost(bytes, tag = "24")] pub public_key: Vec<u8>,
    #[prost(uint64, tag = "25")] pub begin_ordinal: u64,
    #[prost(uint64, tag = "26")] pub end_ordinal: u64,
    #[prost(int32, tag = "30")] pub status: i32,
    #[prost(message, optional, tag = "31")] pub receipt: Option<TransactionReceipt>,
    #[prost(message, repeated, tag = "32")] pub calls: Vec<Call>,
    #[prost(uint64, optional, tag = "33")] pub blob_gas: Option<u64>,
    #[prost(message, optional, tag = "34")] pub blob_gas_fee_cap: Option<BigInt>,
    #[prost(bytes, repeated, tag = "35")] pub blob_hashes: Vec<Vec<u8>>,
    #[prost(message, repeated, tag = "36")] pub set_code_authorizations: Vec<SetCodeAuthorization>,
}

#[derive(Message)]
#[rustfmt::skip]
pub struct AccessTuple {
    #[prost(bytes, tag = "1")] pub address: Vec<u8>,
    #[prost(bytes, repeated, tag = "2")] pub storage_keys: Vec<Vec<u8>>,
}

#[derive(Message)]
#[rustfmt::skip]
pub struct SetCodeAuthorization {
    #[prost(bool, tag = "1")] pub discarded: bool,
    #[prost(bytes, tag = "2")] pub chain_id: Vec<u8>,
    #[prost(uint64, tag = "3")] pub nonce: u64,
    #[prost(uint32, tag = "4")] pub v: u32,
    #[prost(bytes, tag = "5")] pub r: Vec<u8>,
    #[prost(bytes, tag = "6")] pub s: Vec<u8>,
    #[prost(bytes, optional, tag = "7")] pub authority: Option<Vec<u8>>,
    #[prost(bytes, tag = "8")] pub address: Vec<u8>,
}

#[derive(Message)]
#[rustfmt::skip]
pub struct TransactionReceipt {
    #[prost(bytes, tag = "1")] pub state_root: Vec<u8>,
    #[prost(uint64, tag = "2")] pub cumulative_gas_used: u64,
    #[prost(bytes, tag = "3")] pub logs_bloom: Vec<u8>,
    #[prost(message, repeated, tag = "4")] pub logs: Vec<Log>,
    #[prost(uint64, optional, tag = "5")] pub blob_gas_used: Option<u64>,
    #[prost(message, optional, tag = "6")] pub blob_gas_price: Option<BigInt>,
}

#[derive(Message)]
#[rustfmt::skip]
pub struct Log {
    #[prost(bytes, tag = "1")] pub address: Vec<u8>,
    #[prost(bytes, repeated, tag = "2")] pub topics: Vec<Vec<u8>>,
    #[prost(bytes, tag = "3")] pub data: Vec<u8>,
    #[prost(uint32, tag = "4")] pub index: u32,
    #[prost(uint32, tag = "6")] pub block_index: u32,
    #[prost(uint64, tag = "7")] pub ordinal: u64,
}

#[derive(Message)]
#[rustfmt::skip]
pub struct Call {
    #[prost(uint32, tag = "1")] pub index: u32,
    #[prost(uint32, tag = "2")] pub parent_index: u32,
    #[prost(uint32, tag = "3")] pub depth: u32,
    #[prost(int32, tag = "4")] pub call_type: i32,
    #[prost(bytes, tag = "5")] pub caller: Vec<u8>,
    #[prost(bytes, tag = "6")] pub address: Vec<u8>,
    #[prost(message, optional, tag = "7")] pub value: Option<BigInt>,
    #[prost(uint64, tag = "8")] pub gas_limit: u64,
    #[prost(uint64, tag = "9")] pub gas_consumed: u64,
    #[prost(bool, tag = "10")] pub status_failed: bool,
    #[prost(string, tag = "11")] pub failure_reason: String,
    #[prost(bool, tag = "12")] pub status_reverted: bool,
    #[prost(bytes, tag = "13")] pub return_data: Vec<u8>,
    #[prost(bytes, tag = "14")] pub input: Vec<u8>,
    #[prost(bool, tag = "15")] pub executed_code: bool,
    #[prost(bool, tag = "16")] pub suicide: bool,
    #[prost(map = "string, string", tag = "20")] pub keccak_preimages: HashMap<String, String>,
    #[prost(message, repeated, tag = "21")] pub storage_changes: Vec<StorageChange>,
    #[prost(message, repeated, tag = "22")] pub balance_changes: Vec<BalanceChange>,
    #[prost(message, repeated, tag = "24")] pub nonce_changes: Vec<NonceChange>,
    #[prost(message, repeated, tag = "25")] pub logs: Vec<Log>,
    #[prost(message, repeated, tag = "26")] pub code_changes: Vec<CodeChange>,
    #[prost(message, repeated, tag = "28")] pub gas_changes: Vec<GasChange>,
    #[prost(bool, tag = "30")] pub state_reverted: bool,
    #[prost(uint64, tag = "31")] pub begin_ordinal: u64,
    #[prost(uint64, tag = "32")] pub end_ordinal: u64,
    #[prost(message, repeated, tag = "33")] pub account_creations: Vec<AccountCreation>,
    #[prost(bytes, optional, tag = "34")] pub address_delegates_to: Option<Vec<u8>>,
}

#[derive(Message)]
#[rustfmt::skip]
pub struct StorageChange {
    #[prost(bytes, tag = "1")] pub address: Vec<u8>,
    #[prost(bytes, tag = "2")] pub key: Vec<u8>,
    #[prost(bytes, tag = "3")] pub old_value: Vec<u8>,
    #[prost(bytes, tag = "4")] pub new_value: Vec<u8>,
    #[prost(uint64, tag = "5")] pub ordinal: u64,
}

#[derive(Message)]
#[rustfmt::skip]
pub struct BalanceChange {
    #[prost(bytes, tag = "1")] pub address: Vec<u8>,
    #[prost(message, optional, tag = "2")] pub old_value: Option<BigInt>,
    #[prost(message, optional, tag = "3")] pub new_value: Option<BigInt>,
    #[prost(int32, tag = "4")] pub reason: i32,
    #[prost(uint64, tag = "5")] pub ordinal: u64,
}

#[derive(Message)]
#[rustfmt::skip]
pub struct NonceChange {
    #[prost(bytes, tag = "1")] pub address: Vec<u8>,
    #[prost(uint64, tag = "2")] pub old_value: u64,
    #[prost(uint64, tag = "3")] pub new_value: u64,
    #[prost(uint64, tag = "4")] pub ordinal: u64,
}

#[derive(Message)]
#[rustfmt::skip]
pub struct CodeChange {
    #[prost(bytes, tag = "1")] pub address: Vec<u8>,
    #[prost(bytes, tag = "2")] pub old_hash: Vec<u8>,
    #[prost(bytes, tag = "3")] pub old_code: Vec<u8>,
    #[prost(bytes, tag = "4")] pub new_hash: Vec<u8>,
    #[prost(bytes, tag = "5")] pub new_code: Vec<u8>,
    #[prost(uint64, tag = "6")] pub ordinal: u64,
}

#[derive(Message)]
#[rustfmt::skip]
pub struct GasChange {
    #[prost(uint64, tag = "1")] pub old_value: u64,
    #[prost(uint64, tag = "2")] pub new_value: u64,
    #[prost(int32, tag = "3")] pub reason: i32,
    #[prost(uint64, tag = "4")] pub ordinal: u64,
}

#[derive(Message)]
#[rustfmt::skip]
pub struct AccountCreation {
    #[prost(bytes, tag = "1")] pub account: Vec<u8>,
    #[prost(uint64, tag = "2")] pub ordinal: u64,
}

#[derive(Message)]
#[rustfmt::skip]
pub struct Withdrawal {
    #[prost(uint64, tag = "1")] pub index: u64,
    #[prost(uint64, tag = "2")] pub validator_index: u64,
    #[prost(bytes, tag = "3")] pub address: Vec<u8>,
    #[prost(uint64, tag = "4")] pub amount: u64,
}

#[derive(Message)]
#[rustfmt::skip]
pub struct BigInt {
    #[prost(bytes, tag = "1")] pub bytes: Vec<u8>,
}
