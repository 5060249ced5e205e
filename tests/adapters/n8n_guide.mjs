// Plays the table in docs/n8n.md, as n8n would for one item. It is not n8n.
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";

const [page, order_id, ending] = process.argv.slice(2);
const rows = readFileSync(page, "utf8").split("\n").map((line) => line.split("|").slice(1).map((cell) => cell.trim()));
const outputs = {};
const node = (name) => ({ item: { json: outputs[name] } });
let json = { ticket_id: order_id, order_id, amount: 120 };
const fill = (cell) =>
  cell.slice(1, -1).replace(/{{ (.*?) }}/g, (_, code) => new Function("$json", "$", `return ${code}`)(json, node));

for (let name = "Propose"; name; ) {
  const [, type, setting, body, next] = rows.find((row) => row[0] === name);
  const [first, second] = next.split(/ if true(?:, else )?|, or on an error /);
  let isFirst = true;
  if (type === "If") isFirst = fill(setting) === "true";
  else if (type === "Crypto") json = { ...json, claim_id: randomUUID() };
  else if (type === "Your action") {
    console.log(`Refunded ${json.arguments.amount}`);
    [json, isFirst] = [{}, ending !== "fault"];
  } else {
    const [method, url] = fill(setting).replace("API", `${process.env.SECONDKEY_URL}/api/v1`).split(" ");
    const headers = { Authorization: `Bearer ${process.env.SECONDKEY_KEY}`, "Content-Type": "application/json" };
    const reply = await fetch(url, { method, headers, body: body ? fill(body) : undefined });
    if (!reply.ok) {
      console.log(`${name}: ${reply.status}`);
      break;
    }
    json = await reply.json();
  }
  outputs[name] = json;
  name = isFirst ? first : second;
}
