import * as abi from "./abi";
import { address, encode } from "./buffers";

const UNCHANGED = -1;

class Draft {
  topic(topic: string): Draft {
    const bytes = encode(topic);
    abi.draft_topic(address(bytes), bytes.byteLength);
    return this;
  }

  /** Replaces all the user properties of that name. */
  property(name: string, value: string): Draft {
    const key = encode(name), bytes = encode(value);
    abi.draft_property(address(key), key.byteLength, address(bytes), bytes.byteLength);
    return this;
  }

  withoutProperty(name: string): Draft {
    const key = encode(name);
    abi.draft_property(address(key), key.byteLength, 0, -1);
    return this;
  }

  contentType(contentType: string): Draft {
    const bytes = encode(contentType);
    abi.draft_content_type(address(bytes), bytes.byteLength);
    return this;
  }

  qos(qos: u8): Draft {
    abi.draft_flags(qos, UNCHANGED);
    return this;
  }

  retain(retain: bool): Draft {
    abi.draft_flags(UNCHANGED, i32(retain));
    return this;
  }

  /** Keeps only the topic and the QoS: for a message that stands for others. */
  clear(): Draft {
    abi.draft_clear();
    return this;
  }

  /** Sends the draft ahead of the handled message. An invalid topic, or too much output, traps. */
  emit(payload: ArrayBuffer): void {
    abi.emit(address(payload), payload.byteLength);
  }

  emitText(payload: string): void {
    this.emit(encode(payload));
  }

  /** Emits the handled message's payload, without copying it into the plugin. */
  emitOriginal(): void {
    abi.emit(0, -1);
  }
}

/**
 * The next message to emit. In each call, and after each emit, it starts as the handled
 * message without its payload. On a tick it starts with QoS 1 and no topic.
 */
export const draft = new Draft();
