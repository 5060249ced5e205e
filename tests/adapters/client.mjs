// The official TypeScript client: node client.mjs URL [KEY]
// Without a key, it prints where to sign in, and reads the address that the browser came back to.
import { once } from "node:events";
import { createInterface } from "node:readline";
import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";

const [url, key] = process.argv.slice(2);
const redirectUrl = process.env.CALLBACK;
const saved = {};
const authProvider = {
  redirectUrl,
  clientMetadata: { client_name: "TypeScript client", redirect_uris: [redirectUrl] },
  clientInformation: () => saved.client,
  saveClientInformation: (client) => Object.assign(saved, { client }),
  tokens: () => saved.tokens,
  saveTokens: (tokens) => Object.assign(saved, { tokens }),
  codeVerifier: () => saved.verifier,
  saveCodeVerifier: (verifier) => Object.assign(saved, { verifier }),
  discoveryState: () => saved.discovery,
  saveDiscoveryState: (discovery) => Object.assign(saved, { discovery }),
  redirectToAuthorization: (address) => console.log(address.href),
};
const options = key ? { requestInit: { headers: { Authorization: `Bearer ${key}` } } } : { authProvider };
const transport = () => new StreamableHTTPClientTransport(new URL(url), options);
const client = new Client({ name: "tests", version: "1" });

const first = transport();
try {
  await client.connect(first);
} catch (error) {
  if (!(error instanceof UnauthorizedError)) throw error;
  const [cameBackTo] = await once(createInterface({ input: process.stdin }), "line");
  await first.finishAuth(new URL(cameBackTo).searchParams);
  await client.connect(transport());
}
const result = await client.callTool({ name: "get-sum", arguments: { a: 2, b: 3 } });
console.log(result.content[0].text);
process.exit();
