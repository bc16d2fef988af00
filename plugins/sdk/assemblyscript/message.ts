import * as abi from "./abi";
import { address, decode, encode, fetch, names } from "./buffers";
import { Document } from "./document";

/** The message being handled. It stays in the host, and only what is asked for is copied. */
export class Message {
  readonly json: Document = new Document(abi.json_number, abi.json_text);
  readonly cbor: Document = new Document(abi.cbor_number, abi.cbor_text);

  get topic(): string {
    return decode(fetch(0, (_: i32, buffer: usize, capacity: i32): i32 => abi.topic(buffer, capacity)))!;
  }

  /** When the broker took it, in milliseconds since 1970. */
  get time(): i64 {
    return abi.time();
  }

  /** A retained message with no payload deletes its topic's retained one. */
  get retained(): bool {
    return abi.retained() != 0;
  }

  get payload(): ArrayBuffer {
    return fetch(0, abi.payload)!;
  }

  get payloadSize(): i32 {
    return abi.payload(0, 0, 0);
  }

  /** Copies at most size bytes of the payload, which may be larger than the plugin's memory. */
  readPayload(offset: i32, size: i32): ArrayBuffer {
    const part = new ArrayBuffer(min(size, max(this.payloadSize - offset, 0)));
    abi.payload(offset, address(part), part.byteLength);
    return part;
  }

  /** The first user property of that name. */
  property(name: string): string | null {
    return decode(fetch(encode(name), (key: ArrayBuffer, buffer: usize, capacity: i32): i32 =>
      abi.property(address(key), key.byteLength, buffer, capacity)));
  }

  get propertyNames(): string[] {
    return names(abi.property_name);
  }
}
