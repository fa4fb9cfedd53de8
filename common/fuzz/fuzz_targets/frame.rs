//! Any bytes, as each kind of frame: they are refused, or their message survives being sent on.

#![no_main]

use allot_common::{
    codec::{Growing, decode, encode},
    wire::{
        Hello, Welcome,
        client::{Request, Response},
        frames::Frame, v1, worker::FromWorker,
    },
};
use serde::{Serialize, de::DeserializeOwned};

fn check<T: Serialize + DeserializeOwned>(bytes: &[u8]) {
    let Ok(message) = decode::<T>(bytes) else { return };
    let sent = encode(&message).unwrap();
    assert_eq!(encode(&decode::<T>(&sent).unwrap()).unwrap(), sent);
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check::<Hello>(bytes);
    check::<Welcome>(bytes);
    check::<Growing<Request>>(bytes);
    check::<Growing<Response>>(bytes);
    check::<FromWorker>(bytes);
    check::<Frame>(bytes);
    check::<v1::FromWorker>(bytes);
});
