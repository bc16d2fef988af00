import * as abi from "./abi";
import { address, encode, fetch } from "./buffers";

/**
 * Keys and values that are committed with the plugin's output, and so outlive a crash.
 * A key has 1 to 1024 bytes, and a value at most 64 KiB.
 */
export namespace state {
  export function get(key: string): ArrayBuffer | null {
    return fetch(encode(key), (bytes: ArrayBuffer, buffer: usize, capacity: i32): i32 =>
      abi.state_get(address(bytes), bytes.byteLength, buffer, capacity));
  }

  /** Returns false if the plugin's state quota is full. */
  export function set(key: string, value: ArrayBuffer): bool {
    const bytes = encode(key);
    return abi.state_set(address(bytes), bytes.byteLength, address(value), value.byteLength) == 0;
  }

  export function remove(key: string): void {
    const bytes = encode(key);
    abi.state_delete(address(bytes), bytes.byteLength);
  }

  /** The keys in ascending order. */
  export function keys(): string[] {
    const all: string[] = [];
    let key = next(new ArrayBuffer(0));
    while (key) {
      all.push(String.UTF8.decode(key));
      key = next(key);
    }
    return all;
  }
}

function next(after: ArrayBuffer): ArrayBuffer | null {
  return fetch(after, (bytes: ArrayBuffer, buffer: usize, capacity: i32): i32 =>
    abi.state_next(address(bytes), bytes.byteLength, buffer, capacity));
}
