//! The SDK for Sluice plugins, ABI version 1. Implement [`Plugin`], and name the type in [`export!`].

mod abi;
mod document;
mod draft;
#[doc(hidden)]
pub mod entry;
mod message;
pub mod state;

pub use document::{Document, Kind, Settings};
pub use draft::{draft, Draft, Qos};
pub use message::Message;

use std::time::Duration;

/// Any error will do. Its text becomes the reason that the broker reports.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// What becomes of the handled message. To change one, emit the new message and drop the old.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Drop = 0,
    Pass = 1,
}

impl Verdict {
    pub fn pass_if(condition: bool) -> Self {
        if condition {
            Self::Pass
        } else {
            Self::Drop
        }
    }
}

/// A plugin's fields are lost at a restart, a reload or a panic; its [`state`] is not.
/// An error undoes all that the call emitted and did to the state.
pub trait Plugin: Sized {
    /// An error refuses the settings. The state cannot be used yet.
    fn new(settings: &Settings) -> Result<Self>;

    fn handle(&mut self, message: &Message) -> Result<Verdict>;

    /// How often to call [`Plugin::tick`]: at least 10 ms. It is asked once, after `new`.
    fn interval(&self) -> Option<Duration> {
        None
    }

    /// Every message up to `now`, in milliseconds since 1970, has been handled.
    fn tick(&mut self, _now: i64) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Debug = 0,
    Info = 1,
    Warn = 2,
    Error = 3,
}

/// Writes a line to the broker's log.
pub fn log(level: Level, text: &str) {
    unsafe { abi::log(level as i32, text.as_ptr(), text.len()) }
}
