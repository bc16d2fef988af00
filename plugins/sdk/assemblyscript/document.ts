import * as abi from "./abi";
import { address, decode, encode, fetch, names } from "./buffers";
import { fail } from "./plugin";

export enum Kind {
  TooDeep = -2,
  /** The payload is not JSON, or not CBOR. */
  Unreadable = -1,
  Missing,
  Null,
  Bool,
  Number,
  String,
  Array,
  Object,
}

const out = memory.data(8, 8);

/** The result of a lookup. It is good only during the call that made it. */
export class Field {
  readonly kind: Kind;
  /** NaN unless the field is a number. */
  readonly number: f64;
  /** False unless the field is true. */
  readonly isTrue: bool;

  constructor(private document: Document, private path: ArrayBuffer) {
    const kind = document.lookUpNumber(address(path), path.byteLength, out);
    this.kind = kind;
    this.number = kind == Kind.Number ? load<f64>(out) : NaN;
    this.isTrue = kind == Kind.Bool && load<f64>(out) != 0;
  }

  /** Null unless the field is a string. */
  get text(): string | null {
    return this.kind == Kind.String ? decode(this.raw) : null;
  }

  /** A string's content, or any other value as it is encoded. Null if there is no value. */
  get raw(): ArrayBuffer | null {
    if (this.kind <= Kind.Missing) return null;
    return fetch(this, (field: Field, buffer: usize, capacity: i32): i32 => {
      const path = field.path;
      field.document.lookUpText(address(path), path.byteLength, buffer, capacity, out);
      return load<i32>(out);
    });
  }
}

/** Fields that the host looks up by a path such as "air.co2" or "readings.0". */
export class Document {
  constructor(
    readonly lookUpNumber: (path: usize, size: i32, valueOut: usize) => i32,
    readonly lookUpText: (path: usize, size: i32, buffer: usize, capacity: i32, sizeOut: usize) => i32,
  ) {}

  get(path: string): Field {
    return new Field(this, encode(path));
  }
}

/** The plugin's config table. */
export class Settings extends Document {
  constructor() {
    super(abi.setting_number, abi.setting_text);
  }

  get names(): string[] {
    return names(abi.setting_name);
  }

  /** Refuses any other setting by name, so that a misspelt one is not ignored. */
  allow(known: string[]): void {
    const given = this.names;
    for (let i = 0; i < given.length; i++) {
      if (known.includes(given[i])) continue;
      fail(`unknown setting "${given[i]}" (it takes ${known.length ? known.join(", ") : "none"})`);
      return;
    }
  }

  /** Returns the fallback for a missing setting, and refuses one of another kind. */
  number(path: string, fallback: f64): f64 {
    const field = this.get(path);
    if (field.kind == Kind.Number) return field.number;
    if (field.kind != Kind.Missing) fail(`${path} is not a number`);
    return fallback;
  }

  /** Returns the fallback for a missing setting, and refuses one of another kind. */
  text(path: string, fallback: string): string {
    const field = this.get(path);
    if (field.kind == Kind.String) return field.text!;
    if (field.kind != Kind.Missing) fail(`${path} is not a string`);
    return fallback;
  }
}
