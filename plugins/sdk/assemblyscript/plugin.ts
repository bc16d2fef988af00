import * as abi from "./abi";
import { address, encode } from "./buffers";

/** What becomes of the handled message. To change one, emit the new message and drop the old. */
export enum Verdict {
  Error = -1,
  Drop,
  Pass,
}

export enum Level {
  Debug,
  Info,
  Warn,
  Error,
}

/** Writes a line to the broker's log. */
export function log(level: Level, text: string): void {
  const bytes = encode(text);
  abi.log(level, address(bytes), bytes.byteLength);
}

/** Asks for ticks, at least 10 ms apart. Only the function given to onInit may call it. */
export function tickEvery(milliseconds: i32): void {
  abi.tick_every(milliseconds);
}

let failed = false;

/**
 * Makes this call end in an error, whatever it returns, which undoes all that it emitted and did
 * to the state. The first reason counts. Unlike a throw, it keeps the plugin's variables.
 */
export function fail(reason: string): Verdict {
  if (!failed) {
    const bytes = encode(reason);
    abi.fail(address(bytes), bytes.byteLength);
  }
  failed = true;
  return Verdict.Error;
}

/** Ends a call from the host. */
export function finish(result: i32): i32 {
  const status = failed ? Verdict.Error : result;
  failed = false;
  return status;
}
