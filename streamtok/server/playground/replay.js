// A replay sends tokens through the WebSocket, beside what each would print alone. It is judged only if it finishes.

import { call, openStream } from "./api.js";
import { $, counted, element, pause } from "./dom.js";

const OUTPUTS = ["streamed", "naive"];
const TOKENS_AT_FULL_LENGTH = 600; // A longer replay is sped up, so that it takes no longer than one of these.
const STEP_MILLISECONDS = 30;

function append(name, text) {
  const mark = (part) => (part === "\uFFFD" ? element("mark", { textContent: part }) : part);
  $(name).append(...text.split(/(\uFFFD)/).filter(Boolean).map(mark));
  // Scrolling lays the text out, which must not happen for each of thousands of deltas.
  requestAnimationFrame(() => ($(name).scrollTop = $(name).scrollHeight));
}

function setVerdict(name, text, tone = "") {
  Object.assign($(`${name}-verdict`), { textContent: text, className: `verdict ${tone}` });
}

function judge(name) {
  const broken = $(name).querySelectorAll("mark").length;
  if (broken) setVerdict(name, counted(broken, "replacement character"), "bad");
  else setVerdict(name, "no replacement characters", "good");
}

/** Ids are sent by the clock, so a slow device takes larger steps and no more time. */
async function send(socket, ids, alone) {
  for (let sent = 0, due = 1; sent < ids.length; ) {
    if (socket.readyState !== WebSocket.OPEN) return;
    const [start, end] = [performance.now(), Math.min(Math.floor(due), ids.length)];
    if (end > sent) {
      socket.send(JSON.stringify(ids.slice(sent, end)));
      append("naive", alone.slice(sent, end).join(""));
      $("progress").value = end / ids.length;
      sent = end;
    }
    await pause(STEP_MILLISECONDS);
    due += ((performance.now() - start) / 1000) * $("speed").value * Math.max(1, ids.length / TOKENS_AT_FULL_LENGTH);
  }
  if (socket.readyState === WebSocket.OPEN) socket.send("null");
}

/** The last message that the server sends before the stream closes. A server that hangs never confirms a close. */
function receive(socket, signal) {
  let last = {};
  socket.onmessage = ({ data }) => {
    last = JSON.parse(data);
    append("streamed", last.text ?? "");
  };
  return new Promise((resolve) => (socket.onclose = signal.onabort = () => resolve(last)));
}

function ending(last, count, total) {
  if (last.finish_reason === "stop") return `The stream stopped at ${JSON.stringify(last.matched_stop)}.`;
  if (count === total) return `Replayed ${counted(count, "token")}.`;
  return `The replay was cut to the first ${count.toLocaleString()} of ${counted(total, "token")}.`;
}

export function clearReplay() {
  for (const id of [...OUTPUTS, "ending"]) $(id).replaceChildren();
  for (const name of OUTPUTS) setVerdict(name, "");
  $("progress").value = 0;
}

/** Say why a replay has no verdict. */
export function showInterruption(verdict, sentence, tone) {
  for (const name of OUTPUTS) setVerdict(name, verdict, tone);
  $("ending").textContent = sentence;
}

/** Replay `ids`, which are the first of `total`. Once `signal` aborts, it leaves the page alone. */
export async function replay(ids, total, signal) {
  const { prompts: alone } = await call("detokenize/batch", { tokens: ids.map((id) => [id]) }, signal);
  const socket = await openStream({ stop: $("stop").value || null }, signal);
  const [last] = await Promise.all([receive(socket, signal), send(socket, ids, alone)]);
  if (signal.aborted) return;
  if (!last.finish_reason) {
    const cause = last.error?.message ?? "the connection was lost";
    return showInterruption("cut off", `The replay was cut off: ${cause}.`, "bad");
  }
  OUTPUTS.forEach(judge);
  $("ending").textContent = ending(last, ids.length, total);
}
