// Keeps this tab and the server in step. An answer waits here, and in the browser's storage, until
// the server has it. One loop makes the requests in turn, so an old reply never undoes a new one.

const PAUSE_MS = 1000;
const PATIENCE_MS = 15000;
const PREFIX = `${location.pathname}|`;
const CARRIED = "#unsaved=";
// By task and field. An entry's `seen` has the stored values that it is meant to replace.
const waiting = new Map();
let stored, listeners, wake;
let trouble = null;
let isMoving = false;

export class Refused extends Error {
  constructor(text, status) {
    super(text);
    this.status = status;
  }
}

async function ask(route, request = {}) {
  const response = await fetch(route, { ...request, signal: request.keepalive ? null : limit(route) });
  if (!response.ok) throw new Refused(await response.text(), response.status);
  return response.json();
}

// These also rewrite the run's summaries, which can take long.
const limit = (route) => (["finish", "tally"].includes(route) ? null : AbortSignal.timeout(PATIENCE_MS));

export function post(action, body = {}, keepalive = false) {
  return ask(action, {
    method: "POST",
    keepalive,
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ ...body, webdriver: navigator.webdriver }),
  });
}

function withStorage(work) {
  try {
    work(localStorage);
  } catch {
    // Without storage, an unsaved answer lasts for as long as its tab is open.
  }
}

const keyOf = ({ task, field }) => `${PREFIX}${task}/${field}`;
const storedValue = ({ task, field }) => stored.answers[task]?.[field] ?? null;

function hold(entry) {
  waiting.set(keyOf(entry), entry);
  withStorage((storage) => storage.setItem(keyOf(entry), JSON.stringify(entry)));
}

function release(entry) {
  const key = keyOf(entry);
  waiting.delete(key);
  withStorage((storage) => {
    if (JSON.parse(storage.getItem(key))?.value === entry.value) storage.removeItem(key);
  });
}

export function save(task, field, value) {
  const seen = waiting.get(keyOf({ task, field }))?.seen ?? [storedValue({ task, field })];
  hold({ task, field, value, seen });
  listeners.changed();
  wake?.();
}

export function answersTo(task) {
  const answers = { ...stored.answers[task] };
  for (const { field, value } of [...waiting.values()].filter((entry) => entry.task === task)) {
    if (value === null) delete answers[field];
    else answers[field] = value;
  }
  return answers;
}

export const isSaved = (task) => ![...waiting.values()].some((entry) => entry.task === task);
export const progress = () => ({ ...stored, unsaved: waiting.size, trouble });

export async function allSaved() {
  while (waiting.size && !trouble) await new Promise((resume) => setTimeout(resume, 50));
  return waiting.size === 0;
}

export function adopt({ answers, finished, automated }) {
  if (stored?.finished) return;
  stored = { answers, finished, automated };
  if (!finished) return;
  const lost = [...waiting.values()].filter((entry) => entry.value !== storedValue(entry));
  [...waiting.values()].forEach(release);
  if (lost.length) listeners.tooLate(lost);
}

async function send(sent) {
  // The reply may be lost after the server has stored the value.
  hold({ ...sent, seen: [...new Set([...sent.seen, sent.value])] });
  try {
    const reply = await post("answer", sent);
    const latest = waiting.get(keyOf(sent));
    if (latest?.value === sent.value) release(latest);
    else if (latest) hold({ ...latest, seen: [sent.value] });
    adopt(reply);
  } catch (error) {
    if (error.status !== 409) throw error;
    const reply = await ask("progress");
    const latest = waiting.get(keyOf(sent)) ?? sent;
    release(latest);
    adopt(reply);
    listeners.overruled(latest);
  }
}

async function follow() {
  while (!stored.finished) {
    try {
      if (trouble || (!waiting.size && !document.hidden)) await refresh();
      const [next] = waiting.values();
      if (next) await send(next);
      trouble = null;
    } catch (error) {
      // Under 403, the port has gone to another round, which is as good as no server.
      trouble = error instanceof Refused && error.status !== 403 ? error.message : "absent";
    }
    listeners.changed();
    if (trouble || !waiting.size) {
      await new Promise((resume) => {
        wake = resume;
        setTimeout(resume, PAUSE_MS);
      });
    }
  }
}

export async function refresh() {
  const before = stored;
  const reply = await ask("progress");
  if (stored !== before) return;
  const shown = () => JSON.stringify(stored.answers.map((_, task) => Object.entries(answersTo(task)).sort()));
  const was = shown();
  adopt(reply);
  if (shown() !== was) listeners.changedElsewhere();
}

function recover() {
  const texts = [];
  withStorage((storage) => {
    const keys = Object.keys(storage).filter((key) => key.startsWith(PREFIX));
    texts.push(...keys.map((key) => storage.getItem(key)));
  });
  const entries = texts.map((text) => JSON.parse(text));
  if (location.hash.startsWith(CARRIED)) {
    entries.push(...JSON.parse(decodeURIComponent(location.hash.slice(CARRIED.length))));
  }
  entries.forEach(hold);
}

// The browser's storage belongs to one port, so unsaved answers travel in the address.
export function moveTo(address) {
  const target = URL.canParse(address.trim()) && new URL(address.trim());
  const isLocal = target && target.protocol === "http:" && ["127.0.0.1", "localhost"].includes(target.hostname);
  if (!isLocal || target.pathname !== location.pathname) return false;
  if (target.origin !== location.origin) {
    isMoving = true;
    const unsaved = encodeURIComponent(JSON.stringify([...waiting.values()]));
    location.assign(`${target.origin}${target.pathname}${CARRIED}${unsaved}`);
  }
  return true;
}

export async function connect(given) {
  listeners = given;
  const state = await ask("state");
  recover();
  adopt(state);
  // After the caller has drawn the page.
  setTimeout(follow);
  return state;
}

document.addEventListener("visibilitychange", () => wake?.());
addEventListener("pagehide", () => {
  for (const entry of waiting.values()) post("answer", entry, true).catch(() => {});
});
addEventListener("beforeunload", (event) => {
  if (waiting.size && trouble && !isMoving) event.preventDefault();
});
