//! A tour of the SDK. The guests in the other languages do the same.

use sluice::{draft, log, state, Level, Message, Plugin, Qos, Result, Settings, Verdict};
use std::time::Duration;

struct Tour {
    prefix: String,
    window: Duration,
}

impl Tour {
    fn to(&self, topic: &str) -> sluice::Draft {
        draft().topic(&format!("{}/{topic}", self.prefix))
    }

    fn echo(&self, m: &Message) {
        log(Level::Warn, &format!("echo at {}", m.time()));
        for name in m.property_names() {
            self.to(&name).clear().emit(m.property(&name).unwrap());
        }
        self.to("whole").emit(m.payload());
        self.to("tail").emit(m.read_payload(m.payload_size().saturating_sub(3), &mut [0; 8]));
        let copy = self.to("copy").property("by", "tour").without_property("unit").content_type("text/plain");
        copy.qos(Qos::AtMostOnce).retain(!m.retained()).emit_original();
    }
}

impl Plugin for Tour {
    fn new(settings: &Settings) -> Result<Self> {
        settings.allow(&["prefix", "window"])?;
        let window = Duration::from_millis(settings.number("window")?.unwrap_or(1000.0) as u64);
        Ok(Self { prefix: settings.text("prefix")?.unwrap_or_default(), window })
    }

    fn interval(&self) -> Option<Duration> {
        Some(self.window)
    }

    fn handle(&mut self, m: &Message) -> Result<Verdict> {
        let fields = match m.topic().as_str() {
            "json" => m.json(),
            "cbor" => m.cbor(),
            "crash" => panic!("as asked"),
            _ => {
                self.echo(m);
                return Ok(Verdict::Drop);
            }
        };
        let room = fields.text("room")?.ok_or("no room")?;
        let total = state::get(&room).map_or(0, |bytes| i32::from_le_bytes(bytes.try_into().unwrap()));
        state::set(&room, (total + fields.number("n")?.unwrap_or(0.0) as i32).to_le_bytes())?;
        Ok(Verdict::pass_if(fields.bool("ok")? == Some(true)))
    }

    fn tick(&mut self, now: i64) -> Result<()> {
        for room in state::keys() {
            let total = i32::from_le_bytes(state::get(&room).unwrap().try_into().unwrap());
            self.to(std::str::from_utf8(&room)?).emit(format!("{total} at {now}"));
            state::delete(room);
        }
        Ok(())
    }
}

sluice::export!(Tour);
