// All calls of the service are made here. Addresses are relative, so that the page works under any path prefix.

import { $ } from "./dom.js";

const GATEWAY_ERRORS = [502, 504];
const PATIENCE = 8000; // In milliseconds. A long body gets more.
const SLOWEST_UPLOAD = 50; // Characters a millisecond.

/** The server is down or busy, so the same call may succeed later. */
export class UnavailableError extends Error {}

/** The server wants an API key, or another one. */
export class KeyError extends Error {}

export const apiKey = () => $("key").value.trim();

/** The reply to a GET, or to a POST if there is a body. */
export async function call(route, body, signal) {
  if (/[^!-~]/.test(apiKey())) throw new KeyError("That key has a space or a character that no key has.");
  const headers = { "Content-Type": "application/json" };
  if (apiKey()) headers.Authorization = `Bearer ${apiKey()}`;
  const sent = JSON.stringify(body);
  const deadline = AbortSignal.timeout(PATIENCE + Math.round((sent?.length ?? 0) / SLOWEST_UPLOAD));
  const options = { method: body ? "POST" : "GET", headers, body: sent, cache: "no-store" };
  let response, text;
  try {
    response = await fetch(route, { ...options, signal: AbortSignal.any([deadline, signal]) });
    text = await response.text();
  } catch {
    signal.throwIfAborted();
    throw new UnavailableError(deadline.aborted ? "The server does not answer." : "The server cannot be reached.");
  }
  if (response.ok) return JSON.parse(text);
  if (response.status === 401) throw new KeyError(apiKey() && "The server does not accept that key.");
  if (response.status === 503) throw new UnavailableError("The server is busy or starting.");
  if (GATEWAY_ERRORS.includes(response.status)) throw new UnavailableError("The server cannot be reached.");
  const isOurs = response.headers.get("Content-Type") === "application/json";
  const { message, param } = (isOurs && JSON.parse(text).error) || {};
  throw Object.assign(new Error(`The server refused this: ${message ?? `status ${response.status}`}`), { param });
}

/** An open WebSocket to which the stream's options have been sent. `signal` closes it. */
export function openStream(options, signal) {
  const socket = new WebSocket(new URL("stream", location.href).href.replace(/^http/, "ws"));
  signal.addEventListener("abort", () => socket.close());
  return new Promise((resolve, reject) => {
    socket.onerror = () => reject(new Error("The stream could not be opened."));
    socket.onopen = () => {
      socket.send(JSON.stringify({ ...options, api_key: apiKey() }));
      resolve(socket);
    };
  });
}
