use crate::{abi, Document};

/// The message being handled. It stays in the host, and only what is asked for is copied.
pub struct Message(pub(crate) ());

impl Message {
    pub fn topic(&self) -> String {
        abi::fetch_text(|buffer, capacity| unsafe { abi::topic(buffer, capacity) }).unwrap_or_default()
    }

    /// When the broker took it, in milliseconds since 1970.
    pub fn time(&self) -> i64 {
        unsafe { abi::time() }
    }

    /// A retained message with no payload deletes its topic's retained one.
    pub fn retained(&self) -> bool {
        unsafe { abi::retained() != 0 }
    }

    pub fn json(&self) -> &Document {
        &Document::JSON
    }

    pub fn cbor(&self) -> &Document {
        &Document::CBOR
    }

    pub fn payload(&self) -> Vec<u8> {
        abi::fetch(|buffer, capacity| unsafe { abi::payload(0, buffer, capacity) }).unwrap_or_default()
    }

    pub fn payload_size(&self) -> usize {
        unsafe { abi::payload(0, [].as_mut_ptr(), 0) as usize }
    }

    /// Copies a part of the payload, which may be larger than the plugin's memory, and returns that part.
    pub fn read_payload<'a>(&self, offset: usize, buffer: &'a mut [u8]) -> &'a [u8] {
        let whole = unsafe { abi::payload(offset, buffer.as_mut_ptr(), buffer.len()) } as usize;
        &buffer[..whole.saturating_sub(offset).min(buffer.len())]
    }

    /// The first user property of that name.
    pub fn property(&self, name: &str) -> Option<String> {
        abi::fetch_text(|buffer, capacity| unsafe { abi::property(name.as_ptr(), name.len(), buffer, capacity) })
    }

    pub fn property_names(&self) -> impl Iterator<Item = String> + '_ {
        (0..).map_while(|i| abi::fetch_text(|buffer, capacity| unsafe { abi::property_name(i, buffer, capacity) }))
    }
}
