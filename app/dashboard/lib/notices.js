// What a job wants its readers to know. Only its event stream tells it.

import { path, send } from "./api.js";

const GLANCE_MILLISECONDS = 500;
const NOTICE = /^event: notice\ndata: (.*)$/ms;

export class Notices {
  /** Oldest first. Each attempt says much of it again, which is kept once. */
  messages = new Set();
  #url;
  #lastId = 0;

  constructor(id) {
    this.#url = path`jobs/${id}/events`;
  }

  /** Reads on for a moment and hangs up, since connections are few. True at the stream's end. */
  async glance(signal) {
    const headers = { "Last-Event-ID": this.#lastId };
    const body = await send("GET", this.#url, { headers, signal, as: "stream" });
    const reader = body.pipeThrough(new TextDecoderStream()).getReader();
    setTimeout(() => reader.cancel().catch(() => {}), GLANCE_MILLISECONDS);
    let rest = "";
    for (let part; !(part = await reader.read()).done; ) {
      const events = (rest + part.value).split("\n\n");
      rest = events.pop();
      for (const event of events) {
        if (event.startsWith("event: end\n")) return true;
        this.#lastId = event.match(/^id: (\d+)/)?.[1] ?? this.#lastId;
        const [, data] = event.match(NOTICE) ?? [];
        if (data) this.messages.add(JSON.parse(data).message);
      }
    }
    return false;
  }
}
