// k6's counterpart of generate.lua.
/* global __ENV */
import http from "k6/http";

export const options = {
  scenarios: {
    steady: {
      executor: "constant-arrival-rate",
      rate: Number(__ENV.RATE),
      duration: `${__ENV.SECONDS}s`,
      preAllocatedVUs: 64,
    },
  },
};

export default function () {
  http.get(__ENV.URL);
}

export function handleSummary(summary) {
  return { stdout: JSON.stringify(summary.metrics) };
}
