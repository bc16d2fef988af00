//! Keys and values that are committed with the plugin's output, and so outlive a crash.
//! A key has 1 to 1024 bytes, and a value at most 64 KiB.

use crate::{abi, Result};

pub fn get(key: impl AsRef<[u8]>) -> Option<Vec<u8>> {
    let key = key.as_ref();
    abi::fetch(|buffer, capacity| unsafe { abi::state_get(key.as_ptr(), key.len(), buffer, capacity) })
}

/// Fails if the plugin's `state` quota is full.
pub fn set(key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
    let (key, value) = (key.as_ref(), value.as_ref());
    match unsafe { abi::state_set(key.as_ptr(), key.len(), value.as_ptr(), value.len()) } {
        0 => Ok(()),
        _ => Err("the value was not stored".into()),
    }
}

pub fn delete(key: impl AsRef<[u8]>) {
    let key = key.as_ref();
    unsafe { abi::state_delete(key.as_ptr(), key.len()) }
}

/// The keys in ascending order. The state may be changed along the way.
pub fn keys() -> impl Iterator<Item = Vec<u8>> {
    let mut last = Vec::new();
    std::iter::from_fn(move || {
        last = abi::fetch(|buffer, capacity| unsafe { abi::state_next(last.as_ptr(), last.len(), buffer, capacity) })?;
        Some(last.clone())
    })
}
