use crate::abi;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Qos {
    AtMostOnce = 0,
    AtLeastOnce = 1,
    ExactlyOnce = 2,
}

/// The next message to emit. The host has one draft, so changes add up until it is emitted.
#[must_use = "a draft is sent only by emit or emit_original"]
pub struct Draft(());

/// In each call, and after each emit, the draft starts as the handled message without its payload.
/// On a tick it starts with QoS 1 and no topic.
pub fn draft() -> Draft {
    Draft(())
}

const UNCHANGED: i32 = -1;

impl Draft {
    pub fn topic(self, topic: &str) -> Self {
        unsafe { abi::draft_topic(topic.as_ptr(), topic.len()) };
        self
    }

    /// Replaces all the user properties of that name.
    pub fn property(self, name: &str, value: &str) -> Self {
        unsafe { abi::draft_property(name.as_ptr(), name.len(), value.as_ptr(), value.len() as isize) };
        self
    }

    pub fn without_property(self, name: &str) -> Self {
        unsafe { abi::draft_property(name.as_ptr(), name.len(), std::ptr::null(), -1) };
        self
    }

    pub fn content_type(self, content_type: &str) -> Self {
        unsafe { abi::draft_content_type(content_type.as_ptr(), content_type.len()) };
        self
    }

    pub fn qos(self, qos: Qos) -> Self {
        unsafe { abi::draft_flags(qos as i32, UNCHANGED) };
        self
    }

    pub fn retain(self, retain: bool) -> Self {
        unsafe { abi::draft_flags(UNCHANGED, retain.into()) };
        self
    }

    /// Keeps only the topic and the QoS: for a message that stands for others.
    pub fn clear(self) -> Self {
        unsafe { abi::draft_clear() };
        self
    }

    /// Sends the draft ahead of the handled message. An invalid topic, or too much output, traps.
    pub fn emit(self, payload: impl AsRef<[u8]>) {
        let payload = payload.as_ref();
        unsafe { abi::emit(payload.as_ptr(), payload.len() as isize) }
    }

    /// Emits the handled message's payload, without copying it into the plugin.
    pub fn emit_original(self) {
        unsafe { abi::emit(std::ptr::null(), -1) }
    }
}
