import { Kind, Verdict, fail, onInit, onMessage } from "./sluice";

let minimum: f64;

onInit((settings) => {
  settings.allow(["minimum"]);
  minimum = settings.number("minimum", 2800);
});

onMessage((message) => {
  const millivolts = message.json.get("battery_mv");
  if (millivolts.kind == Kind.Missing) return Verdict.Drop;
  if (millivolts.kind != Kind.Number) return fail("battery_mv is not a number");
  return millivolts.number < minimum ? Verdict.Pass : Verdict.Drop;
});
