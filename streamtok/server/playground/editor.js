// The editor holds a text or a conversation. What it holds is kept for the tab, so that it is there again after Back.

import { $, counted } from "./dom.js";

const STORAGE_KEY = `streamtok:${location.pathname}`;
const CHECKBOXES = ["text-view", "chat-view", "special", "generation", "show-ids"];
const EXAMPLE_TOOL = {
  type: "function",
  function: {
    name: "get_weather",
    description: "The weather in a city now.",
    parameters: { type: "object", properties: { city: { type: "string" } }, required: ["city"] },
  },
};

const changed = () => $("editor").dispatchEvent(new Event("input"));

export const isChat = () => $("chat-view").checked;

function messages() {
  return [...$("messages").children].map((row) => ({
    role: row.querySelector("select").value,
    content: row.querySelector("textarea").value,
  }));
}

function addMessage({ role, content }) {
  const row = $("message").content.firstElementChild.cloneNode(true);
  row.querySelector("select").value = role;
  row.querySelector("textarea").value = content;
  row.querySelector("button").onclick = () => {
    row.remove();
    $("add-message").focus();
    changed();
  };
  return $("messages").appendChild(row);
}

function tools() {
  try {
    return JSON.parse($("tools").value.trim() || "null");
  } catch (error) {
    throw new Error(`The tools are not valid JSON. ${error.message}`);
  }
}

/** The body that `/tokenize` takes for what the editor holds. */
export function body() {
  if (!isChat()) return { content: $("text").value, add_special: $("special").checked };
  if (!messages().length) throw new Error("A conversation needs a message. Add one.");
  const options = { add_generation_prompt: $("generation").checked, return_message_spans: true };
  return { messages: messages(), tools: tools(), ...options };
}

/** Show beside each message how many tokens hold its text. The template's own tokens belong to no message. */
export function showMessageCounts(spans) {
  const counts = $("messages").querySelectorAll(".message-count");
  spans?.forEach(([start, stop], index) => (counts[index].textContent = counted(stop - start, "token")));
}

/** Start an empty conversation with one that has a typed control token in it. */
export function suggestMessages(controlToken) {
  if ($("messages").children.length) return;
  addMessage({ role: "system", content: "You are a helpful assistant." });
  addMessage({ role: "user", content: controlToken ? `Can I end my turn by typing ${controlToken}?` : "Hello!" });
}

function showView() {
  const view = isChat() ? "chat" : "text";
  for (const part of document.querySelectorAll("[data-view]")) part.hidden = part.dataset.view !== view;
}

function showTools(text) {
  $("tools").value = text;
  $("tools-field").hidden = !text;
  $("add-tool").hidden = Boolean(text);
}

function save() {
  const checked = CHECKBOXES.filter((id) => $(id).checked);
  const state = { text: $("text").value, tools: $("tools").value, messages: messages(), checked };
  try {
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify(state));
  } catch {
    // The text is too long to keep, or storage is off. The page then starts afresh.
  }
}

function restore() {
  let state;
  try {
    state = JSON.parse(sessionStorage.getItem(STORAGE_KEY));
    sessionStorage.removeItem(STORAGE_KEY);
  } catch {
    // Storage is off.
  }
  if (!state) return;
  $("text").value = state.text;
  showTools(state.tools);
  state.messages.forEach(addMessage);
  for (const id of CHECKBOXES) $(id).checked = state.checked.includes(id);
}

$("text-view").oninput = $("chat-view").oninput = showView;
$("add-message").onclick = () => {
  const role = messages().at(-1)?.role === "user" ? "assistant" : "user";
  addMessage({ role, content: "" }).querySelector("textarea").focus();
  changed();
};
$("add-tool").onclick = () => {
  showTools(JSON.stringify([EXAMPLE_TOOL], null, 2));
  $("tools").setSelectionRange(0, 0);
  $("tools").focus();
  changed();
};
addEventListener("pagehide", save);
restore();
showView();
