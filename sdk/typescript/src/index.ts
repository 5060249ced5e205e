export { LosslessNumber } from "lossless-json";
export type { Schema } from "./arguments.js";
export { Client, type Waiting } from "./client.js";
export type { Settings } from "./connection.js";
export {
  AlreadyClaimed,
  APIError,
  Cancelled,
  Expired,
  NotApproved,
  OutcomeUnknown,
  type Problem,
  Rejected,
  SecondkeyError,
  StillPending,
  Stopped,
  ToolFailed,
  Unavailable,
  UnusableEdit,
} from "./errors.js";
export { type CallOptions, Gate, type GateSettings } from "./gate.js";
export type { Arguments, Options, Review, Status, VoidReason } from "./review.js";
export type { RunSignal, SignalOptions } from "./signal.js";
