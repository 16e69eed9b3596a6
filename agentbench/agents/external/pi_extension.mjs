// Loaded by pi in the sandbox: the endpoint is its model, and the suite's tools are among its own.
import { readFileSync } from "node:fs";

export default function (pi) {
  const url = process.env.OPENAI_BASE_URL;
  const tools = JSON.parse(readFileSync(`${process.env.AGENT_FOLDER}/tools.json`, "utf8"));
  // The model's commands inherit pi's environment, and a library under test must not take the endpoint for OpenAI.
  for (const name of ["OPENAI_BASE_URL", "OPENAI_API_KEY", "AGENT_FOLDER"]) delete process.env[name];

  async function post(path, body) {
    const answer = await (await fetch(`${url}/${path}`, { method: "POST", body: JSON.stringify(body) })).json();
    if (answer.error) throw new Error(answer.error.message);
    return answer;
  }

  pi.registerProvider("agentbench", {
    baseUrl: url,
    apiKey: "none",
    api: "openai-completions",
    // The sizes have no effect: compaction is off, and the run's own model sets the limits.
    models: [
      {
        id: "model",
        name: "model",
        reasoning: false,
        input: ["text"],
        cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
        contextWindow: 1_000_000,
        maxTokens: 32_000,
      },
    ],
  });

  for (const { name, description, parameters } of tools) {
    pi.registerTool({
      name,
      label: name,
      description,
      parameters,
      executionMode: "sequential", // a later call may rely on what an earlier one wrote
      async execute(id, given) {
        const result = await post("call", { id, name, arguments: JSON.stringify(given) });
        if (result.status !== "ok") throw new Error(result.content);
        // pi would tell the model of an empty result that it is an attached image.
        return { content: [{ type: "text", text: result.content || "(no output)" }], details: {} };
      },
    });
  }

  // A chat request has no place for whether a call failed.
  pi.on("tool_result", async ({ toolCallId, content, isError }) => {
    const text = content.map((part) => part.text ?? `[${part.type}]`).join("\n");
    await post("report", { call_id: toolCallId, status: isError ? "error" : "ok", content: text });
  });
}
