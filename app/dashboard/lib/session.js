// Who is signed in, and what they may do. The server checks again; this only hides buttons.

import { read, send, token } from "./api.js";

export const me = {};

export async function identify() {
  Object.assign(me, await read("me"));
}

/** Trades the single-use code of a sign-in link for a token. */
export async function redeem(code) {
  token.set((await send("POST", "sign-in", { json: { code } })).token);
}

export const isAdmin = () => me.role === "admin";
export const canCreate = () => me.role !== "viewer";
export const canChange = (thing) => isAdmin() || (canCreate() && thing.owner === me.owner);
