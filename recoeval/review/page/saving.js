// Answers go to the server at once and in order, and wait here for as long as it is away.

const RETRY_MS = 1000;
const waiting = new Map();
let sending = null;

class Refused extends Error {}

async function read(response) {
  if (!response.ok) throw new Refused(await response.text());
  return response.json();
}

export async function load() {
  return read(await fetch("state"));
}

export async function post(action, body = {}) {
  const request = {
    method: "POST",
    keepalive: true,
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ ...body, webdriver: navigator.webdriver }),
  };
  return read(await fetch(action, request));
}

function say(text, isFault = false) {
  const status = document.getElementById("saved");
  status.textContent = text;
  status.className = isFault ? "fault" : "quiet";
}

async function send() {
  while (waiting.size) {
    const [[key, answer]] = waiting;
    try {
      await post("answer", answer);
      if (waiting.get(key) === answer) waiting.delete(key);
    } catch (error) {
      const reason = error instanceof Refused ? error.message : "the server is not answering";
      say(`Not saved: ${reason}`, true);
      await new Promise((resume) => setTimeout(resume, RETRY_MS));
    }
  }
  sending = null;
  say("Saved");
}

export function save(task, field, value) {
  waiting.set(`${task}/${field}`, { task, field, value });
  if (sending) return;
  say("Saving…");
  sending = send();
}

export async function allSaved() {
  await sending;
}

addEventListener("pagehide", () => {
  for (const answer of waiting.values()) post("answer", answer).catch(() => {});
});
addEventListener("beforeunload", (event) => {
  if (document.querySelector("#saved.fault")) event.preventDefault();
});
