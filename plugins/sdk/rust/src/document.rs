use crate::{abi, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

/// Fields that the host looks up by a path such as `air.co2` or `readings.0`.
/// A missing field is `None`. One of another kind, or an unreadable payload, is an error.
pub struct Document {
    format: &'static str,
    number: unsafe extern "C" fn(*const u8, usize, *mut f64) -> i32,
    text: unsafe extern "C" fn(*const u8, usize, *mut u8, usize, *mut isize) -> i32,
}

impl Document {
    pub(crate) const JSON: Self = Self { format: "JSON", number: abi::json_number, text: abi::json_text };
    pub(crate) const CBOR: Self = Self { format: "CBOR", number: abi::cbor_number, text: abi::cbor_text };
    const SETTINGS: Self = Self { format: "JSON", number: abi::setting_number, text: abi::setting_text };

    pub fn kind(&self, path: &str) -> Result<Option<Kind>> {
        Ok(self.scalar(path)?.map(|(kind, _)| kind))
    }

    pub fn number(&self, path: &str) -> Result<Option<f64>> {
        expect(self.scalar(path)?, Kind::Number, path, "a number")
    }

    pub fn bool(&self, path: &str) -> Result<Option<bool>> {
        Ok(expect(self.scalar(path)?, Kind::Bool, path, "a boolean")?.map(|value| value != 0.0))
    }

    pub fn text(&self, path: &str) -> Result<Option<String>> {
        let bytes = expect(self.content(path)?, Kind::String, path, "a string")?;
        bytes.map(String::from_utf8).transpose().map_err(|_| format!("{path} is not UTF-8").into())
    }

    /// A string's content, or any other value as it is encoded.
    pub fn raw(&self, path: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.content(path)?.map(|(_, bytes)| bytes))
    }

    fn scalar(&self, path: &str) -> Result<Option<(Kind, f64)>> {
        let mut value = 0.0;
        let code = unsafe { (self.number)(path.as_ptr(), path.len(), &mut value) };
        Ok(self.decode(code)?.map(|kind| (kind, value)))
    }

    fn content(&self, path: &str) -> Result<Option<(Kind, Vec<u8>)>> {
        let mut code = 0;
        let bytes = abi::fetch(|buffer, capacity| {
            let mut size = 0;
            code = unsafe { (self.text)(path.as_ptr(), path.len(), buffer, capacity, &mut size) };
            size
        });
        Ok(self.decode(code)?.zip(bytes))
    }

    fn decode(&self, code: i32) -> Result<Option<Kind>> {
        Ok(Some(match code {
            0 => return Ok(None),
            1 => Kind::Null,
            2 => Kind::Bool,
            3 => Kind::Number,
            4 => Kind::String,
            5 => Kind::Array,
            6 => Kind::Object,
            -2 => return Err("the payload nests too deeply".into()),
            _ => return Err(format!("the payload is not {}", self.format).into()),
        }))
    }
}

fn expect<T>(found: Option<(Kind, T)>, wanted: Kind, path: &str, noun: &str) -> Result<Option<T>> {
    match found {
        Some((kind, _)) if kind != wanted => Err(format!("{path} is not {noun}").into()),
        _ => Ok(found.map(|(_, value)| value)),
    }
}

/// The plugin's `config` table, with the lookups of a [`Document`].
pub struct Settings(pub(crate) ());

impl std::ops::Deref for Settings {
    type Target = Document;

    fn deref(&self) -> &Document {
        &Document::SETTINGS
    }
}

impl Settings {
    pub fn names(&self) -> impl Iterator<Item = String> + '_ {
        (0..).map_while(|i| abi::fetch_text(|buffer, capacity| unsafe { abi::setting_name(i, buffer, capacity) }))
    }

    /// Refuses any other setting by name, so that a misspelt one is not ignored.
    pub fn allow(&self, known: &[&str]) -> Result<()> {
        match self.names().find(|name| !known.contains(&name.as_str())) {
            Some(name) => Err(format!("unknown setting \"{name}\" (it takes {})", known.join(", ")).into()),
            None => Ok(()),
        }
    }
}
