//! The frame decoder takes exactly one whole message, and no bytes trip it.

use allot_common::{
    codec::{Growing, decode, encode},
    wire::{
        Hello, Welcome,
        client::{Request, Response},
        frames::Frame,
        v1,
        worker::FromWorker,
    },
};
use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
};
use serde::{Serialize, de::DeserializeOwned};

use crate::golden;

/// Whatever decodes survives being sent on, and is refused with a byte more or less.
fn check<T: Serialize + DeserializeOwned>(bytes: &[u8]) {
    let Ok(message) = decode::<T>(bytes) else { return };
    let sent = encode(&message).expect("a decoded message encodes");
    assert_eq!(decode::<T>(&sent).and_then(|message| encode(&message)), Ok(sent));
    assert!(decode::<T>(&[bytes, &[0]].concat()).is_err());
    assert!((0..bytes.len()).all(|length| decode::<T>(&bytes[..length]).is_err()));
}

fn check_as_every_frame(bytes: &[u8]) {
    check::<Hello>(bytes);
    check::<Welcome>(bytes);
    check::<Growing<Request>>(bytes);
    check::<Growing<Response>>(bytes);
    check::<FromWorker>(bytes);
    check::<Frame>(bytes);
    check::<v1::FromWorker>(bytes);
}

/// Small bytes are tags and lengths, and the largest announce wide numbers.
fn byte() -> impl Strategy<Value = u8> {
    prop_oneof![4 => 0..4_u8, 1 => 250..=255_u8, 1 => any::<u8>()]
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn random_bytes(bytes in vec(byte(), 0..24)) {
        check_as_every_frame(&bytes);
    }

    #[test]
    fn damaged_messages((_, mut bytes) in select(golden::samples()), damage in vec((any::<Index>(), byte()), 0..3)) {
        damage.into_iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = byte);
        check_as_every_frame(&bytes);
    }

    #[test]
    fn an_announced_length_that_the_frame_lacks_is_refused(length in 1_u64.., padding in 0..2_usize) {
        let token_of_that_length = [&[1, 253][..], &length.to_le_bytes(), &vec![0; padding * 5000]].concat();
        prop_assert!(decode::<Hello>(&token_of_that_length).is_err());
    }
}
