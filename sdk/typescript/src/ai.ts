// The adapter for the Vercel AI SDK.
import { asSchema, type Tool, type ToolSet } from "ai";
import { eitherSignal, runCall, withNote } from "./adapting.js";
import type { Schema } from "./arguments.js";
import type { CallOptions, Gate } from "./gate.js";
import { mapValues } from "./json.js";

const MAX_NOTES = 1000;

/** The same tools, each of which waits for approval inside its `execute`. */
export function gatedTools<Tools extends ToolSet>(
  gate: Gate,
  tools: Tools,
  options: CallOptions = {},
): Tools {
  return mapValues(tools, (tool, name) => gated(gate, name, tool as Tool, options)) as Tools;
}

function gated(gate: Gate, name: string, tool: Tool, defaults: CallOptions): Tool {
  const { execute, toModelOutput } = tool;
  if (!execute) throw new TypeError(`The tool ${name} has no execute function, so it cannot be gated.`);
  const input = asSchema(tool.inputSchema);
  const schema: Schema = {
    "~standard": {
      async validate(value) {
        const result = (await input.validate?.(value)) ?? { success: true, value };
        return result.success ? { value: result.value } : { issues: [result.error] };
      },
    },
  };
  // The program gets the tool's own output. Only the model's copy has the note.
  const notes = new Map<string, string>();
  return {
    ...tool,
    async execute(args, call) {
      const options = { ...defaults, ...gate.options };
      const { result, note } = await runCall(
        gate,
        {
          tool: name,
          input: args,
          identity: [call.toolCallId, call.messages],
          execute: (approved) => lastOf(execute.call(tool, approved, call)),
        },
        {
          schema,
          edit_schema: await input.jsonSchema,
          ...options,
          signal: eitherSignal(options.signal, call.abortSignal),
        },
      );
      notes.delete(call.toolCallId);
      if (note) notes.set(call.toolCallId, note);
      if (notes.size > MAX_NOTES) notes.delete(notes.keys().next().value as string);
      return result;
    },
    async toModelOutput(call) {
      const note = notes.get(call.toolCallId);
      const own = await toModelOutput?.call(tool, call);
      if (note && own?.type === "content")
        return { ...own, value: [{ type: "text", text: note }, ...own.value] };
      if (note)
        return {
          type: "text",
          value: withNote(note, own && "value" in own ? own.value : (own ?? call.output)),
        };
      if (own) return own;
      return typeof call.output === "string"
        ? { type: "text", value: call.output }
        : { type: "json", value: call.output ?? null };
    },
  } as Tool;
}

/** A tool that streams has done its work only at its last output. */
async function lastOf(output: unknown): Promise<unknown> {
  if (!(Symbol.asyncIterator in Object(output))) return output;
  let last: unknown;
  for await (const each of output as AsyncIterable<unknown>) last = each;
  return last;
}
