// The list of episodes: filters, search, keys, and opening one. The address holds the filters, so a view can be shared.

const PAGE = 50;
const CONTROLS = ["run", "tag", "sort", "search"];
const byId = (id) => document.getElementById(id);
const packs = [...document.querySelectorAll("script.pack")];
const rows = [...document.querySelectorAll("script.rows")].flatMap((script, pack) =>
  JSON.parse(script.textContent).map(
    ([run, id, task, outcome, cause, turns, tokens, tokens_generated, seconds, prompt, tags], place) =>
      ({ run, id, task, outcome, cause, turns, tokens, tokens_generated, seconds, prompt, tags, pack, place })));
const natural = new Intl.Collator("en", { numeric: true }).compare;
rows.sort((a, b) => natural(a.task, b.task));

const inflated = new Map();
let scope = new URLSearchParams(); // the filters that only a link sets
let matching = rows;
let listed = 0;
let current = null;
let searches = 0;

function inflate(pack) {
  if (!inflated.has(pack)) {
    const text = atob(packs[pack].textContent);
    const bytes = new Uint8Array(text.length);
    for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
    inflated.set(pack, new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json());
  }
  return inflated.get(pack);
}

async function load(row) {
  const { episodes, tools } = await inflate(row.pack);
  return { row, episode: episodes[row.place], tools: tools[episodes[row.place].tools] };
}

function searchText({ row, episode }) {
  const messages = [...episode.opening.filter(({ role }) => role !== "system"), ...episode.steps.flat()];
  const texts = messages.flatMap(({ text, thinking, calls }) => [text, thinking, ...(calls ?? []).flat()]);
  const head = [...episode.checks.map(([, , reason]) => reason), ...episode.facts.map(([, text]) => text)];
  return [row.id, row.prompt, ...row.tags, ...head, ...texts].join("\n").toLowerCase();
}

// The tasks whose share of passes is higher, or lower, in the second run.
function changedTasks([before, after], change) {
  const share = (own, run) => {
    const judged = own.filter((row) => row.run === run && ["passed", "failed"].includes(row.outcome));
    return judged.filter((row) => row.outcome === "passed").length / judged.length;
  };
  const sign = change === "better" ? 1 : -1;
  const changed = [...Map.groupBy(rows, (row) => row.task)].filter(([, own]) => sign * (share(own, after) - share(own, before)) > 0);
  return new Set(changed.map(([task]) => task));
}

// Each of the link's filters: its words, and its test.
function scopeFilters() {
  const [task, id, change, amount, from, to] = ["task", "id", "change", "amount", "from", "to"].map((key) => scope.get(key));
  const runs = scope.getAll("run");
  const changed = change && changedTasks(runs, change);
  const number = (text) => Number(text).toLocaleString("en");
  return [
    runs.length && [`of ${runs.join(" and ")}`, (row) => runs.includes(row.run)],
    task && [`of task ${task}`, (row) => row.task === task],
    id && [`with the id ${id}`, (row) => row.id === id],
    change && [`in tasks that got ${change}`, (row) => changed.has(row.task)],
    amount && [`with ${amount.replace("_", " ")} from ${number(from)} to ${number(to)}`,
      (row) => row[amount] !== null && row[amount] >= +from && row[amount] <= +to],
  ].filter(Boolean);
}

async function filter() {
  const mine = ++searches;
  const [run, tag, order, words] = CONTROLS.map((id) => byId(id).value);
  const linked = scopeFilters();
  let found = rows.filter((row) =>
    (!run || row.run === run) && (!tag || row.tags.includes(tag)) && linked.every(([, holds]) => holds(row)));
  if (words.trim()) {
    byId("count").textContent = "Searching…";
    for (const row of found) row.text ??= searchText(await load(row));
    if (mine !== searches) return;
    const wanted = words.toLowerCase().split(/\s+/);
    found = found.filter((row) => wanted.every((word) => row.text.includes(word)));
  }
  matching = order ? found.sort((a, b) => (b[order] ?? -1) - (a[order] ?? -1)) : found;
  const told = linked.map(([words]) => `, ${words}`).join("");
  byId("count").textContent = `${matching.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")} episodes${told}`;
  byId("list").replaceChildren();
  listed = 0;
  listMore();
}

