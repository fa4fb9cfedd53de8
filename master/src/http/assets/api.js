// Requests to the master's HTTP API.

import { withQuery } from "./address.js";

/** @import { Query } from "./address.js" */

const PATIENCE_MS = 10_000;

export class ApiError extends Error {
  /** @param {number} status The HTTP status, or 0 if no answer came. @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** For a `catch`: gives an error that is about what the user asked for, and throws any other. @param {unknown} error */
export function refusal(error) {
  if (error instanceof ApiError && [400, 404].includes(error.status)) return error;
  throw error;
}

/** Answers that may be used again, by URL. @type {Map<string, {until: number, answer: Promise<any>}>} */
const fresh = new Map();

/** @param {string} path @param {Query} [query] */
export const apiUrl = (path, query) => withQuery(`/api/v1${path}`, query);

/**
 * Reads JSON or text.
 * @param {string} path @param {Query} [query] @param {number} keepMs How long the same answer will do.
 * @returns {Promise<any>}
 */
export function get(path, query, keepMs = 0) {
  const url = apiUrl(path, query);
  fresh.forEach(({ until }, known) => until <= performance.now() && fresh.delete(known));
  const entry = fresh.get(url) ?? { until: performance.now() + keepMs, answer: request(url, {}) };
  fresh.set(url, entry);
  entry.answer.catch(() => fresh.delete(url));
  return entry.answer;
}

/** Ends this browser's sign-in. */
export const signOut = () => request("/logout", { method: "POST" }).finally(() => fresh.clear());

/** Makes a change. @param {string} path @param {object} body @returns {Promise<any>} */
export function post(path, body = {}) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  return request(apiUrl(path), options).finally(() => fresh.clear());
}

/** @param {string} url @param {RequestInit} options */
async function request(url, options) {
  let response, text;
  try {
    response = await fetch(url, { ...options, signal: AbortSignal.timeout(PATIENCE_MS) });
    text = await response.text();
  } catch {
    throw new ApiError(0, "The master does not answer.");
  }
  const body = response.headers.get("Content-Type")?.includes("json") ? JSON.parse(text) : text;
  if (!response.ok) throw new ApiError(response.status, body.error?.message ?? `HTTP status ${response.status}`);
  return body;
}
