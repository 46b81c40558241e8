// An assistant on the official TypeScript SDK. It takes a page's link or a command, and prints what it gets.

import { Client } from "npm:@modelcontextprotocol/sdk@1/client/index.js";
import { StdioClientTransport } from "npm:@modelcontextprotocol/sdk@1/client/stdio.js";
import { StreamableHTTPClientTransport } from "npm:@modelcontextprotocol/sdk@1/client/streamableHttp.js";

function transportTo([command, ...args]: string[]) {
  if (!command.startsWith("http")) return new StdioClientTransport({ command, args, env: Deno.env.toObject() });
  const headers = { Authorization: `Bearer ${new URL(command).searchParams.get("token")}` };
  return new StreamableHTTPClientTransport(new URL("/mcp", command), { requestInit: { headers } });
}

const client = new Client({ name: "test", version: "1" });
await client.connect(transportTo(Deno.args));
console.log(JSON.stringify((await client.listTools()).tools.map((tool) => tool.name)));
console.log((await client.callTool({ name: "get_image", arguments: {} })).content[1].data);
const question = { name: "ask", arguments: { question: "Clear?" } };
const answer = await client.callTool(question, undefined, { onprogress: () => console.log("progress") });
console.log(answer.content.at(-1).text);
await client.close();
