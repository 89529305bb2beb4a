// Turning weights into ONNX.

import { go } from "../lib/address.js";
import { send } from "../lib/api.js";
import { button } from "./basics.js";

/** Starts an export job and opens it. Nothing, for a trainer that cannot export. */
export function exportButton(trainer, weights) {
  const start = async () => {
    const job = await send("POST", "jobs", { json: { kind: "export", weights } });
    go(`/jobs/${job.id}`);
  };
  return trainer?.exports && button("Export", start, { symbol: "leave", title: "As ONNX" });
}
