// A tour of the SDK. The guests in the other languages do the same.
import { Kind, Level, Message, Verdict, draft, fail, log, onInit, onMessage, onTick, state, tickEvery } from "./sluice";

let prefix = "";

onInit((settings) => {
  settings.allow(["prefix", "window"]);
  prefix = settings.text("prefix", "");
  tickEvery(i32(settings.number("window", 1000)));
});

function echo(m: Message): Verdict {
  log(Level.Warn, `echo at ${m.time}`);
  const names = m.propertyNames;
  for (let i = 0; i < names.length; i++) draft.topic(`${prefix}/${names[i]}`).clear().emitText(m.property(names[i])!);
  draft.topic(`${prefix}/whole`).emit(m.payload);
  draft.topic(`${prefix}/tail`).emit(m.readPayload(max(m.payloadSize - 3, 0), 8));
  draft.topic(`${prefix}/copy`).property("by", "tour").withoutProperty("unit").contentType("text/plain");
  draft.qos(0).retain(!m.retained).emitOriginal();
  return Verdict.Drop;
}

function total(room: string): i32 {
  const value = state.get(room);
  return value ? Int32Array.wrap(value)[0] : 0;
}

onMessage((m) => {
  const topic = m.topic;
  if (topic == "crash") throw new Error("as asked");
  if (topic != "json" && topic != "cbor") return echo(m);
  const fields = topic == "json" ? m.json : m.cbor;
  const room = fields.get("room").text, n = fields.get("n");
  if (room === null) return fail("no room");
  if (n.kind != Kind.Number) return fail("n is not a number");
  const sum = new Int32Array(1);
  sum[0] = total(room) + i32(n.number);
  if (!state.set(room, sum.buffer)) return fail("the value was not stored");
  return fields.get("ok").isTrue ? Verdict.Pass : Verdict.Drop;
});

onTick((now) => {
  const rooms = state.keys();
  for (let i = 0; i < rooms.length; i++) {
    draft.topic(`${prefix}/${rooms[i]}`).emitText(`${total(rooms[i])} at ${now}`);
    state.remove(rooms[i]);
  }
});
