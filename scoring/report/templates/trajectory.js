"use strict";
// Draws trajectories. Text from models and tools only ever becomes text nodes.

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter((child) => child || child === 0));
  return made;
}

const folded = (title, ...children) => element("details", "", element("summary", "", title), ...children);
const outcomeClass = (row) => (["passed", "failed", "unfinished"].includes(row.outcome) ? row.outcome : "");

const SPEAKERS = { user: "User", assistant: "Agent", answer: "Agent · answer" };

function drawMessage(message) {
  const label = [SPEAKERS[message.role] ?? message.role, message.status, message.note, ...(message.flags ?? [])].filter(Boolean).join(" · ");
  const text = message.text && element("pre", "", message.text);
  const calls = (message.calls ?? []).map(([name, values, error]) =>
    element("pre", "code", element("b", "", name), ` ${values}`, error && element("small", "failed", error)));
  return element("div", `message ${message.role}${message.status ? " bad" : ""}`,
    ...(message.role === "system" ? [folded(label, text)] : [
      element("small", "", label),
      message.thinking && folded("Thinking", element("pre", "", message.thinking)),
      text || (!calls.length && element("small", "", "(empty)")),
    ]),
    ...calls,
    message.raw && folded("As the model wrote it", element("pre", "code", message.raw)));
}

const VERDICTS = { true: ["passed", "✓ pass"], false: ["failed", "✗ fail"], null: ["unfinished", "? no verdict"] };

function drawCheck([name, passed, reason]) {
  const [tone, mark] = VERDICTS[passed];
  return element("li", tone, element("b", "verdict", mark), element("b", "", name), element("span", "", reason));
}

const faultText = ({ row, episode }) => [row.cause, episode.faultAt].filter(Boolean).join(", at ");

const drawFacts = (facts) =>
  element("dl", "", ...facts.flatMap(([name, text]) => [element("dt", "", name), element("dd", "", text)]));

// A turn's heading, with the verdict of its own checks. Those are named as in "turn 2: outcome".
function drawTurn(episode, index) {
  const prefix = `turn ${index + 1}: `, { said, facts } = episode.turns[index];
  const verdicts = episode.checks.filter(([name]) => name.startsWith(prefix)).map(([, passed]) => passed);
  const [tone, mark] = VERDICTS[verdicts.includes(false) ? false : verdicts.includes(null) ? null : true];
  return [
    element("h4", "turn", `Turn ${index + 1} `, verdicts.length > 0 && element("span", tone, mark)),
    ...(facts.length ? [folded("What its checks expect", drawFacts(facts))] : []),
    ...said.map(drawMessage),
  ];
}

function drawOpening({ episode }) {
  const messages = episode.opening.map(drawMessage);
  if (episode.turns.length) messages.splice(-1, 0, ...drawTurn(episode, 0));
  return element("div", "", ...messages);
}

function drawHead({ row, episode, tools }) {
  const schemas = tools.map(([name, description, parameters]) =>
    element("pre", "code", element("b", "", name), ` ${description}\n${parameters}`));
  return element("div", "",
    element("h3", "", [row.run, row.id].filter(Boolean).join(" · "), " ",
      element("span", outcomeClass(row), [row.outcome, row.cause].filter(Boolean).join(": "))),
    episode.checks.length > 0 && element("ul", "checks", ...episode.checks.map(drawCheck)),
    row.cause && episode.fault !== null &&
      element("p", "mark failed", `The failure began at step ${episode.fault + 1}: ${faultText({ row, episode })}`),
    drawFacts(episode.facts),
    tools.length > 0 && folded(`Tools (${tools.length})`, ...schemas));
}

function drawStep({ row, episode }, index) {
  const messages = episode.steps[index];
  if (!messages) return element("div");
  const began = row.cause && episode.fault === index;
  const title = `Step ${index + 1}${began ? ` · the failure began here: ${faultText({ row, episode })}` : ""}`;
  const step = element("div", began ? "fault" : "", element("p", began ? "mark failed" : "mark", title),
    episode.marks[index] && element("p", "mark failed", episode.marks[index]), ...messages.map(drawMessage));
  const next = episode.turns.findIndex((turn) => turn.step === index + 1);
  return next < 0 ? step : element("div", "", step, ...drawTurn(episode, next));
}

// What a step did: its calls, whatever the spacing and order of their arguments, or else its text.
function action(messages) {
  if (!messages) return null;
  const sorted = (_, value) =>
    value?.constructor === Object ? Object.fromEntries(Object.keys(value).sort().map((key) => [key, value[key]])) : value;
  const plain = (text) => {
    try { return JSON.parse(text); } catch { return text; }
  };
  const [{ calls, text }] = messages;
  return JSON.stringify(calls?.map(([name, values]) => [name, plain(values)]) ?? text ?? "", sorted);
}

// One episode, or two side by side with their steps level and the first difference marked.
function drawEpisodes(shown) {
  const pair = (draw) => element("div", "pair", ...shown.map(draw));
  const parts = [pair(drawHead), pair(drawOpening)];
  let diverged = shown.length < 2;
  for (let index = 0; shown.some(({ episode }) => index < episode.steps.length); index++) {
    if (!diverged && new Set(shown.map(({ episode }) => action(episode.steps[index]))).size > 1) {
      parts.push(element("p", "divergence", "First divergence"));
      diverged = true;
    }
    parts.push(pair((each) => drawStep(each, index)));
  }
  if (!diverged) parts.push(element("p", "divergence", "No divergence: both made the same calls and gave the same answer"));
  return parts;
}
