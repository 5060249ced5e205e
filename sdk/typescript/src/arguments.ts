// A call's arguments: the copy that waits, and what they become once approved.
import { isLosslessNumber, LosslessNumber } from "lossless-json";
import { UnusableEdit } from "./errors.js";
import { isNumber, isPlain, mapValues, same, stringify, toJson } from "./json.js";

/** The part of Standard Schema that is used here. Zod, Valibot and ArkType have it. */
export interface Schema {
  readonly "~standard": { readonly validate: (value: unknown) => Validated | Promise<Validated> };
}
type Validated = { readonly value?: unknown; readonly issues?: readonly { readonly message: string }[] };

/** So that nothing the caller changes while waiting can run. */
export function copy(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(copy);
  if (value instanceof Date) return new Date(value);
  if (value instanceof URL) return new URL(value);
  return isPlain(value) ? mapValues(value, copy) : value;
}

/** Types do not exist at run time, so an edit is held to the kinds of value that the caller gave. */
export function editSchemaOf(given: Record<string, unknown>): object {
  const properties = mapValues(given, (value) => {
    const type = typeof value === "bigint" ? "integer" : kindOf(toJson(value, "", true));
    return type === "null" ? {} : { type };
  });
  const required = Object.keys(given).filter((name) => given[name] !== undefined);
  return { type: "object", properties, required, additionalProperties: false };
}

/** The approved arguments as the function takes them. They always read exactly as `approved` does. */
export async function asApproved(given: unknown, approved: unknown, schema?: Schema): Promise<unknown> {
  try {
    if (same(toJson(given, "arguments"), approved)) return given;
    const value = schema ? await validated(schema, approved) : restored(given, approved, "arguments");
    const shown = toJson(value, "arguments");
    if (!same(shown, approved)) throw new TypeError(`they would become ${stringify(shown)}`);
    return value;
  } catch (cause) {
    const why = cause instanceof Error ? cause.message : cause;
    throw new UnusableEdit(`The approved arguments do not fit the function: ${why}`, { cause });
  }
}

async function validated(schema: Schema, value: unknown): Promise<unknown> {
  const result = await schema["~standard"].validate(value);
  if (result.issues) throw new TypeError(result.issues.map((issue) => issue.message).join("; "));
  return result.value;
}

function restored(given: unknown, approved: unknown, place: string): unknown {
  if (given === undefined || given === null) return approved;
  if (same(toJson(given, place), approved)) return given;
  if (Array.isArray(given) && Array.isArray(approved)) {
    return approved.map((item, at) => restored(given[at < given.length ? at : 0], item, `${place}[${at}]`));
  }
  if (isPlain(given) && isPlain(approved)) {
    return mapValues(approved, (item, name) =>
      restored(Object.hasOwn(given, name) ? given[name] : undefined, item, `${place}.${name}`),
    );
  }
  if (typeof given === "bigint" && isNumber(approved)) return BigInt(String(approved));
  if (isLosslessNumber(given) && isNumber(approved)) return new LosslessNumber(String(approved));
  if (given instanceof Date && typeof approved === "string") return new Date(approved);
  if (given instanceof URL && typeof approved === "string") return new URL(approved);
  if (typeof given !== "object" && typeof given === typeof approved) return approved;
  throw new TypeError(`${place} cannot hold ${stringify(approved)}`);
}

function kindOf(value: unknown): string {
  if (value === null) return "null";
  if (isNumber(value)) return "number";
  return Array.isArray(value) ? "array" : typeof value;
}
