// Draws live.json. Its text only ever becomes text nodes.

/**
 * @typedef {{usd: number | null, tokens: number, unpricedCalls: number}} Spend
 * @typedef {{runtime: string, state: string, level: string, percent: number | null, updatedAt: string, name?: string, place?: string | null,
 *   channel?: string, cwd?: string}} Session
 * @typedef {{id: string, title: string, role: string, blurb: string, runtime: string | null, model: string | null, paused: boolean,
 *   sessionCount: number, working: number, sessions: Session[], scores: {date: string, score: number}[]}} Agent
 * @typedef {{label: string, desc: string | null, agent: string, source: string, cadence: string, lastRun: string | null,
 *   nextRun: string | null, failed: boolean, command?: string | null}} Loop
 * @typedef {{total: Spend & {days: number}, subscription: {usd: number} | null, days: (Spend & {date: string})[],
 *   agents: (Spend & {agent: string})[]}} Costs
 * @typedef {{generatedAt: string, private: boolean, lastScan: string | null, unreadable: number, problems: string[], agents: Agent[],
 *   costs: Costs, loops: Loop[], loopsIncomplete: boolean, skills: {name: string, agent: string, at: string}[]}} Live
 * @typedef {Node | string | false | null | undefined} Child
 */

const MINUTE = 60_000;
const STALE = 10 * MINUTE;

/** @type {(name: string, ...children: Child[]) => HTMLElement} */
function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag || "div");
  element.className = classes.join(" ");
  for (const child of children) if (child) element.append(child);
  return element;
}

/** @type {(element: HTMLElement, side: "width" | "height" | "bottom", share: number) => HTMLElement} */
function sized(element, side, share) {
  element.style[side] = `${Math.min(100, share * 100)}%`;
  return element;
}

/** @type {(millis: number) => string} */
function length(millis) {
  const minutes = Math.round(Math.abs(millis) / MINUTE);
  if (minutes < 90) return minutes ? `${minutes} min` : "<1 min";
  return minutes < 48 * 60 ? `${Math.round(minutes / 60)} h` : `${Math.round(minutes / 1440)} days`;
}

/** @type {(time: string) => number} */
const age = (time) => Date.now() - Date.parse(time);
/** @type {(time: string) => string} */
const ago = (time) => (age(time) < MINUTE ? "just now" : `${length(age(time))} ago`);
/** @type {(usd: number) => string} */
const dollars = (usd) => usd.toLocaleString("en-US", { style: "currency", currency: "USD", maximumFractionDigits: usd < 100 ? 2 : 0 });
/** @type {(spend: Spend) => string} */
const cost = ({ usd, unpricedCalls }) => (usd === null ? "unpriced" : dollars(usd) + (unpricedCalls ? "+" : ""));
/** @type {(...parts: (string | false | null | undefined)[]) => string} */
const dotted = (...parts) => parts.filter(Boolean).join(" · ");
/** @type {(heading: string, rows: Child[], empty: string) => HTMLElement} */
const list = (heading, rows, empty) => el("section.card", el("h2", heading), rows.length ? el(".list", ...rows) : el("small", empty));

/** @type {(live: Live) => string[]} */
function warnings(live) {
  const unwatched = !live.lastScan || age(live.lastScan) - age(live.generatedAt) > STALE;
  return [
    age(live.generatedAt) > STALE && `This data is stale: it was collected ${ago(live.generatedAt)}, and the fleet may have changed since.`,
    unwatched && `The supervisor ${live.lastScan ? `last ran ${ago(live.lastScan)}` : "has never run"}.`,
    live.unreadable > 0 && "Some sessions could not be read, and may be missing.",
    live.loopsIncomplete && "Some loops could not be listed.",
    live.private && "This is the private board. Do not publish it.",
    ...live.problems,
  ].filter((text) => typeof text === "string");
}

/** @type {(live: Live) => HTMLElement} */
function figures({ agents, costs }) {
  /** @type {(key: "working" | "sessionCount") => number} */
  const sum = (key) => agents.reduce((all, agent) => all + agent[key], 0);
  const all = [
    [`${agents.length}`, "agents"],
    [`${sum("sessionCount")}`, `sessions, ${sum("working")} at work`],
    [costs.total.tokens.toLocaleString("en-US", { notation: "compact" }), `tokens in ${costs.total.days} days`],
    [cost(costs.total), "at list prices"],
    ...(costs.subscription ? [[dollars(costs.subscription.usd), "paid for subscriptions"]] : []),
  ];
  return el(".figures", ...all.map(([figure, what]) => el(".card", el("b", figure), el("small", what))));
}

