// The public HTTP API. The session cookie says who asks.

import { moment, queryOf } from "./route.js";

let clockError = 0;

/** Return the server's time in ms. A display's own clock may be wrong, and ages depend on it. */
export const serverTime = () => Date.now() - clockError;

export const address = (operation, fields = {}) =>
  `api/${operation.replaceAll(".", "/")}${queryOf(fields)}`;

/** Return the answer to a question about the moment that is being looked at. */
export const get = (operation, fields) => send(address(operation, { ...moment(), ...fields }));

/** Return the answer to a question that has no past. */
export const getNow = (operation, fields) => send(address(operation, fields));

export const post = (operation, fields) =>
  send(address(operation), { method: "POST", body: JSON.stringify(fields) });

export const upload = (operation, fields, file) =>
  send(address(operation, fields), { method: "POST", body: file });

async function send(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("The server does not answer.");
  });
  const error = Date.now() - Date.parse(response.headers.get("Date"));
  clockError = Math.abs(error) > 5000 ? error : 0;
  if (response.ok) return response.json();
  const { message } = await response.json().catch(() => ({ message: response.statusText }));
  throw Object.assign(new Error(message), { status: response.status });
}
