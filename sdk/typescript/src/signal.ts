/** A signal that the server has accepted for a workflow's run. */
export interface RunSignal {
  id: string;
  run_id: string;
  name: string;
  /** Null while it is kept for a step that is still to come. */
  taken_at: string | null;
}

export interface SignalOptions {
  idempotency_key?: string;
  /** Aborts the request. */
  signal?: AbortSignal;
}

export function readSignal(data: unknown): RunSignal {
  const signal = data as RunSignal;
  if (typeof signal.id !== "string") throw new TypeError("This is not a signal.");
  return signal;
}
