use sluice::{Message, Plugin, Result, Settings, Verdict};

struct LowBattery {
    minimum: f64,
}

impl Plugin for LowBattery {
    fn new(settings: &Settings) -> Result<Self> {
        settings.allow(&["minimum"])?;
        Ok(Self { minimum: settings.number("minimum")?.unwrap_or(2800.0) })
    }

    fn handle(&mut self, message: &Message) -> Result<Verdict> {
        let millivolts = message.json().number("battery_mv")?;
        Ok(Verdict::pass_if(millivolts.is_some_and(|mv| mv < self.minimum)))
    }
}

sluice::export!(LowBattery);