/** @type {(session: Session) => Child[]} */
function sessionRows({ runtime, state, level, percent, updatedAt, name, place, channel, cwd }) {
  const gauge = el(`.gauge.${level.toLowerCase()}`, sized(el("i"), "width", (percent ?? 0) / 100));
  gauge.title = "The used share of its context";
  const word = el(["failed", "stuck", "unreadable"].includes(state) ? "span.red" : state === "waiting" ? "span.yellow" : "span", state);
  const heading = name && Object.assign(el("small", dotted(name, place ?? runtime)), { title: dotted(channel, cwd) });
  return [heading, el(".session", word, gauge, el("span", percent === null ? "–" : `${percent}%`), el("small", ago(updatedAt)))];
}

/** @type {(agent: Agent, spend: Spend | undefined) => HTMLElement} */
function agentCard(agent, spend) {
  const [colour, state] = agent.paused ? ["yellow", "paused"] : agent.working ? ["green", "working"] : ["faint", "idle"];
  const [more, scores] = [agent.sessionCount - agent.sessions.length, agent.scores.map(({ score }) => score)];
  return el(
    "article.card",
    el(".row", el("h3", agent.title || agent.id), el(`span.pill.${colour}`, state)),
    (agent.role || agent.blurb) && el("p", dotted(agent.role, agent.blurb)),
    el("small", dotted(...new Set(agent.sessions.map(({ runtime }) => runtime)), agent.model, spend && cost(spend))),
    ...agent.sessions.flatMap(sessionRows),
    more > 0 && el("small", `and ${more} more sessions`),
    scores.length > 0 &&
      el(".row.score", el("small", `Review of ${agent.scores.at(-1)?.date}`, el("br"), scores.join(" → ")), el("h3", `${scores.at(-1)}/100`)),
  );
}

/** @type {(costs: Costs) => HTMLElement} */
function spendChart({ days, subscription }) {
  const daily = subscription ? subscription.usd / days.length : 0;
  const most = Math.max(...days.map(({ usd }) => usd ?? 0));
  const peak = Math.max(most, daily * 1.1, 0.01);
  const bars = days.map((day) => Object.assign(sized(el("i"), "height", (day.usd ?? 0) / peak), { title: `${day.date}: ${cost(day)}` }));
  const chart = Object.assign(el(".chart", ...bars, daily > 0 && sized(el("hr"), "bottom", daily / peak)), { role: "img", ariaLabel: "The spend of each day" });
  const legend = dotted(`Bars: list prices, up to ${dollars(most)}`, daily > 0 && `Dashes: the subscriptions, ${dollars(daily)}`);
  return el("section.card", el("h2", "Spend per day"), el("small", legend), chart, el(".row", el("small", days[0].date), el("small", days.at(-1)?.date)));
}

/** @type {(loop: Loop) => HTMLElement} */
function loopRow({ label, desc, agent, source, cadence, lastRun, nextRun, failed, command }) {
  const next = nextRun && (age(nextRun) < 0 ? `next in ${length(age(nextRun))}` : `due ${ago(nextRun)}`);
  const about = el("", label || "(no name)", el("small", dotted(cadence, source, agent !== "ops" && agent, desc, command)));
  return el(".row", about, el("", el(failed ? "small.red" : "small", lastRun && `${failed ? "failed" : "ran"} ${ago(lastRun)}`), el("small", next)));
}

/** @type {(live: Live) => void} */
function draw(live) {
  const [board, isStale] = [document.getElementById("board"), age(live.generatedAt) > STALE];
  const cards = live.agents.map((agent) => agentCard(agent, live.costs.agents.find((spend) => spend.agent === agent.id)));
  const skills = live.skills.map(({ name, agent, at }) => el(".row", el("", name, el("small", agent)), el("small", ago(at))));
  board?.classList.toggle("stale", isStale);
  board?.replaceChildren(
    el("header.row", el("h1", "Fleet board"), el(`span.pill.${isStale ? "red" : "green"}`, `updated ${ago(live.generatedAt)}`)),
    ...warnings(live).map((text) => el("p.card.warning.yellow", text)),
    figures(live),
    cards.length ? el(".agents", ...cards) : el("p.card", "No agent is listed in the roster."),
    spendChart(live.costs),
    el(".pair", list("Recurring loops", live.loops.map(loopRow), "None is public."), list("Skills learned", skills, "None yet.")),
  );
}

/** @type {Live} */
let live = JSON.parse(document.getElementById("data")?.textContent ?? "");

async function refresh() {
  try {
    const newer = await (await fetch("live.json", { cache: "no-store" })).json();
    draw(newer);
    live = newer;
  } catch {
    // What we have grows older, and says so.
    draw(live);
  }
}

draw(live);
if (location.protocol !== "file:") refresh();
setInterval(refresh, MINUTE / 2);