function listMore() {
  for (const row of matching.slice(listed, (listed += PAGE))) {
    const amounts = [row.tokens !== null && `${row.tokens.toLocaleString("en")} tokens`];
    const button = element("button", "",
      element("span", outcomeClass(row), row.outcome, row.tags.includes("leaked") && element("b", "failed", " · leaked"),
        element("small", "", row.cause)),
      element("span", "", row.prompt, element("small", "", [row.run, row.id].filter(Boolean).join(" · "))),
      element("span", "", `${row.turns} turn${row.turns === 1 ? "" : "s"}`, element("small", "", ...amounts)));
    button.onclick = () => openEpisode(row);
    byId("list").append(element("li", "", button));
  }
  byId("more").hidden = listed >= matching.length;
}

async function openEpisode(row) {
  current = row;
  const others = rows.filter((other) => other.task === row.task && other !== row);
  const name = (other) => `Beside: ${[other.run, other.id, other.outcome].filter(Boolean).join(" · ")}`;
  const beside = byId("beside");
  beside.replaceChildren(new Option("Alone", ""), ...others.map((other, index) => new Option(name(other), index)));
  beside.hidden = !others.length;
  // The most telling partner: this episode in another run that the link names, with another outcome if there is one.
  const runs = scope.getAll("run");
  const twins = others.filter((other) => other.id === row.id && (!runs.length || runs.includes(other.run)));
  const twin = twins.find((other) => other.outcome !== row.outcome) ?? twins[0];
  if (twin && innerWidth > 736) beside.value = others.indexOf(twin);
  beside.onchange = async () => {
    const shown = await Promise.all([row, others[beside.value]].filter(Boolean).map(load));
    if (current === row) byId("panes").replaceChildren(...drawEpisodes(shown));
  };
  await beside.onchange();
  byId("previous").disabled = row === matching[0];
  byId("next").disabled = row === matching.at(-1);
  if (!byId("viewer").open) {
    byId("viewer").showModal();
    byId("panes").focus(); // not by autofocus, which the browser also tries while the page loads
  }
  byId("panes").scrollTop = 0;
}

function move(by) {
  const row = matching[matching.indexOf(current) + by];
  if (row) openEpisode(row);
}

function filtersChanged() {
  if (byId("run").value) for (const key of ["run", "change"]) scope.delete(key);
  const chosen = CONTROLS.map((id) => [id, byId(id).value]).filter(([, value]) => value);
  history.replaceState(null, "", `#episodes?${new URLSearchParams([...scope, ...chosen])}`);
  filter();
}

function followAddress() {
  const [place, query] = location.hash.slice(1).split("?");
  if (byId(place)?.tagName === "DETAILS") byId(place).open = true;
  if (query === undefined) return;
  const wanted = new URLSearchParams(query);
  const tag = wanted.get("tag");
  if (tag && !rows.some((row) => row.tags.includes(tag))) byId("tag").add(new Option(`${tag} (0)`, tag));
  for (const id of CONTROLS) {
    const values = wanted.getAll(id);
    byId(id).value = values.length === 1 ? values[0] : "";
    if (values.length === 1) wanted.delete(id);
  }
  scope = wanted;
  filter().then(() => scope.has("id") && matching.length === 1 && openEpisode(matching[0]));
  byId("episodes").scrollIntoView();
  byId("tag").focus({ preventScroll: true });
}

function offer(id, values) {
  const counts = new Map();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  const order = (a, b) => a.includes(":") - b.includes(":") || natural(a, b);
  for (const value of [...counts.keys()].filter(Boolean).sort(order)) {
    byId(id).add(new Option(`${value} (${counts.get(value).toLocaleString("en")})`, value));
  }
  byId(id).hidden = byId(id).length < 2;
}

offer("run", rows.map((row) => row.run));
offer("tag", rows.flatMap((row) => row.tags));
for (const id of CONTROLS) byId(id).oninput = filtersChanged;
byId("clear").onclick = () => {
  scope = new URLSearchParams();
  for (const id of CONTROLS) byId(id).value = "";
  filtersChanged();
};
byId("more").onclick = listMore;
byId("previous").onclick = () => move(-1);
byId("next").onclick = () => move(1);
byId("close").onclick = () => byId("viewer").close();
addEventListener("hashchange", followAddress);
// A link to the address already shown raises no hashchange.
addEventListener("click", ({ target }) => target.closest("a")?.getAttribute("href") === location.hash && followAddress());
addEventListener("keydown", (event) => {
  if (event.target.matches("input, select") || event.altKey || event.ctrlKey || event.metaKey) return;
  if (byId("viewer").open) {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (by) move(by);
  } else if (event.key === "/") {
    event.preventDefault();
    byId("search").focus();
  }
});
byId("episodes").hidden = document.querySelector('nav a[href="#episodes"]').hidden = !rows.length;
filter();
followAddress();
