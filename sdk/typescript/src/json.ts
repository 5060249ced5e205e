// JavaScript values to JSON and back, with no digit lost.
import * as lossless from "lossless-json";

export function stringify(value: unknown): string {
  return lossless.stringify(value) ?? "null";
}

/** A number that a `number` would round becomes a `bigint`, or a `LosslessNumber` if it is no integer. */
export function parse(text: string): unknown {
  return lossless.parse(text, null, (digits) => {
    if (lossless.isSafeNumber(digits)) return Number(digits);
    return lossless.isInteger(digits) ? BigInt(digits) : new lossless.LosslessNumber(digits);
  });
}

export function isPlain(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null; // Also from another realm.
}

export function isNumber(value: unknown): boolean {
  return Number.isFinite(value) || typeof value === "bigint" || lossless.isLosslessNumber(value);
}

export function mapValues<T, U>(object: Record<string, T>, change: (value: T, name: string) => U) {
  return Object.fromEntries(Object.entries(object).map(([name, value]) => [name, change(value, name)]));
}

/** A copy in JSON's types. What `JSON.stringify` would hide or alter is a TypeError, unless `lenient`. */
export function toJson(value: unknown, place: string, lenient = false): unknown {
  if (value === null || typeof value === "string" || typeof value === "boolean" || isNumber(value))
    return value;
  if (Array.isArray(value)) return Array.from(value, (item, at) => toJson(item, `${place}[${at}]`, lenient));
  if (isPlain(value)) {
    // Code that copies this key sets the object's prototype, which a reviewer would not expect.
    if (Object.hasOwn(value, "__proto__") && !lenient) throw new TypeError(`${place} has a key __proto__.`);
    const given = Object.fromEntries(Object.entries(value).filter(([, item]) => item !== undefined));
    return mapValues(given, (item, name) => toJson(item, `${place}.${name}`, lenient));
  }
  const own = (value as { toJSON?: () => unknown } | undefined)?.toJSON?.();
  if (own !== undefined && own !== null) return toJson(own, place, lenient);
  const what = typeof value === "number" || !value ? String(value) : value.constructor.name;
  if (lenient) return value === undefined ? null : `<${what}>`;
  throw new TypeError(`${place} is ${what}, which has no JSON form to show a reviewer.`);
}

/** Key order does not count, and numbers are taken by value. */
export function same(one: unknown, other: unknown): boolean {
  if (isNumber(one) && isNumber(other)) return lossless.compareNumber(String(one), String(other)) === 0;
  if (Array.isArray(one) && Array.isArray(other)) {
    return one.length === other.length && one.every((item, at) => same(item, other[at]));
  }
  if (!(isPlain(one) && isPlain(other))) return one === other;
  const names = Object.keys(one);
  return names.length === Object.keys(other).length && names.every((name) => same(one[name], other[name]));
}
