//! Times calls on revm, with the state in memory and one EVM for all of them: revm-call JOB.json SECONDS_FOR_EACH_CALL
use revm::context::{BlockEnv, Context, TxEnv};
use revm::database::InMemoryDB;
use revm::primitives::{Address, B256, Bytes, TxKind, U256, hardfork::SpecId};
use revm::state::{AccountInfo, Bytecode};
use revm::{ExecuteEvm, MainBuilder, MainContext};
use serde_json::{Value, json};
use std::{fmt::Debug, hint::black_box, str::FromStr, time::Instant};

fn field<T: FromStr<Err: Debug>>(value: &Value) -> T {
    value.as_str().unwrap().parse().unwrap()
}

fn load(accounts: &Value) -> InMemoryDB {
    let mut db = InMemoryDB::default();
    for (address, account) in accounts.as_object().unwrap() {
        let address: Address = address.parse().unwrap();
        let info = AccountInfo::default()
            .with_balance(field(&account["balance"]))
            .with_nonce(account["nonce"].as_u64().unwrap())
            .with_code(Bytecode::new_raw(field(&account["code"])));
        db.insert_account_info(address, info);
        for (slot, value) in account["storage"].as_object().unwrap() {
            db.insert_account_storage(address, slot.parse().unwrap(), field(value)).unwrap();
        }
    }
    db
}

fn main() {
    let args: Vec<String> = std::env::args().collect();
    let job: Value = serde_json::from_slice(&std::fs::read(&args[1]).unwrap()).unwrap();
    let seconds: f64 = args[2].parse().unwrap();
    let header = &job["header"];
    let block = BlockEnv {
        number: field(&header["number"]),
        timestamp: field(&header["timestamp"]),
        beneficiary: field(&header["miner"]),
        gas_limit: field::<U256>(&header["gasLimit"]).to(),
        prevrandao: Some(field::<B256>(&header["mixHash"])),
        ..Default::default()
    };
    let mut evm = Context::mainnet()
        .with_db(load(&job["accounts"]))
        .with_block(block)
        .modify_cfg_chained(|cfg| {
            cfg.set_spec_and_mainnet_gas_params(SpecId::PRAGUE);
            cfg.chain_id = job["chainId"].as_u64().unwrap();
            cfg.disable_nonce_check = true;
            cfg.disable_base_fee = true;
            cfg.disable_fee_charge = true;
        })
        .build_mainnet();

    let mut results = Vec::new();
    for call in job["calls"].as_array().unwrap() {
        let tx = TxEnv {
            caller: field(&call["from"]),
            kind: TxKind::Call(field(&call["to"])),
            data: field::<Bytes>(&call["data"]),
            gas_limit: 50_000_000,
            chain_id: job["chainId"].as_u64(),
            ..Default::default()
        };
        let first = evm.transact(tx.clone()).unwrap().result;
        let (started, mut count) = (Instant::now(), 0u32);
        while started.elapsed().as_secs_f64() < seconds {
            for _ in 0..16 {
                black_box(evm.transact(black_box(tx.clone())).unwrap());
            }
            count += 16;
        }
        let micros = started.elapsed().as_secs_f64() * 1e6 / f64::from(count);
        let data = first.output().unwrap().to_string();
        results.push(json!({ "micros": micros, "data": data, "gasUsed": first.tx_gas_used() }));
    }
    println!("{}", Value::Array(results));
}
