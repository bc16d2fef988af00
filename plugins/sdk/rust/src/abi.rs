//! The host's functions. Each touches only the memory that its arguments name, and keeps no pointer.

#[link(wasm_import_module = "sluice")]
extern "C" {
    pub fn topic(buffer: *mut u8, capacity: usize) -> isize;
    pub fn time() -> i64;
    pub fn retained() -> i32;
    pub fn payload(offset: usize, buffer: *mut u8, capacity: usize) -> isize;
    pub fn property(name: *const u8, size: usize, buffer: *mut u8, capacity: usize) -> isize;
    pub fn property_name(index: u32, buffer: *mut u8, capacity: usize) -> isize;

    pub fn json_number(path: *const u8, size: usize, out: *mut f64) -> i32;
    pub fn json_text(path: *const u8, size: usize, buffer: *mut u8, capacity: usize, out: *mut isize) -> i32;
    pub fn cbor_number(path: *const u8, size: usize, out: *mut f64) -> i32;
    pub fn cbor_text(path: *const u8, size: usize, buffer: *mut u8, capacity: usize, out: *mut isize) -> i32;
    pub fn setting_number(path: *const u8, size: usize, out: *mut f64) -> i32;
    pub fn setting_text(path: *const u8, size: usize, buffer: *mut u8, capacity: usize, out: *mut isize) -> i32;
    pub fn setting_name(index: u32, buffer: *mut u8, capacity: usize) -> isize;

    pub fn draft_topic(text: *const u8, size: usize);
    pub fn draft_property(name: *const u8, size: usize, value: *const u8, value_size: isize);
    pub fn draft_content_type(text: *const u8, size: usize);
    pub fn draft_flags(qos: i32, retain: i32);
    pub fn draft_clear();
    pub fn emit(payload: *const u8, size: isize);

    pub fn state_get(key: *const u8, size: usize, buffer: *mut u8, capacity: usize) -> isize;
    pub fn state_set(key: *const u8, size: usize, value: *const u8, value_size: usize) -> i32;
    pub fn state_delete(key: *const u8, size: usize);
    pub fn state_next(after: *const u8, size: usize, buffer: *mut u8, capacity: usize) -> isize;

    pub fn tick_every(milliseconds: i32);
    pub fn fail(text: *const u8, size: usize);
    pub fn log(level: i32, text: *const u8, size: usize);
}

/// Calls a function that fills a buffer, and again if the first was too small. A negative size is `None`.
pub fn fetch(mut fill: impl FnMut(*mut u8, usize) -> isize) -> Option<Vec<u8>> {
    let mut small = [0; 128];
    let size = usize::try_from(fill(small.as_mut_ptr(), small.len())).ok()?;
    if let Some(whole) = small.get(..size) {
        return Some(whole.to_vec());
    }
    let mut large = vec![0; size];
    fill(large.as_mut_ptr(), size);
    Some(large)
}

/// For topics, properties and names, which are UTF-8 by the time that the host has them.
pub fn fetch_text(fill: impl FnMut(*mut u8, usize) -> isize) -> Option<String> {
    fetch(fill).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}
