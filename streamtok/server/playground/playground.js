// This keeps the results in step with the editor and with the server. Those that could not be brought up to date are
// marked as old.

import { call, KeyError, UnavailableError } from "./api.js";
import { $, counted } from "./dom.js";
import * as editor from "./editor.js";
import { clearReplay, replay, showInterruption } from "./replay.js";
import { MAX_SHOWN, showTokens, wholeCharacters } from "./tokens.js";

const TYPING_PAUSE = 300;
const WATCH_PAUSE = 2000;

let model = null;
let timer, watcher;
let updating = new AbortController();
let replaying = null;

const identityOf = (info) => JSON.stringify([info.model, info.fingerprint]);

/** Ask the server for its model, which a restart may have changed. */
async function followModel(signal) {
  const info = await call("info", undefined, signal);
  if (identityOf(info) === model?.identity) return;
  if (model) dropReplay();
  $("model").textContent = info.model ?? "";
  const kind = { bpe: "BPE", wordpiece: "WordPiece", unigram: "Unigram" }[info.kind];
  $("model-facts").textContent = `${kind}, ${counted(info.vocab_size, "token")}`;
  document.title = [info.model, "streamtok playground"].filter(Boolean).join(" · ");
  editor.suggestMessages(info.eos_token);
  model = { identity: identityOf(info), controls: new Set(info.control_token_ids), hasTemplate: info.has_chat_template };
}

/** The server's reply to a body. Its own message about tools is written for programmers. */
async function encode(body, signal) {
  try {
    return await call("tokenize", body, signal);
  } catch (error) {
    if (error.param !== "tools" || !error.message.includes("on_dropped")) throw error;
    throw new Error("This model's chat template has no place for tools, so the model would never see them. Clear them.");
  }
}

/** All the ids of what the editor holds, the tokens to show, and the text that they stand for. */
async function tokenize(signal) {
  await followModel(signal);
  const { controls, hasTemplate } = model;
  if (editor.isChat() && !hasTemplate) throw new Error("This model has no chat template, so it takes only text.");
  const body = editor.body();
  const { tokens: ids, message_spans: spans } = await encode(body, signal);
  const { tokens } = await call("tokenize", { content: ids.slice(0, MAX_SHOWN + 1), with_pieces: true }, signal);
  const text = body.content ?? (await call("detokenize", { tokens: ids }, signal)).prompt;
  const marked = wholeCharacters(tokens).map((token) => ({ ...token, isControl: controls.has(token.id) }));
  return { ids, spans, text, tokens: marked };
}

function showCounts({ ids, text }) {
  const bytes = new Blob([text]).size;
  $("count").textContent = ids.length.toLocaleString();
  $("characters").textContent = [...text].length.toLocaleString();
  $("bytes").textContent = bytes.toLocaleString();
  $("ratio").textContent = ids.length ? (bytes / ids.length).toFixed(2) : "0";
}

/** The results are "current", "pending" or "stale". */
function setState(state) {
  document.body.dataset.state = state;
  $("stale").hidden = state !== "stale" || !$("tokens").children.length;
  $("copy").disabled = state !== "current";
}

function report(error) {
  const isUnavailable = error instanceof UnavailableError;
  $("unlock").hidden = !(error instanceof KeyError);
  $("error").textContent = isUnavailable ? `${error.message} The page will catch up when it is back.` : error?.message;
  $("error").hidden = !error?.message;
  if (!isUnavailable) return watchServer();
  if (replaying) showInterruption("cut off", "The replay was cut off: the connection was lost.", "bad");
  stopReplay();
  watchServer(true);
}

/** Notice when the server goes, comes back or has another model. A long text is not posted over and over for that. */
function watchServer(wasDown = false) {
  clearTimeout(watcher);
  const { signal } = updating;
  watcher = setTimeout(async () => {
    if (document.hidden || !$("unlock").hidden) return watchServer(wasDown);
    try {
      const info = await call("info", undefined, signal);
      if (wasDown || identityOf(info) !== model?.identity) update();
      else watchServer();
    } catch (error) {
      if (!signal.aborted) fail(error);
    }
  }, WATCH_PAUSE);
}

function fail(error) {
  setState("stale");
  report(error);
}

function stopReplay() {
  replaying?.abort();
  replaying = null;
  $("replay").textContent = "Replay";
}

function dropReplay() {
  stopReplay();
  clearReplay();
}

function interrupt() {
  clearTimeout(timer);
  clearTimeout(watcher);
  updating.abort();
  updating = new AbortController();
  if (document.body.dataset.state !== "stale") setState("pending");
}

async function update() {
  interrupt();
  const { signal } = updating;
  try {
    const result = await tokenize(signal);
    signal.throwIfAborted();
    showCounts(result);
    editor.showMessageCounts(result.spans);
    showTokens(result.tokens, result.ids);
    setState("current");
    report(null);
    return result;
  } catch (error) {
    if (!signal.aborted) fail(error);
  }
}

$("editor").oninput = ({ target }) => {
  dropReplay();
  interrupt();
  timer = setTimeout(update, target.matches("textarea") ? TYPING_PAUSE : 0);
};
$("unlock").onsubmit = (event) => {
  event.preventDefault();
  update();
};
$("stop").oninput = dropReplay;
$("replay").onclick = async () => {
  if (replaying) {
    stopReplay();
    return showInterruption("cancelled", "You cancelled the replay.");
  }
  clearReplay();
  const { signal } = (replaying = new AbortController());
  $("replay").textContent = "Cancel";
  try {
    const result = await update();
    if (result) await replay(result.tokens.map(({ id }) => id), result.ids.length, signal);
  } catch (error) {
    if (!signal.aborted) report(error);
  }
  if (!signal.aborted) stopReplay();
};
addEventListener("pageshow", update);
