//! What [`export!`](crate::export) expands to.

use crate::{abi, Message, Plugin, Result, Settings};

/// Makes a type that implements [`Plugin`] the module's plugin.
#[macro_export]
macro_rules! export {
    ($plugin:ty) => {
        const _: () = {
            ::std::thread_local! {
                static PLUGIN: ::std::cell::RefCell<::std::option::Option<$plugin>> =
                    const { ::std::cell::RefCell::new(None) };
            }

            #[no_mangle]
            extern "C" fn sluice_abi_v1() {}

            #[no_mangle]
            extern "C" fn sluice_init(_settings_size: usize) -> i32 {
                PLUGIN.with_borrow_mut($crate::entry::init)
            }

            #[no_mangle]
            extern "C" fn sluice_handle(_payload_size: usize) -> i32 {
                PLUGIN.with_borrow_mut($crate::entry::handle)
            }

            #[no_mangle]
            extern "C" fn sluice_tick(now: i64) -> i32 {
                PLUGIN.with_borrow_mut(|slot| $crate::entry::tick(slot, now))
            }
        };
    };
}

pub fn init<P: Plugin>(slot: &mut Option<P>) -> i32 {
    std::panic::set_hook(Box::new(|panic| fail(&panic.to_string().replace('\n', " "))));
    status(P::new(&Settings(())).and_then(|plugin| {
        if let Some(interval) = slot.insert(plugin).interval() {
            let milliseconds = interval.as_millis().try_into().map_err(|_| "the interval is over 24 days")?;
            unsafe { abi::tick_every(milliseconds) }
        }
        Ok(0)
    }))
}

pub fn handle<P: Plugin>(slot: &mut Option<P>) -> i32 {
    status(ready(slot).handle(&Message(())).map(|verdict| verdict as i32))
}

pub fn tick<P: Plugin>(slot: &mut Option<P>, now: i64) -> i32 {
    status(ready(slot).tick(now).map(|()| 0))
}

fn ready<P>(slot: &mut Option<P>) -> &mut P {
    slot.as_mut().expect("the host calls sluice_init first")
}

fn status(result: Result<i32>) -> i32 {
    result.unwrap_or_else(|error| {
        fail(&error.to_string());
        -1
    })
}

fn fail(reason: &str) {
    unsafe { abi::fail(reason.as_ptr(), reason.len()) }
}
