//! A sample of every wire message, against the bytes in `golden.txt`.
//!
//! A released line never changes: peers of that release still send those bytes.

use std::fmt::Debug;

use allot_common::{
    codec::{Growing, decode, encode},
    wire::{
        Hello, PROTOCOL_VERSION, Welcome,
        client::{Request, Response},
        exec::{FromProcess, Packet, ToProcess},
        files::{FileRequest, FileResponse},
        frames::Frame,
        v1,
        worker::FromWorker,
    },
};
use serde::{Serialize, de::DeserializeOwned};

/// Each line is a message's type, the message as JSON, and its bytes in hex, with ` => ` between them.
const GOLDEN: &str = include_str!("golden.txt");

fn lines() -> impl Iterator<Item = [&'static str; 3]> {
    GOLDEN.lines().map(|line| line.split(" => ").collect::<Vec<_>>().try_into().expect("a line has three parts"))
}

/// Each sample's type and bytes.
pub(crate) fn samples() -> Vec<(&'static str, Vec<u8>)> {
    lines().map(|[kind, _, bytes]| (kind, hex::decode(bytes).expect("the bytes are hex"))).collect()
}

/// The bytes that the message has now, unless the recorded ones still read as it.
fn misread<T: Serialize + DeserializeOwned + PartialEq + Debug>(json: &str, recorded: &str) -> Option<String> {
    let message: T = serde_json::from_str(json).unwrap_or_else(|error| panic!("{json}: {error}"));
    let bytes = encode(&message).expect("it encodes");
    assert_eq!(decode::<T>(&bytes).expect("it decodes"), message);
    (decode::<T>(&hex::decode(recorded).expect("the bytes are hex")) != Ok(message)).then(|| hex::encode(bytes))
}

#[test]
fn recorded_messages_keep_their_meaning() {
    assert_eq!(PROTOCOL_VERSION, 2, "golden.txt belongs to this version");
    let changed = lines().filter_map(|[kind, json, recorded]| {
        let bytes = match kind {
            "Hello" => misread::<Hello>(json, recorded),
            "Welcome" => misread::<Welcome>(json, recorded),
            "Request" => misread::<Growing<Request>>(json, recorded),
            "Response" => misread::<Growing<Response>>(json, recorded),
            "FromWorker" => misread::<FromWorker>(json, recorded),
            "Frame" => misread::<Frame>(json, recorded),
            "FileRequest" => misread::<FileRequest>(json, recorded),
            "FileResponse" => misread::<FileResponse>(json, recorded),
            "ToProcess" => misread::<Growing<Packet<ToProcess>>>(json, recorded),
            "FromProcess" => misread::<Growing<Packet<FromProcess>>>(json, recorded),
            "v1::FromWorker" => misread::<v1::FromWorker>(json, recorded),
            "v1::ToWorker" => misread::<v1::ToWorker>(json, recorded),
            _ => panic!("{kind} is no message"),
        };
        Some(format!("{kind} => {json} => {}\n", bytes?))
    });
    let changed: String = changed.collect();
    assert!(changed.is_empty(), "the recorded bytes no longer read as these messages:\n{changed}");
}
