// The newest overview, kept current by long polls.
import { get } from "./api.js";

// In seconds: how long the server may hold a poll, and when a poll with no answer is late, and is given up.
const wait = 10;
const late = wait + 5;
const hopeless = 60;
const retryPause = 2000;

// trouble is why the last poll failed or is late. heard is when the server last answered.
export const feed = Object.assign(new EventTarget(), { overview: null, byName: new Map(), trouble: null, heard: null });

export const nameOf = (key) => key && `${key.kind}/${key.namespace}/${key.name}${key.cluster === "local" ? "" : ` on ${key.cluster}`}`;

// staleness says since when the overview may be out of date, and why.
export function staleness() {
  if (feed.trouble && feed.heard) return { since: feed.overview?.stale?.since ?? feed.heard, why: feed.trouble.status ? feed.trouble.message : "sluice does not answer" };
  return feed.overview?.stale;
}

function setTrouble(error) {
  feed.trouble = error;
  feed.dispatchEvent(new Event("link"));
}

async function poll() {
  const watchdog = setTimeout(() => setTrouble(new Error("sluice does not answer")), late * 1000);
  try {
    return await get(["overview"], { after: feed.trouble ? "" : feed.overview?.version, wait }, AbortSignal.timeout(hopeless * 1000));
  } finally {
    clearTimeout(watchdog);
  }
}

// follow returns once the token is refused.
export async function follow() {
  for (;;) {
    try {
      const overview = await poll();
      const isNews = overview.version !== feed.overview?.version;
      if (isNews) {
        feed.overview = { sources: [], policies: [], summary: {}, unchecked: [], ...overview };
        feed.byName = new Map([...overview.owners, ...feed.overview.sources, ...feed.overview.policies].map((owner) => [nameOf(owner), owner]));
      }
      feed.heard = new Date();
      setTrouble(null);
      if (isNews) feed.dispatchEvent(new Event("change"));
    } catch (error) {
      setTrouble(error);
      if (error.status === 401) return error;
      await new Promise((resume) => setTimeout(resume, retryPause));
    }
  }
}
