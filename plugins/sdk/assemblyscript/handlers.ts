import { Settings } from "./document";
import { Message } from "./message";
import { Verdict, fail, finish } from "./plugin";

const message = new Message();

let init = (settings: Settings): void => settings.allow([]);
let handle: ((message: Message) => Verdict) | null = null;
let tick = (_: i64): void => {
  fail("the plugin asked for ticks, and did not call onTick");
};

/** Takes the settings; it cannot use the state. Without it, all settings are refused. */
export function onInit(handler: (settings: Settings) => void): void {
  init = handler;
}

/** Required. Variables are lost at a restart, a reload or a throw; the state is not. */
export function onMessage(handler: (message: Message) => Verdict): void {
  handle = handler;
}

/** Every message up to now, in milliseconds since 1970, has been handled. See tickEvery. */
export function onTick(handler: (now: i64) => void): void {
  tick = handler;
}

export function sluice_abi_v1(): void {}

export function sluice_init(_: i32): i32 {
  if (handle) init(new Settings());
  else fail("the plugin did not call onMessage");
  return finish(0);
}

export function sluice_handle(_: i32): i32 {
  return finish(handle!(message));
}

export function sluice_tick(now: i64): i32 {
  tick(now);
  return finish(0);
}
