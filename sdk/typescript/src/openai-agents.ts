// The adapter for OpenAI Agents JS.
import { randomUUID } from "node:crypto";
import {
  type FunctionTool,
  type ToolInputParameters,
  type ToolOptions,
  tool,
  type UnknownContext,
} from "@openai/agents-core";
import { eitherSignal, runCall, withNote } from "./adapting.js";
import type { Schema } from "./arguments.js";
import { OutcomeUnknown, SecondkeyError, ToolFailed } from "./errors.js";
import { type CallOptions, checkGateable, type Gate } from "./gate.js";

type Execute = ToolOptions<undefined>["execute"];

/** Use it in place of the framework's `tool`. The tool waits for approval inside its `execute`. */
export function gatedTool<Parameters extends ToolInputParameters, Context = UnknownContext>(
  gate: Gate,
  definition: ToolOptions<Parameters, Context>,
  defaults: CallOptions = {},
): FunctionTool<Context, Parameters, unknown> {
  const own = definition.execute as Execute;
  checkGateable(own);
  const schema = "~standard" in Object(definition.parameters) ? (definition.parameters as Schema) : undefined;
  // Text would not fit an output schema, so such a tool throws its refusals.
  const takesText = definition.outputSchema === undefined;

  const execute: Execute = async (input, context, details) => {
    const options = { ...defaults, ...gate.options };
    const call = details?.toolCall;
    try {
      const { result, note } = await runCall(
        gate,
        {
          tool: gated.name,
          input: definition.parameters ? input : { input },
          identity: call ? [call.callId, call.arguments] : randomUUID(),
          execute: (approved) =>
            own(
              (definition.parameters ? approved : (approved as { input: string }).input) as string,
              context,
              details,
            ),
        },
        {
          schema,
          edit_schema: definition.parameters && gated.parameters,
          ...options,
          signal: eitherSignal(options.signal, details?.signal),
        },
      );
      return note && takesText ? withNote(note, result) : result;
    } catch (error) {
      // The framework would only tell the model to try again.
      const isForModel = [SecondkeyError, OutcomeUnknown, ToolFailed].some((kind) => error instanceof kind);
      if (isForModel && takesText) return (error as Error).message;
      throw error;
    }
  };
  const gated: FunctionTool<Context, Parameters, unknown> = tool({
    ...definition,
    name: definition.name || own.name,
    execute,
  } as ToolOptions<Parameters, Context>);
  return gated;
}
